"""The count or the weight of the samples in a box around each query."""

import math

import numpy as np

from densest._compiled import ranks, wavelet, windows
from densest._compiled.records import Keys
from densest._engine import costs
from densest._engine.caching import cached
from densest._engine.sorting import sorted_column
from densest._engine.threads import threads_for
from densest._engine.tree import SampleTree
from densest._types import Floats, Ints

_MOST_RANKED = 2**31 - 1  # samples; the wavelet matrix and the keys count in 32 bits


class WindowSum:
    """A sample is inside where `abs(query - sample) <= widths / 2` in every column, in float64.

    In one or two columns, a count follows from the ranks of the window's ends in the sorted
    columns. The tree does the rest.
    """

    def __init__(self, samples: Floats, widths: Floats, weights: Floats | None = None) -> None:
        self._samples, self._widths, self._weights = samples, widths, weights

    def count(self, queries: Floats) -> Ints:
        (n, d), m = self._samples.shape, len(queries)
        if d == 1:
            return self._ranks[0].count(queries, self._widths[0] / 2, _rank_threads(m))
        if d == 2 and n <= _MOST_RANKED and costs.ranks_beat_tree(m, n):
            first, second = (self._rank_ranges(queries, column) for column in range(2))
            return self._wavelet.count(first, second, _rank_threads(m))
        keys = self._keys if n <= _MOST_RANKED else None
        return self._sum_on_tree(queries, keys=keys).astype(np.int64)

    def weight(self, queries: Floats, leave_out: Ints | None = None) -> Floats:
        """The weight inside, or the count if there are no weights, without each query's row."""
        if self._weights is not None:
            return self._sum_on_tree(queries, leave_out, *self._tree_weights)
        counts = self.count(queries).astype(np.float64)
        if leave_out is not None:
            is_inside = leave_out >= 0
            for points, column, width in zip(queries.T, self._samples.T, self._widths, strict=True):
                with np.errstate(over="ignore"):
                    is_inside &= np.abs(points - column.take(leave_out)) <= width / 2
            counts -= is_inside
        return counts

    def _rank_ranges(self, queries: Floats, column: int) -> Ints:
        """`(m, 2)`: the samples before each window in one column, and those up to its end."""
        half_width = self._widths[column] / 2
        limits = np.array([math.nextafter(-half_width, -math.inf), half_width])
        return self._ranks[column].ranks(queries, column, limits, _rank_threads(len(queries)))

    def _sum_on_tree(
        self,
        queries: Floats,
        leave_out: Ints | None = None,
        weights: Floats | None = None,
        node_weights: Floats | None = None,
        keys: Keys | None = None,
    ) -> Floats:
        tree, sums = self._tree, np.empty(len(queries))
        blocks = tree.blocks(queries, leave_out, costs.window_ns(tree.n, tree.d))
        terms = weights, node_weights, keys
        windows.window_sums(tree.nodes, self._widths / 2, *terms, queries, blocks, sums)
        return sums

    @cached
    def _ranks(self) -> list[ranks.Ranks]:
        return [ranks.Ranks(sorted_column(self._samples, j)) for j in range(len(self._widths))]

    @cached
    def _wavelet(self) -> wavelet.WaveletMatrix:
        threads, below = _rank_threads(len(self._samples)), np.array([-math.ulp(0.0)])
        first, second = (
            self._ranks[column].ranks(self._samples, column, below, threads)[:, 0]
            for column in range(2)
        )
        return wavelet.WaveletMatrix(first, second, threads)

    @cached
    def _tree(self) -> SampleTree:
        leaf_size = costs.window_leaf_size(len(self._widths))
        return SampleTree(self._samples, leaf_size, scales=self._widths.min() / self._widths)

    @cached
    def _keys(self) -> Keys:
        return windows.sample_keys(self._tree.nodes, threads_for(self._samples.size))

    @cached
    def _tree_weights(self) -> tuple[Floats, Floats]:
        """The weights by position, and by node."""
        assert self._weights is not None
        weights = self._tree.by_position(self._weights)
        return weights, self._tree.nodes.reduce(weights)


def _rank_threads(count: int) -> int:
    return threads_for(count * costs.RANK_NS)
