"""One Gaussian, by maximum likelihood or under a conjugate prior."""

import math
from typing import NamedTuple

import numpy as np

from densest._engine.matrices import product
from densest._stats import spread
from densest._stats.covariance import whitening_of
from densest._stats.moments import Moments
from densest._stats.samples import Summary
from densest._types import Floats

PRIOR_ALTERNATIVE = "give a NormalInverseWishart prior"
# A variance must be this far inside the range of float64, to leave room for its inverse's products.
_VARIANCE_MARGIN = 1e18


class Estimate(NamedTuple):
    """Student's t, or with infinite `dof` the Gaussian whose covariance is `scale`."""

    mean: Floats
    scale: Floats
    dof: float = math.inf


def check_gaussian_spread(summary: Summary, variances: Floats, form: str, alternative: str) -> None:
    """Refuse data from which a covariance of this form can take no scale."""
    if form == "spherical" and not summary.constant_columns().all():
        variances = np.full_like(variances, variances.max())
    else:
        problem = "A Gaussian needs a spread, but {} of X is constant"
        spread.check_no_constant_column(summary, problem, alternative)
    spread.check_variances(variances, summary.columns, "The spread of", _VARIANCE_MARGIN)


def constrained(covariance: Floats, form: str) -> Floats:
    if form == "full":
        return covariance
    variances = covariance.diagonal()
    return np.diag(variances if form == "diag" else np.full(len(variances), variances.mean()))


def maximum_likelihood(summary: Summary, form: str, ddof: float) -> Estimate:
    mean, covariance = summary.moments()
    check_gaussian_spread(summary, covariance.diagonal(), form, PRIOR_ALTERNATIVE)
    if form == "full":
        subject, alternative = "A full Gaussian", "use prior='weak' or covariance='diag'"
        spread.check_more_rows_than_columns(summary, subject, alternative)
        problem = "The covariance of X is singular: {} is collinear"
        spread.check_not_collinear(covariance, summary.columns, problem, alternative)
    if ddof:
        size = summary.effective_size
        if size - ddof < 1e-9:
            raise ValueError(
                f"ddof is {ddof:g}, but must be below the (effective) number of samples, {size:g}."
            )
        covariance *= size / (size - ddof)
    return Estimate(mean, constrained(covariance, form))


def normal_posterior(
    data: Moments, size: float, prior: Moments, known_covariance: Floats, predictive: bool
) -> Estimate:
    """Under a Gaussian `prior` on the mean of data whose covariance is known."""
    whitening = whitening_of(prior.covariance + known_covariance / size)
    prior_weight = product(product(known_covariance / size, whitening.T), whitening)
    mean = data.mean + prior_weight @ (prior.mean - data.mean)
    if not predictive:
        return Estimate(mean, known_covariance)
    mean_covariance = product(prior_weight, prior.covariance)
    return Estimate(mean, known_covariance + (mean_covariance + mean_covariance.T) / 2)


def inverse_wishart_posterior(
    data: Moments, size: float, prior: Estimate, kappa: float, predictive: bool
) -> Estimate:
    """Under a normal-inverse-Wishart prior, whose mean is worth `kappa` rows."""
    d, offset, prior_weight = len(data.mean), prior.mean - data.mean, kappa / (kappa + size)
    scale = prior.scale + size * (data.covariance + prior_weight * np.outer(offset, offset))
    mean, kappa, dof = data.mean + prior_weight * offset, kappa + size, prior.dof + size
    if predictive:
        return Estimate(mean, scale * ((1 + 1 / kappa) / (dof - d + 1)), dof - d + 1)
    return Estimate(mean, scale / (dof + d + 2))


def weak_posterior(data: Moments, size: float, predictive: bool) -> Estimate:
    """Under a prior worth d rows that have the data's variances and no correlation.

    The point estimate is the posterior mode of the precision matrix. The joint mode would shrink
    every variance, and most where rows are few.
    """
    d = len(data.mean)
    scale = d * np.diag(data.covariance.diagonal())
    if predictive:
        prior = Estimate(data.mean, scale, 2 * d + 1)
        return inverse_wishart_posterior(data, size, prior, 0.01, predictive)
    return Estimate(data.mean, (size * data.covariance + scale) / (size + d))
