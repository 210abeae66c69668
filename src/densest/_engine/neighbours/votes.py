"""The classes of the k nearest samples, counted without listing the samples."""

import numpy as np

from densest._compiled import neighbours
from densest._engine.neighbours.search import NeighbourSearch
from densest._engine.tree import Once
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
        self._labels, self._n_classes, self._by_distance = labels, n_classes, by_distance
        self._class_tables: Once[tuple[Ints, Ints, Floats]] = Once()

    def votes(
        self, queries: Floats, ks: Ints, leave_out: Ints | None = None, n_threads: int | None = None
    ) -> tuple[Floats, Floats]:
        """The votes and the voters' summed distances, each `(m, len(ks), classes)`.

        One search serves all of the increasing `ks`.
        """
        votes, distances = np.zeros((2, len(queries), len(ks), self._n_classes))
        if len(queries):
            search = self._prepare(queries, int(ks[-1]), leave_out, n_threads)
            class_tables = self._class_tables.get(self._count_copies, n_threads)
            neighbours.votes(*search, ks, self._by_distance, *class_tables, votes, distances)
        return votes, distances

    def _count_copies(self, n_threads: int | None) -> tuple[Ints, Ints, Floats]:
        """The labels by position; and for each leaf of copies, a row of its classes' weights."""
        index, space = self._built.get(self._build, n_threads)
        labels = self._labels[index.tree.order]
        starts, stops, boxes, nodes = index.tree.leaves()
        is_point = (boxes[:, 0] == boxes[:, 1]).all(axis=1)
        starts, stops, nodes = starts[is_point], stops[is_point], nodes[is_point]
        slots = np.zeros(nodes.max(initial=0) + 1, np.int64)
        slots[nodes] = np.arange(len(nodes))
        positions = index.positions_in(starts, stops)
        class_weights = np.bincount(
            np.repeat(slots[nodes], stops - starts) * self._n_classes + labels[positions],
            None if space.weights is None else space.weights[positions],
            (len(nodes) + 1) * self._n_classes,
        )
        return labels, slots, class_weights.astype(np.float64).reshape(-1, self._n_classes)
