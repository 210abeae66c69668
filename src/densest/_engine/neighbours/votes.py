"""The classes of the k nearest samples, counted without listing the samples."""

import numpy as np

from densest._compiled import votes as compiled
from densest._engine.caching import cached
from densest._engine.neighbours.search import NeighbourSearch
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
            blocks = self._blocks(queries, int(ks[-1]), leave_out)
            self._voters.add_votes(queries, blocks, ks, votes, distances)
        return votes, distances

    @cached
    def _voters(self) -> compiled.Voters:
        return compiled.Voters(
            self._tree.nodes, self._metric, self._labels, self.n_classes, self._by_distance
        )
