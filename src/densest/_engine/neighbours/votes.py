"""The classes of the k nearest samples, counted without listing the samples."""

import numpy as np

from densest._compiled import nearest
from densest._engine.caching import cached
from densest._engine.neighbours.search import NeighbourSearch
from densest._engine.numbers import concatenated_ranges
from densest._types import Floats, Ints


class NeighbourVotes(NeighbourSearch):
    """All samples tied at the k-th distance vote, each with its weight.

    With `by_distance`, a vote is also multiplied by the nearest distance over its own, and
    samples at distance 0 take the whole vote.
    """

    def __init__(
        self,
        samples: Floats,
        metric: str,
        scales: Floats | None,
        weights: Floats | None,
        labels: Ints,
        n_classes: int,
        by_distance: bool,
    ) -> None:
        super().__init__(samples, metric, scales, weights)
        self._labels, self.n_classes, self._by_distance = labels, n_classes, by_distance

    def votes(
        self, queries: Floats, ks: Ints, leave_out: Ints | None = None
    ) -> tuple[Floats, Floats]:
        """The votes and the voters' summed distances, each `(m, len(ks), classes)`.

        One search gives them for all of the increasing `ks`.
        """
        votes, distances = np.zeros((2, len(queries), len(ks), self.n_classes))
        if len(queries):
            search = self._arguments(queries, int(ks[-1]), leave_out)
            nearest.votes(*search, ks, self._by_distance, *self._class_tables, votes, distances)
        return votes, distances

    @cached
    def _class_tables(self) -> tuple[Ints, Ints, Floats]:
        """The labels by position; and for each leaf of duplicates, a row of class weights."""
        labels, weights = self._labels[self._tree.nodes.order], self._metric.weights
        starts, stops, boxes, nodes = self._tree.nodes.leaves()
        is_point = (boxes[:, 0] == boxes[:, 1]).all(axis=1)
        starts, stops, nodes = starts[is_point], stops[is_point], nodes[is_point]
        row_of_node = np.zeros(nodes.max(initial=0) + 1, np.int64)
        row_of_node[nodes] = np.arange(len(nodes))
        positions = concatenated_ranges(starts, stops)
        class_weights = np.bincount(
            np.repeat(row_of_node[nodes], stops - starts) * self.n_classes + labels[positions],
            None if weights is None else weights[positions],
            (len(nodes) + 1) * self.n_classes,
        )
        return labels, row_of_node, class_weights.astype(np.float64).reshape(-1, self.n_classes)
