"""What the routes share: the samples' tree, built on demand, and the plan of a call."""

import os
from collections.abc import Callable
from threading import Lock
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from densest._compiled import tree as trees
from densest._engine import costs
from densest._engine.threads import threads_for
from densest._types import Floats, Ints

Value = TypeVar("Value")
PADDING = 64  # the loops read whole vectors past the end of an array that is ordered by position


class Once(Generic[Value]):
    """A value that is built by the first thread to need it, while the others wait."""

    __slots__ = ("lock", "pid", "value")

    def __init__(self) -> None:
        self.value: Value | None = None
        self.lock = Lock()
        self.pid = os.getpid()

    def get(self, build: Callable[[int | None], Value], n_threads: int | None) -> Value:
        if self.value is None:
            if self.pid != os.getpid():  # a thread of the parent may have held the lock at the fork
                self.lock, self.pid = Lock(), os.getpid()
            with self.lock:
                if self.value is None:
                    self.value = build(n_threads)
        return self.value


class Plan(NamedTuple):
    """How a call's queries form blocks; `walk.pxd` reads it by position."""

    order: Ints | None
    cuts: Ints | None
    skips: Ints | None
    block_size: int
    n_threads: int


class Index:
    """A tree of samples, over A (sample - centre) if a whitening matrix A is given."""

    def __init__(
        self,
        samples: Floats,
        leaf_size: int,
        n_threads: int | None,
        scales: Floats | None = None,
        centre: Floats | None = None,
        whitening: Floats | None = None,
        leaf_width: float = -1.0,
    ) -> None:
        self.n, self.d = samples.shape
        self.is_flat = leaf_size >= self.n
        self._space = scales, centre, whitening
        self._positions: Ints | None = None
        self.tree = self.grow(samples, leaf_size, n_threads, leaf_width)

    def grow(
        self, points: Floats, leaf_size: int, n_threads: int | None, leaf_width: float = -1.0
    ) -> trees.Tree:
        """A tree of any points, in the coordinates of this one."""
        threads = threads_for(costs.tree_ns(*points.shape), n_threads)
        return trees.Tree(points, leaf_size, threads, *self._space, leaf_width)

    def by_position(self, values: Floats, padding: float = 0.0) -> Floats:
        """One value for each sample, in the tree's order."""
        ordered = np.empty(self.n + PADDING)
        values.take(self.tree.order, out=ordered[: self.n], mode="clip")
        ordered[self.n :] = padding
        return ordered

    @staticmethod
    def positions_in(starts: Ints, stops: Ints) -> Ints:
        """The positions in these ranges, one range after another."""
        sizes = stops - starts
        return np.arange(sizes.sum()) + np.repeat(stops - np.cumsum(sizes), sizes)

    def plan(
        self,
        queries: Floats,
        leave_out: Ints | None,
        query_ns: float,
        n_threads: int | None,
        largest_block: int = costs.BLOCK,
    ) -> Plan:
        """The blocks do not depend on the threads, so neither does what a walk skips."""
        m = len(queries)
        size = min(costs.block_size(m, self.n, query_ns), largest_block)
        order = cuts = None
        if m > size and not self.is_flat:
            nearby = self.grow(queries, size, n_threads)
            order, cuts = nearby.order, nearby.cuts(size)
        skips = None if leave_out is None else self._positions_of(leave_out)
        return Plan(order, cuts, skips, size, threads_for(m * query_ns, n_threads))

    def _positions_of(self, rows: Ints) -> Ints:
        if self._positions is None:
            positions = np.full(self.n + 1, -1)  # the last is for row -1, which means none
            positions[self.tree.order] = np.arange(self.n)
            self._positions = positions
        return self._positions[rows]
