"""The hypercube estimator."""

import math
from typing import Any

import numpy as np

from densest._base import methods
from densest._base.density import Density
from densest._base.estimator import fit_of, fitted
from densest._fits.parzen import ParzenFit
from densest._selection.bandwidth.rules import RULES, apply_rule
from densest._stats.ambiguity import warn_if_ambiguous
from densest._stats.samples import Summary, read_samples
from densest._stats.sampling import Sampling
from densest._types import Data, Floats, Ints
from densest._validation import parameters


class ParzenWindow(Density[ParzenFit]):
    """The density k_N / (N h^d), where k_N samples lie in the hypercube of edge h around a query.

    Parameters
    ----------
    width : rule name, number, or one number for each column
        The edge h. A bandwidth rule of `KDE` gives √12 times its value for each column, so that
        the window has that standard deviation.
    n_threads : int or None
        None uses the cores that the process may use.

    Attributes
    ----------
    width_ : (d,) array
        The edge in each column.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : (d,) array
        The column names, if the data had any.
    """

    width_ = fitted[Floats]("widths")

    def __init__(self, width: Any = "auto", *, n_threads: int | None = None) -> None:
        self.width = width
        self.n_threads = n_threads

    score = methods.score
    loo_logpdf = methods.loo_logpdf
    grid = methods.grid
    levels = methods.levels
    coverage = methods.coverage
    sample = methods.sample
    cdf = methods.cdf
    sf = methods.sf
    ppf = methods.ppf
    hdi = methods.hdi
    marginal = methods.marginal

    def count(self, X: Data) -> Ints:
        """k_N: the rows of positive weight with `abs(x - row) <= width / 2` in every column."""
        return self._answer(X, fit_of(self).count)

    def interval(self, X: Data, level: float = 0.95) -> tuple[Floats, Floats]:
        """`(low, high)`: the Clopper-Pearson interval for the mean density in each window.

        It covers that mean with probability at least `level`. It needs unweighted data, or counts.
        """
        fit = fit_of(self)
        level = parameters.confidence_level(level)
        if fit.samples.weights is not None and not fit.samples.sampling.has_counts:
            raise ValueError(
                "interval needs unweighted data, since only a plain count is binomial. Fit "
                "without sample_weight, or with weight_kind='counts' if the weights are counts."
            )
        ends = self._answer(X, fit.interval, level)
        return ends[..., 0][()], ends[..., 1][()]

    def _make_fit(self, X: Data, sample_weight: Data, sampling: Sampling) -> ParzenFit:
        samples = read_samples(X, sample_weight, sampling)
        widths, size = choose_widths(self, samples)
        if isinstance(self.width, str):
            warn_if_ambiguous(samples)
        return ParzenFit(samples.columns, samples, widths, n_effective=size)

    def _parameters_of(self, fit: ParzenFit) -> dict[str, Any]:
        return {"width": fit.widths.copy()}


def choose_widths(model: ParzenWindow, summary: Summary) -> tuple[Floats, float]:
    """Also gives the effective sample size that the choice used."""
    if not isinstance(model.width, str):
        widths = parameters.positive_per_column(model.width, "width", summary.columns)
        return widths, summary.effective_size
    smoothing = apply_rule(parameters.choice(model.width, "width rule", RULES), summary)
    return math.sqrt(12) * np.sqrt(smoothing.covariance.diagonal()), smoothing.size
