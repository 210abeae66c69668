"""Levels and quantiles for the fits that have no closed form for them."""

import numpy as np

from densest._fits.base import HasCdf, HasDraws, HasSamples
from densest._stats.levels import coverage_levels
from densest._stats.quantiles import invert_tails
from densest._stats.repeats import label_repeats
from densest._types import Floats

# A coverage estimated from this many draws has a standard error of at most 0.001.
LEVEL_DRAWS = 1 << 18
REPEAT_FOLDS = 20


def held_out_levels(fit: HasSamples, coverage: Floats, log_unit_volume: float = 0.0) -> Floats:
    """Levels that cover new data, from the density at each sample with that sample left out.

    `log_unit_volume` is the volume of a unit cube of the columns, in the density's own measure.
    """
    samples = fit.samples
    if samples.n < 2:
        raise ValueError("levels needs at least 2 rows of positive weight; there is 1.")
    logs = fit.left_out_logpdf()
    labels = label_repeats(samples.points, logs + log_unit_volume)
    if labels is not None:
        # New data has no repeats among the samples, so a row's repeats are left out with it.
        folds = np.random.default_rng(0).permutation(labels.max() + 1)[labels] % REPEAT_FOLDS
        for fold in range(folds.max() + 1):
            is_held = folds == fold
            others = fit.of_rows(np.flatnonzero(~is_held))
            logs[is_held] = others.density(samples.points[is_held], True)
    return coverage_levels(logs, samples.weights, coverage)


def levels_from_draws(fit: HasDraws, coverage: Floats) -> Floats:
    """Levels that enclose the model's own mass, from a fixed set of draws."""
    generator = np.random.default_rng(0)
    logs = [fit.density(fit.draw(LEVEL_DRAWS // 16, generator), True) for _ in range(16)]
    return coverage_levels(np.concatenate(logs), None, coverage)


def quantiles_by_inversion(fit: HasCdf, probabilities: Floats) -> Floats:
    def pdf(x: Floats) -> Floats:
        return fit.density(x[:, None], False)

    return invert_tails(probabilities, fit.tail, pdf, fit.default_axis(0, 257), fit.support())
