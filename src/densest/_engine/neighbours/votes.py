"""The classes of the k nearest samples, counted without listing the samples."""

import numpy as np

from densest._compiled import votes as compiled
from densest._engine.caching import cached
from densest._engine.neighbours.search import NeighbourSearch
from densest._types import Floats, Ints

# Sums that differ by less than this fraction are tied: the order of the rows moves their last bits.
TIE = 1e-11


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

    def winners(self, queries: Floats, k: int) -> Ints:
        """The class with most votes; of tied ones, that with the least summed distance."""
        return self._vote(queries, k, None)

    def posterior(self, queries: Floats, k: int, smoothing: float, log: bool) -> Floats:
        """The `(m, classes)` fractions of the vote, of which `smoothing` is spread evenly.

        The argmax of a row is always the winner, whose last bits are raised if it was tied.
        """
        posterior = np.empty((len(queries), self._n_classes))
        self._vote(queries, k, posterior, smoothing, log)
        return posterior

    def own_class_fractions(self, rows: Ints, ks: Ints) -> Floats:
        """`(m, len(ks))`: the fraction of the vote for a sample's class, with that sample left out.

        One search gives them for all of the increasing `ks`.
        """
        queries, fractions = self._samples.take(rows, axis=0), np.empty((len(rows), len(ks)))
        blocks = self._blocks(queries, int(ks[-1]), rows)
        metric, labels = self._metric_for(int(ks[-1])), self._labels.take(rows)
        self._voters.fractions(metric, queries, blocks, ks, labels, fractions)
        return fractions

    def _vote(
        self,
        queries: Floats,
        k: int,
        posterior: Floats | None,
        smoothing: float = 0.0,
        log: bool = False,
    ) -> Ints:
        winners = np.empty(len(queries), np.int64)
        if len(queries):
            blocks = self._blocks(queries, k, None, self._n_classes)
            metric = self._metric_for(k)
            self._voters.vote(metric, queries, blocks, k, TIE, winners, posterior, smoothing, log)
        return winners

    @cached
    def _voters(self) -> compiled.Voters:
        return compiled.Voters(
            self._tree.nodes, self._metric.weights, self._labels, self._n_classes, self._by_distance
        )
