"""The k nearest samples of each query: their ball, or the samples themselves."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from densest._compiled import balls, line, neighbours
from densest._compiled import tree as trees
from densest._engine import costs
from densest._engine.threads import threads_for
from densest._engine.tree import Index, Once, Plan
from densest._types import Floats, Ints

METRICS = ("euclidean", "chebyshev", "manhattan")  # in the order of `walk.pxd`


class Balls(NamedTuple):
    """For each query; a number stands for all of them."""

    radius: Floats
    inside: Floats | float  # samples strictly within the radius
    surface: Floats | float  # samples tied at the radius
    inside_weight: Floats | float
    surface_weight: Floats | float
    # Where the k nearest are copies of one point, its distance to the nearest different sample.
    spacing: Floats | float


def untied_measures(k: int) -> tuple[float, float, float, float, float]:
    """All of `Balls` but the radius, without ties or weights."""
    return k - 1.0, 1.0, k - 1.0, 1.0, 0.0


class Space(NamedTuple):
    """How distances are measured; `search.pxi` reads it by position."""

    metric: int
    multipliers: Floats
    largest_blurs: Floats
    unscaled: bool
    unit: float
    weights: Floats | None
    masses: Floats | None


class NeighbourSearch:
    """Distances are the metric's norm of `(query - sample) / scales`.

    If the samples are part of a larger whole, give its `box`, so that all parts see the same ties.
    """

    def __init__(
        self,
        samples: Floats,
        metric: str,
        scales: Floats | None = None,
        weights: Floats | None = None,
        box: Floats | None = None,
    ) -> None:
        self._box = box
        self._samples, self._metric, self._scales, self._weights = samples, metric, scales, weights
        self._line: tuple[int, line.Ranks] | None = None
        self._ordered: Once[Floats] = Once()
        self._built: Once[tuple[Index, Space]] = Once()

    def nearest(
        self, queries: Floats, k: int, leave_out: Ints | None = None, n_threads: int | None = None
    ) -> tuple[Floats, Ints]:
        """The distances and the rows, each `(m, k)`, ordered by distance and then by row."""
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        if len(queries):
            neighbours.nearest(*self._prepare(queries, k, leave_out, n_threads), distances, rows)
        return distances, rows

    def read_balls(
        self,
        read: Callable[[Balls], Floats],
        queries: Floats,
        k: int,
        leave_out: Ints | None = None,
        n_threads: int | None = None,
    ) -> Floats:
        """`read` of the smallest closed balls that hold k samples; it gives a row for each.

        Without weights, a ball is its radius alone unless distances are tied. The few that are
        tied are read apart, so that the others need no room for their counts.
        """
        radii = self._radii_on_line(queries, k, leave_out, n_threads)
        if radii is None and self._weights is None and len(queries) > costs.FEW_BALLS:
            radii = np.empty(len(queries))
            search = self._prepare(queries, k, leave_out, n_threads)
            balls.measure_balls("balls", *search, k, radii, None)
        if radii is None:
            return read(self._whole_balls(queries, k, leave_out, n_threads))
        rows = np.flatnonzero(np.isnan(radii))
        radii[rows] = 1.0
        values = read(Balls(radii, *untied_measures(k)))
        if len(rows):
            left_out = None if leave_out is None else leave_out[rows]
            values[rows] = read(self._whole_balls(queries.take(rows, 0), k, left_out, n_threads))
        return values

    def _radii_on_line(
        self, queries: Floats, k: int, leave_out: Ints | None, n_threads: int | None
    ) -> Floats | None:
        """The radii by ranks, NaN where a tie is possible; None if that route does not serve."""
        samples = self._samples
        if samples.shape[1] > 1 or self._weights is not None or not len(queries):
            return None
        if leave_out is not None:  # a query at its own sample has one more neighbour, at 0
            if leave_out.min() < 0 or not np.array_equal(queries, samples.take(leave_out, axis=0)):
                return None
            k += 1
        if k > len(samples):
            return None
        ordered = self._ordered.get(self._sort, n_threads)
        if not len(ordered):
            return None
        cached = self._line
        if cached is None or cached[0] != k:
            halves = ordered / 2
            cached = self._line = k, line.Ranks(halves[:-k] + halves[k:])
        ranks = cached[1]
        radii = ranks.radii(
            queries, ordered, k, threads_for(len(queries) * costs.RANK_NS, n_threads)
        )
        if self._scales is not None:
            radii *= 1 / self._scales[0]  # rounded as the tree rounds it
        return radii

    def _sort(self, _: int | None) -> Floats:
        """The one column in order; or nothing, if its copies would tie most balls."""
        ordered = np.sort(self._samples[:, 0])
        step = 1 + len(ordered) // 64
        is_copy = ordered[:-1:step] == ordered[1::step]
        return np.empty(0) if 2 * np.count_nonzero(is_copy) > len(is_copy) else ordered

    def _whole_balls(
        self, queries: Floats, k: int, leave_out: Ints | None, n_threads: int | None
    ) -> Balls:
        radii, measures = np.empty(len(queries)), np.zeros((len(queries), 5))
        if not len(queries) or not balls.measure_balls(
            "balls", *self._prepare(queries, k, leave_out, n_threads), k, radii, measures
        ):
            return Balls(radii, *untied_measures(k))
        if self._weights is None:
            measures[measures[:, 1] == 0] = untied_measures(k)
        return Balls(radii, *measures.T)

    def tally(self, queries: Floats, radii: Floats, n_threads: int | None = None) -> Balls:
        """Balls of given radii. Their counts and weights add over parts of the samples."""
        radii = np.array(radii)
        return Balls(radii, *self._measure("tally", queries, radii, n_threads).T)

    def spacing(self, points: Floats, n_threads: int | None = None) -> tuple[Floats, Floats]:
        """Each point's number of copies, and its distance to the nearest other sample or inf."""
        distances = np.empty(len(points))
        return self._measure("spacing", points, distances, n_threads)[:, 1], distances

    def _measure(self, what: str, queries: Floats, radii: Floats, n_threads: int | None) -> Floats:
        measures = np.zeros((len(queries), 5))
        if len(queries):
            balls.measure_balls(
                what, *self._prepare(queries, 1, None, n_threads), 1, radii, measures
            )
        return measures

    def _prepare(
        self, queries: Floats, k: int, leave_out: Ints | None, n_threads: int | None
    ) -> tuple[trees.Tree, Space, Floats, Plan]:
        index, space = self._built.get(self._build, n_threads)
        if not 1 <= k <= index.n - (leave_out is not None and leave_out.max() >= 0):
            raise ValueError(f"k={k} neighbours cannot be found among {index.n} samples.")
        query_ns = costs.search_ns(index.n, index.d, k)
        plan = index.plan(queries, leave_out, query_ns, n_threads, costs.search_block_size(k))
        return index.tree, space, queries, plan

    def _build(self, n_threads: int | None) -> tuple[Index, Space]:
        d = self._samples.shape[1]
        multipliers = np.ones(d) if self._scales is None else 1 / self._scales
        index = Index(self._samples, costs.search_leaf_size(d), n_threads, multipliers)
        low, high = index.tree.box() if self._box is None else self._box
        extents = (high / 2 - low / 2) * multipliers
        # A power of two keeps the squares of tiny distances from underflowing.
        widest = float(extents.max())
        unit = 2.0 ** max(math.frexp(widest)[1], -1000) if 0 < widest < 1e-30 else 1.0
        multipliers, blurs = multipliers / unit, _largest_blurs(extents / unit)
        # In one column the metrics agree, and this one needs no squares.
        metric = "chebyshev" if d == 1 else self._metric
        unscaled = metric == "euclidean" and self._scales is None and unit == 1
        weights = None if self._weights is None else index.by_position(self._weights)
        masses = None if weights is None else index.tree.reduce(weights)
        return index, Space(
            METRICS.index(metric), multipliers, blurs, unscaled, unit, weights, masses
        )


def _largest_blurs(half_extents: Floats) -> Floats:
    """The last bits of a column with a huge offset must not tie distances in the other columns."""
    widest = half_extents.argmax()
    blurs = np.minimum(half_extents, 5e-7 * half_extents[widest])
    others = np.delete(half_extents, widest).max(initial=0)
    is_alone = others <= 1e-15 * half_extents[widest]
    blurs[widest] = min(half_extents[widest], math.inf if is_alone else 5e-7 * others)
    return 4 * np.minimum(blurs, 1e300)
