"""One Gaussian, by maximum likelihood or under a prior."""

import math
from typing import Any

import numpy as np

from densest._base import methods
from densest._base.density import Density
from densest._base.estimator import fit_of
from densest._estimators.priors import NormalInverseWishart, NormalPrior, posterior
from densest._fits.gaussians import GaussianFit
from densest._fits.student import StudentFit
from densest._selection import gaussian
from densest._stats.components import Components
from densest._stats.covariance import SINGULAR, has_full_rank
from densest._stats.samples import Summary, read_samples
from densest._stats.sampling import Sampling
from densest._types import Data, Floats
from densest._validation import parameters

FORMS = ("full", "diag", "spherical")


class Gaussian(Density[GaussianFit | StudentFit]):
    """A Gaussian density: maximum likelihood, MAP, or the Bayesian posterior predictive.

    Parameters
    ----------
    covariance : {"full", "diag", "spherical"}
        Any covariance matrix, no correlations, or one variance for all columns.
    ddof : float
        The covariance divides by n - ddof: 0 is maximum likelihood, and 1 is unbiased. With
        weights, n is (Σw)² / Σw².
    prior : None, "weak", NormalPrior or NormalInverseWishart
        With a prior the fit is the MAP estimate. "weak" is a unit-free prior made from the data,
        for few rows or collinear columns.
    predictive : bool
        With a prior, give the posterior predictive density instead. Unless the data's covariance
        is known, that is Student's t.
    n_threads : int or None
        None uses every core that the process may use.

    Attributes
    ----------
    mean_ : array of shape (d,)
    covariance_ : array of shape (d, d)
        The covariance of the fitted density; infinite for Student's t with `dof_ <= 2`.
    dof_ : float
        The degrees of freedom of Student's t; infinite for a Gaussian.
    scale_ : array of shape (d, d)
        The shape matrix of Student's t; for a Gaussian, the covariance.
    """

    def __init__(
        self,
        covariance: str = "full",
        *,
        ddof: float = 0,
        prior: str | NormalPrior | NormalInverseWishart | None = None,
        predictive: bool = False,
        n_threads: int | None = None,
    ) -> None:
        self.covariance = covariance
        self.ddof = ddof
        self.prior = prior
        self.predictive = predictive
        self.n_threads = n_threads

    score = methods.score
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

    @property
    def mean_(self) -> Floats:
        return fit_of(self).components.means[0]

    @property
    def scale_(self) -> Floats:
        return fit_of(self).components.covariances[0]

    @property
    def dof_(self) -> float:
        return _dof(fit_of(self))

    @property
    def covariance_(self) -> Floats:
        fit = fit_of(self)
        scale, dof = fit.components.covariances[0], _dof(fit)
        return scale / (1 - 2 / dof) if dof > 2 else np.full_like(scale, math.inf)

    def _make_fit(
        self, X: Data, sample_weight: Data, sampling: Sampling
    ) -> GaussianFit | StudentFit:
        samples = read_samples(X, sample_weight, sampling, copy=False)
        form = parameters.choice(self.covariance, "covariance", FORMS)
        predictive = parameters.flag(self.predictive, "predictive")
        ddof = parameters.not_negative(self.ddof, "ddof")
        if self.prior is None:
            if predictive:
                raise ValueError("predictive=True needs a prior; give one, such as prior='weak'.")
            estimate = gaussian.maximum_likelihood(samples, form, ddof)
        elif ddof:
            raise ValueError("ddof has no meaning under a prior; leave it at 0, or drop the prior.")
        else:
            estimate = _under_prior(samples, form, self.prior, predictive)
        components = Components.single(estimate.mean, estimate.scale)
        if estimate.dof == math.inf:
            return GaussianFit(samples.columns, components, n_effective=samples.effective_size)
        return StudentFit(
            samples.columns, components, estimate.dof, n_effective=samples.effective_size
        )


def _dof(fit: GaussianFit | StudentFit) -> float:
    return fit.dof if isinstance(fit, StudentFit) else math.inf


def _under_prior(summary: Summary, form: str, prior: Any, predictive: bool) -> gaussian.Estimate:
    with np.errstate(over="ignore", invalid="ignore"):
        estimate = posterior(prior, summary, form, predictive)
        scale = gaussian.constrained(estimate.scale, form)
    if not np.isfinite(estimate.mean).all() or not has_full_rank(scale, SINGULAR):
        raise ValueError(
            "The posterior's covariance is singular or beyond float64. Rescale X, or give a prior "
            "whose mean and scale are nearer to those of the data."
        )
    if form != "full" and len(scale) > 1:
        if estimate.dof < math.inf:
            raise ValueError(
                f"The predictive density under this prior needs covariance='full', not {form!r}."
            )
        if isinstance(prior, NormalPrior) and not np.allclose(scale, estimate.scale, 1e-12, 0):
            raise ValueError(
                f"A NormalPrior fixes the covariance, and this one's is not {form!r}. "
                "Use covariance='full'."
            )
    return estimate._replace(scale=scale)
