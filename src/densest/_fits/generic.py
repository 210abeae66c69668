"""Levels and quantiles for the fits that have no closed form for them."""

import numpy as np

from densest._fits.base import HasCdf, HasDraws, HasSamples
from densest._stats.levels import SampleRanks
from densest._stats.quantiles import invert_tails
from densest._types import Floats

# A coverage estimated from this many draws has a standard error of at most 0.001.
LEVEL_DRAWS = 1 << 18


def held_out_ranks(
    fit: HasSamples, n_folds: int = 0, left_out: Floats | None = None
) -> SampleRanks:
    """The density over new data, from the density at each sample with that sample left out.

    A sample's repeats, and its neighbours in a chain, must be left out with it. The model is then
    fitted again for each fold of the rows; a positive `n_folds` asks for that in any case.
    `left_out` replaces the fit's own leave-one-out log-densities.
    """
    from densest._stats.folds import FOLDS, held_out_folds
    from densest._stats.recording import Recording

    samples = fit.samples
    if samples.n < 2:
        raise ValueError("levels needs at least 2 rows of positive weight; there is 1.")
    folds = held_out_folds(Recording(samples), n_folds > 0, max(n_folds, FOLDS))
    if folds is None:
        logs = fit.left_out_logpdf() if left_out is None else left_out
    else:
        logs = np.empty(samples.n)
        for held_out, training in folds:
            logs[held_out] = fit.of_rows(training).density(samples.points[held_out], True)
    return SampleRanks(logs, samples.weights)


def ranks_from_draws(fit: HasDraws) -> SampleRanks:
    """The density over the model's own mass, from a fixed set of draws."""
    generator = np.random.default_rng(0)
    logs = [fit.density(fit.draw(LEVEL_DRAWS // 16, generator), True) for _ in range(16)]
    return SampleRanks(np.concatenate(logs))


def quantiles_by_inversion(fit: HasCdf, probabilities: Floats) -> Floats:
    def pdf(x: Floats) -> Floats:
        return fit.density(x[:, None], False)

    return invert_tails(probabilities, fit.tail, pdf, fit.default_axis(0, 257), fit.support())
