"""What a Gaussian and a mixture of Gaussians share: all that follows from their components."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from densest._base.distribution import SmoothDistribution
from densest._base.estimator import derived
from densest._compiled import moments
from densest._engine.gaussians import GaussianSum
from densest._engine.numbers import exp_in_place
from densest._types import Floats, Ints
from densest._validation.arrays import Samples

# Beyond this many standard deviations lies less than a millionth of the mass.
EXTENT = 5.0
_LEAST_VARIANCE = 1e-290


class Components(NamedTuple):
    log_weights: Floats  # (k,)
    means: Floats  # (k, d)
    covariances: Floats  # (k, d, d)

    @property
    def deviations(self) -> Floats:
        return np.sqrt(self.covariances.diagonal(axis1=1, axis2=2))

    def marginal(self, kept: Ints) -> "Components":
        covariances = self.covariances[:, kept[:, None], kept]
        return Components(self.log_weights.copy(), self.means[:, kept].copy(), covariances.copy())

    def conditional(self, kept: Ints, fixed: Ints, values: Floats) -> tuple["Components", Floats]:
        """The components given `values`, and each one's squared distance from those values."""
        count = len(fixed)
        factors = np.linalg.cholesky(self.marginal(np.concatenate([fixed, kept])).covariances)
        given = self.marginal(fixed)
        whitenings = np.array([whitening_of(matrix) for matrix in given.covariances])
        rest = factors[:, count:, count:]
        with np.errstate(over="ignore", invalid="ignore"):
            whitened = np.einsum("kij,kj->ki", whitenings, values - given.means)
            shifts = np.einsum("kij,kj->ki", factors[:, count:, :count], whitened)
            squares = np.square(whitened).sum(axis=1)
        if not np.isfinite(squares).all():
            raise ValueError(
                f"conditional was given {values.tolist()}, where the log-density is beyond "
                "float64. Give values nearer to the data."
            )
        log_weights = given.whitened()[0] - squares / 2
        log_weights -= log_weights.max()
        log_weights -= np.log(np.exp(log_weights).sum())
        covariances = np.einsum("kij,klj->kil", rest, rest)
        means = np.ascontiguousarray(self.means[:, kept] + shifts)
        return Components(log_weights, means, covariances), squares

    def whitened(self) -> tuple[Floats, Floats]:
        """The log of each weighted component's peak, and the whitenings for a `GaussianSum`."""
        if np.count_nonzero(self.covariances) == self.means.size:
            whitenings = diagonals = 1 / self.deviations
        else:
            whitenings = np.array([whitening_of(matrix) for matrix in self.covariances])
            diagonals = whitenings.diagonal(axis1=1, axis2=2)
        log_peaks = np.log(diagonals / math.sqrt(2 * math.pi)).sum(axis=1)
        return self.log_weights + log_peaks, whitenings


class GaussianFamily(SmoothDistribution):
    """A subclass writes `_components`, `_state_of` and `_modes`."""

    @property
    def _components(self) -> Components:
        raise NotImplementedError

    def _state_of(self, components: Components) -> dict[str, Any]:
        """The fitted state of a model like this one with other components."""
        raise NotImplementedError

    @derived
    def _sum(self) -> GaussianSum:
        components = self._components
        log_peaks, whitenings = components.whitened()
        return GaussianSum(log_peaks, components.means, whitenings)

    @derived
    def _factors(self) -> Floats:
        return np.asarray(np.linalg.cholesky(self._components.covariances), np.float64)

    def _log_density(self, queries: Floats) -> Floats:
        return self._sum.log_density(queries, self._threads)

    def _density(self, queries: Floats, log: bool) -> Floats:
        values = self._log_density(queries)
        if log:
            return values
        return exp_in_place(values)

    def _gradient(self, queries: Floats) -> Floats:
        return self._sum.gradient(queries, self._threads)[1]

    def _draw(self, n: int, generator: np.random.Generator) -> Floats:
        log_weights, means, _ = self._components
        draws = generator.standard_normal((n, self.n_features_in_))
        weights = np.exp(log_weights)
        counts = generator.multinomial(n, weights / weights.sum())
        blocks = np.split(draws, np.cumsum(counts)[:-1])
        for block, mean, factor in zip(blocks, means, self._factors, strict=True):
            np.add(block @ factor.T, mean, out=block)
        return draws if len(means) == 1 else draws.take(generator.permutation(n), axis=0)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        from scipy.special import ndtr

        components = self._components
        scales = components.deviations[:, 0] * (-1 if upper else 1)
        mass = np.zeros(len(x))
        with np.errstate(over="ignore"):
            for log_weight, mean, scale in zip(*components[:2], scales, strict=True):
                mass += math.exp(log_weight) * ndtr((x - mean) / scale)
        return mass

    def _extent(self) -> Floats:
        components = self._components
        # A light component counts only as far out as a heavy one is as high.
        squares = EXTENT**2 + 2 * (components.log_weights - components.log_weights.max())
        counted = squares > 0
        reach = np.sqrt(squares[counted, None]) * components.deviations[counted]
        means = components.means[counted]
        return np.array([(means - reach).min(axis=0), (means + reach).max(axis=0)])

    def _levels(self, coverage: Floats) -> Floats:
        from scipy.special import gammaincinv

        means = self._components.means
        if len(means) > 1:
            return super()._levels(coverage)
        with np.errstate(over="ignore"):  # half the squared distance has a gamma distribution
            return np.exp(self._log_density(means) - gammaincinv(means.size / 2, coverage))

    def _marginal(self, kept: Ints) -> Self:
        return self._fitted_on(kept, self._state_of(self._components.marginal(kept)))

    def _conditional(self, kept: Ints, fixed: Ints, values: Floats) -> Self:
        components, _ = self._components.conditional(kept, fixed, values)
        return self._fitted_on(kept, self._state_of(components))

    def _fitted_on(self, kept: Ints, state: dict[str, Any]) -> Self:
        model = type(self)(**self.get_params(deep=False))
        return model._set_fitted(len(kept), self._names_of(kept), state)


def whitening_of(covariance: Floats) -> Floats:
    """The lower-triangular A with A C Aᵀ = I, for a C that should be positive definite."""
    whitening = moments.whitening(np.ascontiguousarray(covariance), 0.0)
    if whitening is None:
        raise ValueError(
            "A covariance is singular to the precision of float64. Drop the collinear columns, "
            "or the rows that lie extremely far out."
        )
    return whitening


def check_spread(samples: Samples, variances: Floats, form: str, remedy: str) -> None:
    """Refuse samples from which a covariance of this form can take no scale."""
    if len(samples.points) == 1:
        raise ValueError(f"X has 1 sample of positive weight, so no spread. Add rows{remedy}.")
    is_constant = samples.constant_columns()
    if form == "spherical" and not is_constant.all():
        variances = np.full_like(variances, variances.max())
    elif is_constant.any():
        raise ValueError(
            f"{samples.column(int(is_constant.argmax()))} of X is constant, so a Gaussian has no "
            f"spread there. Drop the column{remedy}."
        )
    for index, variance in enumerate(variances.tolist()):
        if not _LEAST_VARIANCE < variance < 1 / _LEAST_VARIANCE:
            raise ValueError(
                f"The variance of {samples.column(index)} of X is too "
                f"{'small' if variance < 1 else 'large'} for float64. Rescale the column, or drop "
                "its extreme values or weights."
            )
