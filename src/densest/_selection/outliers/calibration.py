"""The scores of rows that a density has not seen, against which all others are ranked."""

from dataclasses import replace

import numpy as np

from densest._fits.outliers.fit import HeldOutRows, scores_by_fold
from densest._fits.outliers.scorers import ModelScorer, Scorer, TableScorer
from densest._stats.samples import Samples
from densest._types import Floats, Generator, Ints


def calibrate(
    scorers: list[Scorer], rows: Floats, samples: Samples, folds: Ints, generator: Generator
) -> tuple[tuple[Scorer, ...], HeldOutRows]:
    """`rows` are those of `samples` with their missing cells, and `folds` has the fold of each.

    Also returns the scorers, which gain a `floor` if some held-out row has density 0.
    """
    # Shuffled from an order by value, so that the order of the input does not matter.
    order = generator.permutation(np.lexsort(samples.points.T))
    rows, folds, weights = rows[order], folds[order], samples.given_weights()[order]
    is_missing, whole = np.isnan(rows), scorers[-1]
    if isinstance(whole, TableScorer) and is_missing.any():
        rows = whole.fit.impute(rows, generator)
    scores = scores_by_fold(scorers, rows, folds)
    if (is_zero := scores == -np.inf).any():
        floor = float(min(scores[~is_zero], default=0)) - 1
        scorers = [replace(s, floor=floor) if isinstance(s, ModelScorer) else s for s in scorers]
        scores[is_zero] = scores_by_fold(scorers, rows[is_zero], folds[is_zero])
    size = float(weights.sum()) if samples.sampling.has_counts else samples.effective_rows
    held_out = HeldOutRows(rows, is_missing, folds, weights, size, scores.clip(min=-1e300))
    return tuple(scorers), held_out
