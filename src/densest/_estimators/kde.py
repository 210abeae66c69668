"""Kernel density estimation."""

from typing import Any

import numpy as np

from densest._base import methods
from densest._base.density import Density
from densest._base.estimator import fit_of, fitted
from densest._engine.kernels import KERNELS
from densest._fits.kde import KDEFit, KDESettings
from densest._selection.kde import choose_smoothing
from densest._stats.ambiguity import warn_if_ambiguous
from densest._stats.domain import Domain, read_domain
from densest._stats.samples import Summary, read_samples
from densest._stats.sampling import Sampling
from densest._types import Data, Floats
from densest._validation import parameters


class KDE(Density[KDEFit]):
    """A kernel density estimate whose relative error is at most `rtol` at every query.

    Parameters
    ----------
    bandwidth : rule name, number, one number for each column, or (d, d) array
        The kernel's standard deviation in the data's units, or as a 2-D array its covariance.
        The rules are "auto", "scott", "silverman", "sj", "isj", "lscv" and "mlcv".
    kernel : str
        "gaussian", "tophat", "epanechnikov", "biweight", "triweight", "triangular", "tricube",
        "cosine" or "exponential". All are radial with unit covariance, so they smooth alike.
    adjust : float
        Multiplies the kernel's standard deviation.
    adaptive : "auto", "tails", False or True
        "tails" widens the kernels of isolated samples until they reach their neighbours, and
        `bandwidth="auto"` then fits the bulk of the data. False is the plain sum. True widens and
        narrows every kernel by Abramson's square-root law. "auto" is "tails" where
        `bandwidth="auto"` finds that new data would clearly gain by it, and otherwise False.
    bounds : (low, high), or one such pair for each column
        The range of the data, with None for an open side. Mass is mirrored back at a bound, the
        density is 0 outside, and samples there are refused.
    period : number, or one for each column with None for a plain column
        The density wraps with this period. Results lie in [0, period), or in the column's
        `bounds`, which must then span one period.
    log : bool, or one for each column
        Whether the kernel and `bandwidth` work on the natural logarithm. Queries, bounds and
        results stay in the data's units.
    rtol : float
        The bound on the relative error of `pdf`, far tails included; 0 leaves rounding only.
    n_threads : int or None
        None uses the cores that the process may use.

    Attributes
    ----------
    covariance_ : (d, d) array
        The kernel's covariance, `adjust` included. `KDE(model.covariance_,
        adaptive=model.adaptive_)` reuses a model's smoothing.
    bandwidth_ : (d,) array
        The root of the diagonal of `covariance_`.
    adaptive_ : "tails", False or True
        The value that was used.
    local_factors_ : (n,) array
        What multiplies each row's bandwidth: 1 for the plain sum, at least 1 for "tails", and from
        0.2 to 5 for Abramson's law.
    n_effective_ : float
        The number of independent observations that the rows were taken to be worth.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : (d,) array
        The column names, if the data had any.
    """

    covariance_ = fitted[Floats]("settings.covariance_matrix")
    bandwidth_ = fitted[Floats]("settings.stds")
    local_factors_ = fitted[Floats]("all_factors")
    adaptive_ = fitted[bool | str]("settings.adaptive")

    def __init__(
        self,
        bandwidth: Any = "auto",
        kernel: str = "gaussian",
        *,
        adjust: float = 1.0,
        adaptive: bool | str = "auto",
        bounds: Any = None,
        period: Any = None,
        log: Any = False,
        rtol: float = 1e-6,
        n_threads: int | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.adjust = adjust
        self.adaptive = adaptive
        self.bounds = bounds
        self.period = period
        self.log = log
        self.rtol = rtol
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
    modes = methods.modes
    grad_logpdf = methods.grad_logpdf
    marginal = methods.marginal
    conditional = methods.conditional

    def interval(self, X: Data, level: float = 0.95) -> tuple[Floats, Floats]:
        """`(low, high)`: at each query, a confidence interval for the smoothed density.

        That is the true density smoothed by the kernel, so the interval leaves out the bias of
        smoothing. It needs the Gaussian kernel.
        """
        ends = self._answer(X, fit_of(self).interval, parameters.confidence_level(level))
        return ends[..., 0][()], ends[..., 1][()]

    def _make_fit(self, X: Data, sample_weight: Data, sampling: Sampling) -> KDEFit:
        samples = read_samples(X, sample_weight, sampling)
        domain = read_domain(self.bounds, self.period, self.log, samples.columns)
        samples = domain.validate(samples)
        settings, size = choose_settings(self, samples, domain)
        if settings.is_estimated:
            warn_if_ambiguous(samples)
        factors = None
        if settings.adaptive:
            from densest._selection.local_factors import choose_factor_rule

            factors = choose_factor_rule(settings, samples).of_samples(samples)
        return KDEFit(samples.columns, samples, settings, factors, n_effective=size)

    def _parameters_of(self, fit: KDEFit) -> dict[str, Any]:
        covariance = fit.settings.covariance
        return fit.settings.domain.as_parameters() | {
            "bandwidth": np.sqrt(covariance) if covariance.ndim == 1 else covariance.copy(),
            "kernel": fit.settings.kernel,
            "adjust": 1.0,
            "adaptive": fit.settings.adaptive,
            "rtol": fit.settings.rtol,
        }


def choose_settings(model: KDE, summary: Summary, domain: Domain) -> tuple[KDESettings, float]:
    """Check the other parameters, and make the choices that hold for all samples.

    Also gives the effective sample size that they used.
    """
    adaptive = model.adaptive
    if not isinstance(adaptive, bool | np.bool_):
        parameters.choice(adaptive, "adaptive (True or False, or a rule)", ("auto", "tails"))
    adaptive = adaptive if isinstance(adaptive, str) else bool(adaptive)
    kernel = parameters.choice(model.kernel, "kernel", KERNELS)
    rtol = parameters.fraction(model.rtol, "rtol")
    adjust = parameters.positive(model.adjust, "adjust")
    domain = domain.about(summary)
    smoothing = choose_smoothing(model.bandwidth, adjust, adaptive, summary, domain)
    adaptive = "tails" if smoothing.widens_tails else adaptive is True
    is_estimated = isinstance(model.bandwidth, str)
    settings = KDESettings(smoothing.covariance, kernel, rtol, domain, adaptive, is_estimated)
    return settings, smoothing.size
