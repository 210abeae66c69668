"""The k-nearest-neighbour rule."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from densest._base.classifier import Classifier, systematic_sample
from densest._base.estimator import derived, public
from densest._engine.neighbours.search import METRICS
from densest._engine.neighbours.votes import NeighbourVotes
from densest._estimators.knn_density import read_scales
from densest._types import Data, Floats, Ints
from densest._validation import parameters
from densest._validation.arrays import Samples
from densest._validation.labels import Labels

# Sums that differ by less than this share are tied: the order of the rows moves their last bits.
TIE = 1e-11
# Lifts the winner of a tied vote just enough to show in the logarithm too.
NUDGE = 1 + 2.0**-50
# The most votes (rows × candidates × classes) that are held at once.
BATCH_VOTES = 2**21
# `auto` leaves out at most this many rows, which gives an error rate to ±0.004 or better.
VALIDATION_ROWS = 20_000


@public
class KNNClassifier(Classifier):
    """The k-nearest-neighbour rule: P(class i | x) = k_i / Σ k_j.

    All samples tied at the k-th distance vote. A tied vote goes to the class with the smaller
    summed distance, then to the first of `classes_`, so the order of rows and columns does not
    matter. The winner's probability is raised in its last bits where needed, so that `predict` is
    always the argmax of `predict_proba`.

    Parameters
    ----------
    k : int or "auto"
        The number of neighbours. "auto" takes the least leave-one-out error among every k up to
        32 and a ladder from there to 2√n (at most 1024), all from one search.
    metric : {"euclidean", "chebyshev", "manhattan"}
    scale : None, "std" or array of shape (d,)
        What each column is divided by before distances are taken. Use "std" for mixed units; it
        leaves out constant columns.
    weights : {"uniform", "distance"}
        With "distance" a vote counts 1 / distance, and samples at distance 0 take the whole vote.
        Either is multiplied by the sample's `sample_weight`.
    n_threads : int or None
        None uses the cores that the process may use.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The sorted labels.
    k_ : int
        The number of neighbours in use.
    n_features_in_ : int
    feature_names_in_ : array of shape (d,)
        The column names, if `X` had any.
    """

    k_: int
    _samples: Samples
    _columns: list[int] | None  # the columns in `_samples`, if any was left out
    _codes: Ints
    _metric: str
    _scales: Floats | None
    _by_distance: bool

    def __init__(
        self,
        k: int | str = "auto",
        *,
        metric: str = "euclidean",
        scale: Data = None,
        weights: str = "uniform",
        n_threads: int | None = None,
    ) -> None:
        self.k = k
        self.metric = metric
        self.scale = scale
        self.weights = weights
        self.n_threads = n_threads

    def _fit(self, samples: Samples, codes: Ints, classes: Labels) -> dict[str, Any]:
        metric = parameters.choice(self.metric, "metric", METRICS)
        by_distance = (
            parameters.choice(self.weights, "weights", ("uniform", "distance")) != "uniform"
        )
        scale, columns = self.scale, None
        if isinstance(scale, str) and scale == "std" and samples.constant_columns().any():
            columns = np.flatnonzero(~samples.constant_columns()).tolist() or None
            samples, scale = (samples.of_columns(columns), scale) if columns else (samples, None)
        scales = read_scales(scale, samples, self._threads)
        if isinstance(self.k, str):
            parameters.choice(self.k, "k", ("auto",))
            search = NeighbourVotes(
                samples.points, metric, scales, samples.weights, codes, len(classes), by_distance
            )
            k = _best_k(search, samples, codes, len(classes), self._threads)
        else:
            k = parameters.integer(self.k, "k")
            if k > len(codes):
                raise ValueError(
                    f"k is {k}, but X has only {len(codes)} rows of positive weight. Lower k."
                )
        return {
            "k_": k,
            "_samples": samples,
            "_columns": columns,
            "_codes": codes,
            "_metric": metric,
            "_scales": scales,
            "_by_distance": by_distance,
        }

    @derived
    def _search(self) -> NeighbourVotes:
        return NeighbourVotes(
            self._samples.points,
            self._metric,
            self._scales,
            self._samples.weights,
            self._codes,
            len(self.classes_),
            self._by_distance,
        )

    def _votes(self, queries: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
        ks = np.array([self.k_], np.int64)
        if self._columns is not None:
            queries = queries.take(self._columns, axis=1)
        for batch in _batches(len(queries), len(self.classes_)):
            votes, distances = self._search.votes(queries[batch], ks, n_threads=self._threads)
            yield batch, votes[:, 0], distances[:, 0]

    def _decide(self, queries: Floats) -> Ints:
        decided = np.empty(len(queries), np.int64)
        for batch, votes, distances in self._votes(queries):
            decided[batch], _ = _winners(votes, distances)
        return decided

    def _posterior(self, queries: Floats, log: bool) -> Floats:
        posterior = np.empty((len(queries), len(self.classes_)))
        for batch, votes, distances in self._votes(queries):
            winners, tied = _winners(votes, distances)
            shares = np.divide(votes, np.einsum("ij->i", votes)[:, None], out=posterior[batch])
            hidden = tied[shares[tied].argmax(axis=1) != winners[tied]]
            shares[hidden, winners[hidden]] = shares[hidden].max(axis=1) * NUDGE
        if not log:
            return posterior
        with np.errstate(divide="ignore"):
            return np.log(posterior, out=posterior)


def _batches(n_rows: int, votes_per_row: int) -> Iterator[slice]:
    size = max(1, BATCH_VOTES // votes_per_row)
    return (slice(start, start + size) for start in range(0, n_rows, size))


def _winners(votes: Floats, distances: Floats) -> tuple[Ints, Ints]:
    """The winning class of each row of `(m, n_classes)` votes, and the rows that were tied."""
    m, n_classes = votes.shape
    winners = votes.argmax(axis=1)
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


def candidate_ks(n: int) -> Ints:
    """The values of k that `auto` tries on n rows."""
    most = min(n - 1, max(32, 2 * math.isqrt(n)), 1024)
    ladder = [round(32 * 2 ** (step / 4)) for step in range(1, 21)]
    return np.array([k for k in [*range(1, 33), *ladder] if k <= most], np.int64)


def _best_k(
    search: NeighbourVotes, samples: Samples, codes: Ints, n_classes: int, n_threads: int | None
) -> int:
    """The candidate with the least leave-one-out error; of several, the one in the middle."""
    ks = candidate_ks(len(codes))
    rows, shares = systematic_sample(samples, codes, VALIDATION_ROWS)
    errors = np.zeros(len(ks))
    for batch in _batches(len(rows), len(ks) * n_classes):
        left_out = rows[batch]
        votes, distances = search.votes(samples.points[left_out], ks, left_out, n_threads)
        misses = _misses(votes, distances, codes[left_out])
        errors += np.einsum("i,ij", shares[batch], misses)
    best = ks[errors <= errors.min() * (1 + TIE)]
    return int(best[len(best) // 2])


def _misses(votes: Floats, distances: Floats, truth: Ints) -> Floats:
    """The error of each row at each k.

    Classes that tie in votes and in distance share the decision. Giving it to the first, as
    `predict` must, would let the names of the classes choose k.
    """
    # With the classes first, each step is a pass over whole planes.
    votes, distances = (
        np.ascontiguousarray(array.transpose(2, 0, 1)) for array in (votes, distances)
    )
    leads = votes >= votes.max(axis=0) * (1 - TIE)
    summed = np.where(leads, distances, np.inf)
    leads &= summed * (1 - TIE) <= summed.min(axis=0)
    return 1 - leads[truth, np.arange(len(truth))] / leads.sum(axis=0)
