"""The k of a nearest-neighbour classifier, and how far its vote is to be believed."""

import math
from dataclasses import replace

import numpy as np

from densest._engine.neighbours.votes import TIE
from densest._fits.knn_classifier import KNNClassifierFit
from densest._stats.subsample import systematic_sample
from densest._types import Ints

VALIDATION_ROWS = 20_000  # the most rows that are scored
SMOOTHINGS = 0.5 ** np.arange(1, 15, 2)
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
    for start in range(0, len(rows), BATCH_ROWS):
        batch = slice(start, start + BATCH_ROWS)
        fractions = fit.search.own_class_fractions(rows[batch], ks)
        for loss, smoothing in zip(losses, SMOOTHINGS, strict=True):
            probabilities = (1 - smoothing) * fractions + smoothing / n_classes
            loss -= np.einsum("i,ij", weights[batch], np.log(probabilities, out=probabilities))
    best = np.flatnonzero(losses.min(axis=0) <= losses.min() * (1 + TIE))
    middle = best[len(best) // 2]
    return int(ks[middle]) * step, float(SMOOTHINGS[losses[:, middle].argmin()])
