"""Conjugate priors for a Gaussian."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from densest._base.pickling import PickledByName
from densest._selection import gaussian
from densest._selection.gaussian import Estimate
from densest._stats.covariance import checked_covariance
from densest._stats.moments import Moments
from densest._stats.samples import Summary
from densest._types import Data, Floats
from densest._validation import parameters
from densest._validation.columns import Columns


@dataclass(frozen=True)
class NormalPrior(PickledByName):
    """A Gaussian prior on the mean of data whose covariance is known, for `Gaussian(prior=...)`.

    A covariance is a `(d, d)` matrix, one variance for each column, or one for all.

    Parameters
    ----------
    mean : float or array of shape (d,)
        The best guess of the data's mean.
    covariance : float or array
        The uncertainty of that guess.
    data_covariance : float or array
        The known covariance of the data about their mean.
    """

    mean: Data
    covariance: Data
    data_covariance: Data


@dataclass(frozen=True)
class NormalInverseWishart(PickledByName):
    """The conjugate prior on both the mean and the covariance, for `Gaussian(prior=...)`.

    The covariance Σ is inverse Wishart with `dof` and `scale`. Given Σ, the mean is Gaussian about
    `mean`, with covariance Σ / `kappa`.

    Parameters
    ----------
    mean : float or array of shape (d,)
        The best guess of the data's mean.
    kappa : float
        How many rows that guess is worth; positive.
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


def posterior(prior: Any, summary: Summary, form: str, predictive: bool) -> Estimate:
    """Check a user's `prior`, and give the MAP estimate or the posterior predictive density."""
    data, size, columns = summary.moments(), summary.effective_size, summary.columns
    d = columns.count
    if isinstance(prior, NormalPrior):
        of_mean = Moments(
            _read_mean(prior.mean, columns),
            _read_covariance(prior.covariance, "covariance", columns),
        )
        known = _read_covariance(prior.data_covariance, "data_covariance", columns)
        return gaussian.normal_posterior(data, size, of_mean, known, predictive)
    if isinstance(prior, NormalInverseWishart):
        mean = _read_mean(prior.mean, columns)
        kappa = parameters.positive(prior.kappa, "The prior's kappa")
        dof = parameters.number(prior.dof, "The prior's dof")
        if not d - 1 < dof < math.inf:
            raise ValueError(f"The prior's dof must be finite and above d - 1 = {d - 1}: {dof}.")
        checked = Estimate(mean, _read_covariance(prior.scale, "scale", columns), dof)
        return gaussian.inverse_wishart_posterior(data, size, checked, kappa, predictive)
    if not isinstance(prior, str):
        raise TypeError(
            f"prior must be None, 'weak', a NormalPrior or a NormalInverseWishart, not {prior!r}."
        )
    parameters.choice(prior, "prior", ("weak",))
    variances = data.covariance.diagonal()
    gaussian.check_gaussian_spread(summary, variances, form, gaussian.PRIOR_ALTERNATIVE)
    return gaussian.weak_posterior(data, size, predictive)


def _read_finite(value: Data, name: str, columns: Columns, most_axes: int) -> Floats:
    array = parameters.floats_by_column(value, f"The prior's {name}", columns)
    shapes = [(columns.count,) * n_axes for n_axes in range(most_axes + 1)]
    if array.shape not in shapes:
        raise ValueError(
            f"The prior's {name} has shape {array.shape}, but X has {columns.count} column(s); "
            f"give a number, or shape {' or '.join(map(str, shapes[1:]))}."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"The prior's {name} contains NaN or infinity; give finite numbers.")
    return array


def _read_mean(value: Data, columns: Columns) -> Floats:
    return np.full(columns.count, _read_finite(value, "mean", columns, 1))


def _read_covariance(value: Data, name: str, columns: Columns) -> Floats:
    matrix = _read_finite(value, name, columns, 2)
    matrix = matrix if matrix.ndim == 2 else np.diag(np.full(columns.count, matrix))
    return checked_covariance(matrix, f"The prior's {name}")
