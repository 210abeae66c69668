"""The count or the weight of the samples in a box around each query."""

import numpy as np

from densest._compiled import line, windows
from densest._engine import costs
from densest._engine.threads import threads_for
from densest._engine.tree import Index, Once
from densest._types import Floats, Ints


class WindowSum:
    """A sample is inside where `abs(query - sample) <= widths / 2` in every column, in float64."""

    def __init__(self, samples: Floats, widths: Floats, weights: Floats | None = None) -> None:
        self._samples, self._widths, self._weights = samples, widths, weights
        self._index: Once[Index] = Once()
        self._ranks: Once[line.Ranks] = Once()
        self._weighing: Once[tuple[Floats, Floats]] = Once()

    def count(self, queries: Floats, n_threads: int | None = None) -> Ints:
        if len(self._widths) > 1 or not len(queries):
            return self._sum(queries, None, None, None, n_threads).astype(np.int64)
        ranks = self._ranks.get(lambda _: line.Ranks(np.sort(self._samples[:, 0])), n_threads)
        threads = threads_for(len(queries) * costs.RANK_NS, n_threads)
        return ranks.count(queries, self._widths[0] / 2, threads)

    def weight(
        self, queries: Floats, leave_out: Ints | None = None, n_threads: int | None = None
    ) -> Floats:
        """The weight inside; the count, if there are no weights."""
        if self._weights is None and len(self._widths) == 1:
            counts = self.count(queries, n_threads).astype(np.float64)
            if leave_out is not None:
                with np.errstate(over="ignore"):
                    apart = np.abs(queries[:, 0] - self._samples[:, 0].take(leave_out))
                counts -= (leave_out >= 0) & (apart <= self._widths[0] / 2)
            return counts
        if self._weights is None:
            return self._sum(queries, None, None, leave_out, n_threads)
        return self._sum(queries, *self._weighing.get(self._weigh, n_threads), leave_out, n_threads)

    def _sum(
        self,
        queries: Floats,
        weights: Floats | None,
        masses: Floats | None,
        leave_out: Ints | None,
        n_threads: int | None,
    ) -> Floats:
        index = self._index.get(self._build, n_threads)
        plan = index.plan(queries, leave_out, costs.window_ns(index.n, index.d), n_threads)
        sums = np.empty(len(queries))
        windows.window_sums(index.tree, self._widths / 2, weights, masses, queries, plan, sums)
        return sums

    def _build(self, n_threads: int | None) -> Index:
        leaf_size = costs.window_leaf_size(len(self._widths))
        return Index(self._samples, leaf_size, n_threads, self._widths.min() / self._widths)

    def _weigh(self, n_threads: int | None) -> tuple[Floats, Floats]:
        assert self._weights is not None
        index = self._index.get(self._build, n_threads)
        weights = index.by_position(self._weights)
        return weights, index.tree.reduce(weights)
