"""The count or the weight of the samples in a box around each query."""

import numpy as np

from densest._compiled import ranks, windows
from densest._engine import costs
from densest._engine.caching import cached
from densest._engine.threads import threads_for
from densest._engine.tree import SampleTree
from densest._types import Floats, Ints


class WindowSum:
    """A sample is inside where `abs(query - sample) <= widths / 2` in every column, in float64.

    In one column, a count is a difference of ranks in the sorted samples. The tree does the rest.
    """

    def __init__(self, samples: Floats, widths: Floats, weights: Floats | None = None) -> None:
        self._samples, self._widths, self._weights = samples, widths, weights

    def count(self, queries: Floats) -> Ints:
        if len(self._widths) > 1 or not len(queries):
            return self._sum_on_tree(queries).astype(np.int64)
        threads = threads_for(len(queries) * costs.RANK_NS)
        return self._ranks.count(queries, self._widths[0] / 2, threads)

    def weight(self, queries: Floats, leave_out: Ints | None = None) -> Floats:
        """The weight inside, or the count if there are no weights, without each query's row."""
        if self._weights is not None:
            return self._sum_on_tree(queries, leave_out, *self._tree_weights)
        if len(self._widths) > 1:
            return self._sum_on_tree(queries, leave_out)
        counts = self.count(queries).astype(np.float64)
        if leave_out is not None:
            with np.errstate(over="ignore"):
                distances = np.abs(queries[:, 0] - self._samples[:, 0].take(leave_out))
            counts -= (leave_out >= 0) & (distances <= self._widths[0] / 2)
        return counts

    def _sum_on_tree(
        self,
        queries: Floats,
        leave_out: Ints | None = None,
        weights: Floats | None = None,
        node_weights: Floats | None = None,
    ) -> Floats:
        tree, sums = self._tree, np.empty(len(queries))
        blocks = tree.blocks(queries, leave_out, costs.window_ns(tree.n, tree.d))
        half_widths = self._widths / 2
        windows.window_sums(tree.nodes, half_widths, weights, node_weights, queries, blocks, sums)
        return sums

    @cached
    def _ranks(self) -> ranks.Ranks:
        return ranks.Ranks(np.sort(self._samples[:, 0]))

    @cached
    def _tree(self) -> SampleTree:
        leaf_size = costs.window_leaf_size(len(self._widths))
        return SampleTree(self._samples, leaf_size, scales=self._widths.min() / self._widths)

    @cached
    def _tree_weights(self) -> tuple[Floats, Floats]:
        """The weights by position, and by node."""
        assert self._weights is not None
        weights = self._tree.by_position(self._weights)
        return weights, self._tree.nodes.reduce(weights)
