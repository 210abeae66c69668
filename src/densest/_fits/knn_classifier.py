"""A fitted k-nearest-neighbour classifier."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from densest._engine.caching import cached
from densest._engine.neighbours.votes import NeighbourVotes
from densest._fits.base import ClassifierFit
from densest._stats.samples import Samples
from densest._types import Floats, Ints
from densest._validation.labels import Labels

# Sums that differ by less than this fraction are tied: the order of the rows moves their last bits.
TIE = 1e-11
# Raises the winner of a tied vote just enough to show in the logarithm too.
_TIE_BREAK = 1 + 2.0**-50
# The most votes (rows × classes) that are held at once.
BATCH_VOTES = 2**21


@dataclass(frozen=True, eq=False)
class KNNClassifierFit(ClassifierFit):
    classes: Labels
    samples: Samples
    codes: Ints  # each sample's position in `classes`
    used_columns: list[int] | None  # those that `samples` holds, if any was left out
    k: int
    metric: str
    scales: Floats | None
    by_distance: bool
    smoothing: float = 0.0  # the fraction of the posterior that is spread evenly over the classes

    @cached
    def search(self) -> NeighbourVotes:
        points, weights, n_classes = self.samples.points, self.samples.weights, len(self.classes)
        return NeighbourVotes(
            points, self.metric, self.scales, weights, self.codes, n_classes, self.by_distance
        )

    def decide(self, queries: Floats) -> Ints:
        decided = np.empty(len(queries), np.int64)
        for batch, votes, distances in self._votes(queries):
            decided[batch], _ = _winners(votes, distances)
        return decided

    def posterior(self, queries: Floats, log: bool) -> Floats:
        posterior = np.empty((len(queries), len(self.classes)))
        for batch, votes, distances in self._votes(queries):
            winners, tied = _winners(votes, distances)
            rows = np.divide(votes, np.einsum("ij->i", votes)[:, None], out=posterior[batch])
            if self.smoothing:
                rows *= 1 - self.smoothing
                rows += self.smoothing / len(self.classes)
            not_first = tied[rows[tied].argmax(axis=1) != winners[tied]]
            rows[not_first, winners[not_first]] = rows[not_first].max(axis=1) * _TIE_BREAK
        if not log:
            return posterior
        with np.errstate(divide="ignore"):
            return np.log(posterior, out=posterior)

    def _votes(self, queries: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
        ks = np.array([self.k], np.int64)
        if self.used_columns is not None:
            queries = queries.take(self.used_columns, axis=1)
        for batch in _batches(len(queries), len(self.classes)):
            votes, distances = self.search.votes(queries[batch], ks)
            yield batch, votes[:, 0], distances[:, 0]


def _batches(n_rows: int, votes_per_row: int) -> Iterator[slice]:
    size = max(1, BATCH_VOTES // votes_per_row)
    return (slice(start, start + size) for start in range(0, n_rows, size))


def _winners(votes: Floats, distances: Floats) -> tuple[Ints, Ints]:
    """The winning class of each row of `(m, n_classes)` votes, and the rows that were tied."""
    m, n_classes = votes.shape
    winners = votes.argmax(axis=1)
    # Flat indices: reductions along a short last axis are slow in NumPy.
    cells = np.arange(0, m * n_classes, n_classes) + winners
    is_rival = votes >= (votes.take(cells) * (1 - TIE))[:, None]
    is_rival.put(cells, False)
    is_tied = np.zeros(m, bool)
    is_tied[np.flatnonzero(is_rival) // n_classes] = True
    tied = np.flatnonzero(is_tied)
    if len(tied):
        is_rival.put(cells[tied], True)
        is_rival = is_rival[tied]
        summed = np.where(is_rival, distances[tied], np.inf)
        is_nearest = summed * (1 - TIE) <= summed.min(axis=1, keepdims=True)
        winners[tied] = (is_rival & is_nearest).argmax(axis=1)
    return winners, tied
