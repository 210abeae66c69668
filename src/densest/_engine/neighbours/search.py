"""The k nearest samples of each query: the samples themselves, or the ball that holds them."""

import math
from collections.abc import Callable

import numpy as np

from densest._compiled import balls, nearest, ranks
from densest._compiled import tree as compiled_tree
from densest._compiled.constants import Metric
from densest._compiled.records import Balls as Balls
from densest._compiled.records import QueryBlocks, SearchMetric, Spacing
from densest._engine import costs
from densest._engine.caching import cached
from densest._engine.sorting import sorted_column
from densest._engine.threads import threads_for
from densest._engine.tree import SampleTree
from densest._types import Floats, Ints

METRICS = tuple(metric.name.lower() for metric in Metric)


class NeighbourSearch:
    """Distances are the metric's norm of `(query - sample) / scales`.

    If the samples are part of a larger set, give its `box`, so that all parts see the same ties.
    `leave_out` names, for each query, a row that is not its neighbour, or -1.
    """

    def __init__(
        self,
        samples: Floats,
        metric: str,
        scales: Floats | None = None,
        weights: Floats | None = None,
        box: Floats | None = None,
    ) -> None:
        self._samples, self._metric_name, self._scales = samples, metric, scales
        self._weights, self._box = weights, box
        self._midpoint_ranks: dict[int, ranks.Ranks] = {}  # by k

    def nearest(
        self, queries: Floats, k: int, leave_out: Ints | None = None
    ) -> tuple[Floats, Ints]:
        """The distances and the rows, each `(m, k)`, ordered by distance and then by row."""
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        if len(queries):
            nearest.nearest(*self._arguments(queries, k, leave_out), distances, rows)
        return distances, rows

    def map_balls(
        self,
        function: Callable[[Balls], Floats],
        queries: Floats,
        k: int,
        leave_out: Ints | None = None,
    ) -> Floats:
        """`function` of the queries' balls; it gives one row for each ball.

        Without weights, a ball is known by its radius unless distances are tied. The few that are
        tied are measured in a second pass, so that the others need no memory for counts.
        """
        radii = self._untied_radii(queries, k, leave_out)
        if radii is None:
            return function(self._measured_balls(queries, k, leave_out))
        tied = np.flatnonzero(np.isnan(radii))
        radii[tied] = 1.0
        values = function(Balls.untied(radii, k))
        if len(tied):
            left_out = None if leave_out is None else leave_out[tied]
            values[tied] = function(self._measured_balls(queries.take(tied, 0), k, left_out))
        return values

    def balls_of_radii(self, queries: Floats, radii: Floats) -> Balls:
        """Balls of given radii. Their counts and weights add over parts of the samples."""
        return balls.tally_balls(*self._arguments(queries, 1, None), np.ascontiguousarray(radii))

    def duplicates_and_spacing(self, points: Floats) -> Spacing:
        """The samples equal to each point, and its distance to the nearest other sample or inf."""
        return balls.find_spacing(*self._arguments(points, 1, None))

    def _untied_radii(self, queries: Floats, k: int, leave_out: Ints | None) -> Floats | None:
        """The radii, with NaN where a tie is possible; None if every ball must be measured."""
        if self._weights is not None or not len(queries):
            return None
        radii = self._radii_by_rank(queries, k, leave_out) if queries.shape[1] == 1 else None
        if radii is None and len(queries) > costs.FEW_BALLS:
            radii = balls.untied_radii(*self._arguments(queries, k, leave_out), k)
        return radii

    def _radii_by_rank(self, queries: Floats, k: int, leave_out: Ints | None) -> Floats | None:
        """In one column the k nearest are consecutive, and start at the query's rank among the
        midpoints of samples that are k apart.
        """
        if leave_out is not None:  # a query at its own sample has one more neighbour, at 0
            own_samples = self._samples.take(leave_out, axis=0)
            if leave_out.min() < 0 or not np.array_equal(queries, own_samples):
                return None
            k += 1
        if k > len(self._samples) or (ordered := self._sorted_column) is None:
            return None
        midpoints = self._midpoint_ranks.get(k)
        if midpoints is None:
            halves = ordered / 2
            midpoints = self._midpoint_ranks[k] = ranks.Ranks(halves[:-k] + halves[k:])
        radii = midpoints.radii(queries, ordered, k, threads_for(len(queries) * costs.RANK_NS))
        if self._scales is not None:
            radii *= 1 / self._scales[0]  # rounded as the tree rounds it
        return radii

    @cached
    def _sorted_column(self) -> Floats | None:
        """None if duplicates would tie most balls, so that ranks would save nothing."""
        ordered = sorted_column(self._samples)
        step = 1 + len(ordered) // 64
        is_duplicate = ordered[:-1:step] == ordered[1::step]
        return None if 2 * np.count_nonzero(is_duplicate) > len(is_duplicate) else ordered

    def _measured_balls(self, queries: Floats, k: int, leave_out: Ints | None) -> Balls:
        if not len(queries):
            return Balls.untied(np.empty(0), k)
        return balls.find_balls(*self._arguments(queries, k, leave_out), k)

    def _arguments(
        self, queries: Floats, k: int, leave_out: Ints | None
    ) -> tuple[compiled_tree.Tree, SearchMetric, Floats, QueryBlocks]:
        """The arguments with which every compiled search begins."""
        return self._tree.nodes, self._metric_for(k), queries, self._blocks(queries, k, leave_out)

    def _metric_for(self, k: int) -> SearchMetric:
        n, d = self._samples.shape
        is_screened = self._metric.kind == Metric.EUCLIDEAN and costs.shortlists_pay(n, d, k)
        return self._screened_metric if is_screened else self._metric

    def _blocks(
        self, queries: Floats, k: int, leave_out: Ints | None, n_classes: int = 0
    ) -> QueryBlocks:
        tree = self._tree
        if not 1 <= k <= tree.n - (leave_out is not None and leave_out.max() >= 0):
            raise ValueError(f"k={k} neighbours cannot be found among {tree.n} samples.")
        query_ns = costs.search_ns(tree.n, tree.d, k)
        return tree.blocks(queries, leave_out, query_ns, costs.search_block_size(k, n_classes))

    @property
    def _multipliers(self) -> Floats:
        return np.ones(self._samples.shape[1]) if self._scales is None else 1 / self._scales

    @cached
    def _tree(self) -> SampleTree:
        n, d = self._samples.shape
        leaf_size = n if n <= costs.SMALLEST_SEARCH_TREE else costs.search_leaf_size(d)
        return SampleTree(self._samples, leaf_size, scales=self._multipliers)

    @cached
    def _screened_metric(self) -> SearchMetric:
        low, high = self._tree.nodes.box()
        if (high / 2 - low / 2).max() > 1e307:  # packing subtracts before it scales
            return self._metric
        screen = self._tree.packed(costs.screen_precision(self._tree.d), self._metric.multipliers)
        return self._metric._replace(screen=screen, samples=self._samples)

    @cached
    def _metric(self) -> SearchMetric:
        tree, multipliers = self._tree, self._multipliers
        low, high = tree.nodes.box() if self._box is None else self._box
        half_extents = (high / 2 - low / 2) * multipliers
        # A power of two keeps the squares of tiny distances from underflowing.
        widest = float(half_extents.max())
        unit = 2.0 ** max(math.frexp(widest)[1], -1000) if 0 < widest < 1e-30 else 1.0
        # In one column the metrics agree, and this one needs no squares.
        name = "chebyshev" if tree.d == 1 else self._metric_name
        weights = None if self._weights is None else tree.by_position(self._weights)
        return SearchMetric(
            kind=Metric[name.upper()],
            multipliers=multipliers / unit,
            max_tie_tolerances=_max_tie_tolerances(half_extents / unit),
            unscaled=name == "euclidean" and self._scales is None and unit == 1,
            unit=unit,
            weights=weights,
            node_weights=None if weights is None else tree.nodes.reduce(weights),
        )


def _max_tie_tolerances(half_extents: Floats) -> Floats:
    """The rounding of a column with a huge offset must not tie distances in the other columns."""
    extents = half_extents.tolist()
    *_, others, widest = sorted([0.0, *extents])
    limits = [min(extent, 5e-7 * widest) for extent in extents]
    is_alone = others <= 1e-15 * widest
    limits[extents.index(widest)] = widest if is_alone else min(widest, 5e-7 * others)
    return np.array([4 * min(limit, 1e300) for limit in limits])
