"""The settings of the nearest-neighbour models: the columns' scales, and k."""

import math
from typing import Any

import numpy as np

from densest._engine.neighbours.search import METRICS
from densest._fits.knn_classifier import TIE, KNNClassifierFit, vote_batches
from densest._fits.knn_density import KNNSettings
from densest._stats.samples import Summary
from densest._stats.spread import check_no_constant_column
from densest._stats.subsample import systematic_sample
from densest._types import Data, Floats, Ints
from densest._validation import parameters

# A classifier's k is chosen on at most this many rows, which give an error rate to ±0.004.
VALIDATION_ROWS = 20_000


def choose_scales(scale: Data, summary: Summary) -> Floats | None:
    """The `scale` parameter as one divisor for each column."""
    if scale is None:
        return None
    if not isinstance(scale, str):
        return parameters.positive_per_column(scale, "scale", summary.columns)
    parameters.choice(scale, "scale", ["std"])
    problem = "scale='std' cannot be used: {} is constant"
    check_no_constant_column(summary, problem, "give the divisors as numbers")
    stds = np.sqrt(summary.moments().covariance.diagonal())
    return parameters.positive_per_column(stds, "The standard deviation", summary.columns)


def choose_density_settings(k: Any, metric: Any, scale: Data, summary: Summary) -> KNNSettings:
    if isinstance(k, str):
        parameters.choice(k, "k", ["auto"])
        # The ball holds √N of the N effective observations, and k counts the rows that make those.
        k = max(1, round(summary.effective_rows / math.sqrt(summary.effective_size)))
    k = parameters.integer(k, "k")
    if k > summary.n:
        raise ValueError(
            f"k={k} is more than the {summary.n} sample(s) of positive weight; choose a smaller k."
        )
    metric = parameters.choice(metric, "metric", METRICS)
    if summary.n > 1 and summary.constant_columns().all():
        raise ValueError(
            f"All {summary.n} rows of X are the same, so no ball around them has a volume. Use "
            "KDE or ParzenWindow with a numeric bandwidth."
        )
    return KNNSettings(k, metric, choose_scales(scale, summary), summary.box)


def candidate_ks(n: int) -> Ints:
    """The values of k that a classifier tries on n rows: each up to 32, then four to an octave."""
    most = min(n - 1, max(32, 2 * math.isqrt(n)), 1024)
    larger = [round(32 * 2 ** (step / 4)) for step in range(1, 21)]
    return np.array([k for k in [*range(1, 33), *larger] if k <= most], np.int64)


def choose_classifier_k(fit: KNNClassifierFit) -> int:
    """The candidate with the least leave-one-out error; of several, the one in the middle."""
    ks = candidate_ks(fit.samples.n)
    rows, weights = systematic_sample(fit.samples, fit.codes, VALIDATION_ROWS)
    errors = np.zeros(len(ks))
    for batch in vote_batches(len(rows), len(ks) * len(fit.classes)):
        left_out = rows[batch]
        votes, distances = fit.search.votes(fit.samples.points[left_out], ks, left_out)
        errors += np.einsum("i,ij", weights[batch], _errors(votes, distances, fit.codes[left_out]))
    best = ks[errors <= errors.min() * (1 + TIE)]
    return int(best[len(best) // 2])


def _errors(votes: Floats, distances: Floats, truth: Ints) -> Floats:
    """The error of each row at each k.

    Classes that tie in votes and in distance split the decision. Giving it to the first, as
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
