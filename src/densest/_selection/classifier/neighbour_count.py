"""The k of a nearest-neighbour classifier, and how far its vote is to be believed."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from densest._compiled import votes as compiled
from densest._engine.neighbours.search import NeighbourSearch
from densest._fits.knn_classifier import TIE, KNNClassifierFit
from densest._stats.subsample import systematic_sample
from densest._types import Floats, Ints

VALIDATION_ROWS = 20_000  # the most rows that are scored
SMOOTHINGS = 0.5 ** np.arange(1, 15, 2)
# Votes are counted for this many classes at a time. It changes the time, and never a result.
CLASSES_AT_ONCE = 16
BATCH_ROWS = 2048


def candidate_ks(n: int) -> Ints:
    """The values of k that a classifier tries on n rows: each up to 32, then four to an octave."""
    most = min(n - 1, max(32, 2 * math.isqrt(n)), 1024)
    larger = [round(32 * 2 ** (step / 4)) for step in range(1, 21)]
    return np.array([k for k in [*range(1, 33), *larger] if k <= most], np.int64)


def choose_k_and_smoothing(fit: KNNClassifierFit) -> tuple[int, float]:
    """The pair with the least leave-one-out log loss; of several k, the one in the middle."""
    # Neighbours in a sequence would vouch for each other, so one row stands for each stretch.
    n = fit.samples.n
    step = min(math.ceil(fit.samples.correlated_rows), n // 2)
    if step > 1:
        thinned = np.arange(0, n, step)
        fit = replace(fit, samples=fit.samples.of_rows(thinned), codes=fit.codes[thinned])
    ks, n_classes = candidate_ks(fit.samples.n), len(fit.classes)
    rows, weights = systematic_sample(fit.samples, fit.codes, VALIDATION_ROWS)
    # One more row, whose class gets no vote, keeps a flawless vote from being taken as certain.
    losses = np.outer(-np.log(SMOOTHINGS / n_classes) / len(rows), np.ones(len(ks)))
    for batch, fractions in _OwnClassVotes(fit).fractions(rows, ks):
        for loss, smoothing in zip(losses, SMOOTHINGS, strict=True):
            probabilities = (1 - smoothing) * fractions + smoothing / n_classes
            loss -= np.einsum("i,ij", weights[batch], np.log(probabilities, out=probabilities))
    best = np.flatnonzero(losses.min(axis=0) <= losses.min() * (1 + TIE))
    middle = best[len(best) // 2]
    return int(ks[middle]) * step, float(SMOOTHINGS[losses[:, middle].argmin()])


class _OwnClassVotes(NeighbourSearch):
    """The log loss needs only the vote for a row's own class, so most classes can count as one."""

    def __init__(self, fit: KNNClassifierFit) -> None:
        super().__init__(fit.samples.points, fit.metric, fit.scales, fit.samples.weights)
        self._fit = fit

    def fractions(self, rows: Ints, ks: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Positions in `rows`, and the fraction of the vote for each row's class at each k."""
        fit, n_classes = self._fit, len(self._fit.classes)
        groups, places = np.divmod(fit.codes, CLASSES_AT_ONCE)
        n_labels, row_groups = min(n_classes, CLASSES_AT_ONCE + 1), groups[rows]
        for group in np.unique(row_groups):
            labels = np.where(groups == group, places, CLASSES_AT_ONCE)
            voters = compiled.Voters(
                self._tree.nodes, self._metric, labels, n_labels, fit.by_distance
            )
            members = np.flatnonzero(row_groups == group)
            for start in range(0, len(members), BATCH_ROWS):
                batch = members[start : start + BATCH_ROWS]
                left_out = rows[batch]
                queries = fit.samples.points[left_out]
                votes, distances = np.zeros((2, len(batch), len(ks), n_labels))
                blocks = self._blocks(queries, int(ks[-1]), left_out)
                voters.add_votes(queries, blocks, ks, votes, distances)
                own = votes[np.arange(len(batch)), :, labels[left_out]]
                yield batch, own / np.einsum("ikc->ik", votes)
