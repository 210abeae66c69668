"""A k-d tree of the samples, and the blocks of queries that walk it."""

import numpy as np

from densest._compiled import packing
from densest._compiled import tree as compiled
from densest._compiled.constants import BLOCK, PADDING, Precision
from densest._compiled.records import QueryBlocks
from densest._engine import costs
from densest._engine.caching import cached
from densest._engine.threads import threads_for
from densest._types import Floats, Ints

_ONE_QUERY = QueryBlocks(order=None, cuts=None, leave_out=None, block_size=1, n_threads=1)


class SampleTree:
    """A tree of samples, in the coordinates A (sample - centre) if a `whitening` A is given.

    A is `(d, d)`, or `(1, d)` for a diagonal.

    The tree reorders the samples. A sample's *position* is its place in that order, and its *row*
    is its place in `samples`. `scales` multiply the columns' widths where a split is chosen.
    """

    def __init__(
        self,
        samples: Floats,
        leaf_size: int,
        *,
        scales: Floats | None = None,
        centre: Floats | None = None,
        whitening: Floats | None = None,
        leaf_width: float = -1.0,
        run_size: int = 0,
    ) -> None:
        self.n, self.d = samples.shape
        self.is_one_leaf = leaf_size >= self.n
        self._scales, self._centre, self._whitening = scales, centre, whitening
        self.nodes = self.tree_of(samples, leaf_size, leaf_width, run_size)

    def tree_of(
        self, points: Floats, leaf_size: int, leaf_width: float = -1.0, run_size: int = 0
    ) -> compiled.Tree:
        """A tree of any points, in the coordinates of this one."""
        threads = threads_for(costs.tree_ns(*points.shape))
        coordinates = self._scales, self._centre, self._whitening
        return compiled.Tree(points, leaf_size, threads, *coordinates, leaf_width, run_size)

    def packed(
        self, precision: Precision, multipliers: Floats, offsets: Floats | None = None
    ) -> packing.PackedSamples:
        """The samples in the form for dot products. `offsets` are by position."""
        threads = threads_for(self.n * self.d * costs.PACKING_NS)
        return packing.PackedSamples(self.nodes, precision, multipliers, offsets, threads)

    def by_position(self, values: Floats, padding: float = 0.0) -> Floats:
        """One value for each sample, in the tree's order."""
        ordered = np.empty(self.n + PADDING)
        values.take(self.nodes.order, out=ordered[: self.n], mode="clip")
        ordered[self.n :] = padding
        return ordered

    def blocks(
        self,
        queries: Floats,
        leave_out: Ints | None,
        query_ns: float,
        largest_block: int = BLOCK,
    ) -> QueryBlocks:
        """Group nearby queries. The blocks, and so the results, do not depend on the threads."""
        m = len(queries)
        if m == 1 and leave_out is None:
            return _ONE_QUERY
        size = min(costs.block_size(m, self.n, query_ns), largest_block)
        order = cuts = None
        if m > size and not self.is_one_leaf:
            query_tree = self.tree_of(queries, size)
            order, cuts = query_tree.order, query_tree.cuts(size)
        positions = None if leave_out is None else self._positions[leave_out]
        return QueryBlocks(order, cuts, positions, size, threads_for(m * query_ns))

    @cached
    def _positions(self) -> Ints:
        """Each row's position. The last entry maps row -1, which means none, to -1."""
        positions = np.full(self.n + 1, -1)
        positions[self.nodes.order] = np.arange(self.n)
        return positions
