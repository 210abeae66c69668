"""Conjugate priors for a Gaussian, and the estimates that follow from them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from densest._base.estimator import public
from densest._compiled import moments
from densest._stats.components import whitening_of
from densest._types import Data, Floats
from densest._validation import parameters
from densest._validation.arrays import as_floats

# A column with less than this share of its variance to itself is collinear with the others.
LEAST_SHARE = 1e-12
# Relative to the two standard deviations; a matrix from float32 or an inverse is this far off.
_ASYMMETRY = 1e-7


class Estimate(NamedTuple):
    """Student's t, or with infinite `dof` the Gaussian whose covariance is `scale`."""

    mean: Floats
    scale: Floats
    dof: float = math.inf


@public
@dataclass(frozen=True)
class NormalPrior:
    """A Gaussian prior on the mean of data whose covariance is known, for `Gaussian(prior=...)`.

    A covariance is a `(d, d)` matrix, one variance for each column, or one for all.

    Parameters
    ----------
    mean : float or array of shape (d,)
        The best prior_mean of the data's mean.
    covariance : float or array
        The uncertainty of that mean.
    data_covariance : float or array
        The known covariance of the data about their mean.
    """

    mean: Data
    covariance: Data
    data_covariance: Data

    def _estimate(self, size: float, mean: Floats, _: Floats, predictive: bool) -> Estimate:
        d = len(mean)
        prior_mean = _read_mean(self.mean, d)
        prior_covariance = _read_covariance(self.covariance, "covariance", d)
        known = _read_covariance(self.data_covariance, "data_covariance", d)
        whitening = whitening_of(prior_covariance + known / size)
        pull = (known / size) @ whitening.T @ whitening  # the prior's share of the mean
        if predictive:
            posterior_covariance = pull @ prior_covariance
            known = known + (posterior_covariance + posterior_covariance.T) / 2
        return Estimate(mean + pull @ (prior_mean - mean), known)


@public
@dataclass(frozen=True)
class NormalInverseWishart:
    """The conjugate prior on both the mean and the covariance, for `Gaussian(prior=...)`.

    The covariance Σ is inverse Wishart with `dof` and `scale`. Given Σ, the mean is Gaussian about
    `mean`, with covariance Σ / `kappa`.

    Parameters
    ----------
    mean : float or array of shape (d,)
        The best prior_mean of the data's mean.
    kappa : float
        How many rows that mean is worth; positive.
    dof : float
        The degrees of freedom, above d - 1.
    scale : float or array
        The matrix Ψ, its diagonal, or one number for all of its diagonal. The prior mean of Σ is
        Ψ / (dof - d - 1).
    """

    mean: Data
    kappa: float
    dof: float
    scale: Data

    def _estimate(
        self, size: float, mean: Floats, covariance: Floats, predictive: bool
    ) -> Estimate:
        d = len(mean)
        offset = _read_mean(self.mean, d) - mean
        kappa = parameters.positive(self.kappa, "The prior's kappa")
        dof = parameters.number(self.dof, "The prior's dof")
        if not d - 1 < dof < math.inf:
            raise ValueError(f"The prior's dof must be finite and above d - 1 = {d - 1}: {dof}.")
        pull = kappa / (kappa + size)
        scale = _read_covariance(self.scale, "scale", d)
        scale += size * (covariance + pull * np.outer(offset, offset))
        mean, kappa, dof = mean + pull * offset, kappa + size, dof + size
        if predictive:
            return Estimate(mean, scale * ((1 + 1 / kappa) / (dof - d + 1)), dof - d + 1)
        return Estimate(mean, scale / (dof + d + 2))


def weak_estimate(size: float, mean: Floats, covariance: Floats, predictive: bool) -> Estimate:
    """Under a prior worth d rows that have the data's variances and no correlation.

    The point estimate is the posterior mode of the precision matrix. The joint mode would shrink
    every variance, and most where rows are few.
    """
    d = len(mean)
    scale = d * np.diag(covariance.diagonal())
    if predictive:
        prior = NormalInverseWishart(mean, 0.01, 2 * d + 1, scale)
        return prior._estimate(size, mean, covariance, predictive)
    return Estimate(mean, (size * covariance + scale) / (size + d))


def _read_finite(value: Data, name: str, shapes: tuple[tuple[int, ...], ...]) -> Floats:
    array, _ = as_floats(value, f"The prior's {name}")
    if array.shape not in shapes:
        raise ValueError(
            f"The prior's {name} has shape {array.shape}, but X has {shapes[1][0]} column(s); "
            f"give a number, or shape {' or '.join(map(str, shapes[1:]))}."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"The prior's {name} contains NaN or infinity; give finite numbers.")
    return array


def _read_mean(value: Data, d: int) -> Floats:
    return np.full(d, _read_finite(value, "mean", ((), (d,))))


def _read_covariance(value: Data, name: str, d: int) -> Floats:
    """A new symmetric, positive definite `(d, d)` matrix."""
    matrix = _read_finite(value, name, ((), (d,), (d, d)))
    if matrix.ndim < 2:
        matrix = np.diag(np.full(d, matrix))
    scales = np.sqrt(np.abs(matrix.diagonal()))
    is_uneven = np.abs(matrix - matrix.T) > _ASYMMETRY * np.outer(scales, scales)
    if is_uneven.any():
        row, column = np.argwhere(is_uneven)[0]
        raise ValueError(
            f"The prior's {name} is not symmetric: [{row}, {column}] is {matrix[row, column]} but "
            f"[{column}, {row}] is {matrix[column, row]}. Give a covariance matrix."
        )
    matrix = np.ascontiguousarray(matrix / 2 + matrix.T / 2)
    if moments.whitening(matrix, LEAST_SHARE) is None:
        raise ValueError(
            f"The prior's {name} is not positive definite. Give positive variances, and "
            "correlations under which no column is determined by the others."
        )
    return matrix
