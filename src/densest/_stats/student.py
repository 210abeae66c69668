"""Student's t in any dimension: the predictive density of a Gaussian of unknown covariance."""

import math

import numpy as np

from densest._engine.gaussians import GaussianSum
from densest._stats.components import EXTENT, Components
from densest._types import Floats, Ints


class Student:
    """Its location and shape matrix are the mean and covariance of one `component`."""

    def __init__(self, component: Components, dof: float) -> None:
        from scipy.special import betaln

        self._component, self._dof, self._d = component, dof, component.means.size
        gaussian_peak, whitenings = component.whitened()
        # Its "log-density" is minus half the squared distance.
        self._distance = GaussianSum(np.zeros(1), component.means, whitenings)
        half = self._d / 2
        log_gamma_ratio = math.lgamma(half) - betaln(dof / 2, half)
        self._log_peak = gaussian_peak[0] + log_gamma_ratio - half * math.log(dof / 2)

    def log_density(self, queries: Floats, n_threads: int | None) -> Floats:
        values = self._distance.log_density(queries, n_threads)
        far = values < -1e300
        values[far] = 0
        values *= -2 / self._dof
        np.log1p(values, out=values)
        if far.any():  # the tails are a power, so they outlast the squared distance
            nearer, powers = self._distance.pull_in(queries[far])
            ratios = self._distance.log_density(nearer, n_threads) * (-2 / self._dof)
            values[far] = np.log(ratios) + powers * math.log(4)
        values *= -(self._dof + self._d) / 2
        values += self._log_peak
        return values

    def gradient(self, queries: Floats, n_threads: int | None) -> Floats:
        values, gradient = self._distance.gradient(queries, n_threads)
        far = values < -1e300
        powers: Ints = np.empty(0, np.int64)
        if far.any():
            nearer, powers = self._distance.pull_in(queries[far])
            values[far], gradient[far] = self._distance.gradient(nearer, n_threads)
        gradient *= ((self._dof + self._d) / (self._dof - 2 * values))[:, None]
        gradient[far] = np.ldexp(gradient[far], -powers[:, None])
        return gradient

    def draw(self, n: int, generator: np.random.Generator) -> Floats:
        factor = np.linalg.cholesky(self._component.covariances[0])
        offsets = generator.standard_normal((n, self._d)) @ factor.T
        offsets *= np.sqrt(self._dof / generator.chisquare(self._dof, (n, 1)))
        return offsets + self._component.means

    def tail(self, x: Floats, upper: bool) -> Floats:
        from scipy.special import stdtr

        scale = self._component.deviations[0] * (-1 if upper else 1)
        with np.errstate(over="ignore"):
            return stdtr(self._dof, (x - self._component.means[0]) / scale)

    def extent(self) -> Floats:
        from scipy.special import stdtrit

        reach = max(EXTENT, stdtrit(self._dof, 0.9995)) * self._component.deviations
        return self._component.means + np.concatenate([-reach, reach])

    def levels(self, coverage: Floats) -> Floats:
        from scipy.special import betaincinv

        # For the squared distance q, q / (dof + q) has a beta distribution.
        inner = betaincinv(self._d / 2, self._dof / 2, coverage)
        outer = betaincinv(self._dof / 2, self._d / 2, 1 - coverage)
        log_outer = np.where(inner < 0.5, np.log1p(-np.minimum(inner, 0.5)), np.log(outer))
        with np.errstate(over="ignore"):
            return np.exp(self._log_peak + log_outer * (self._dof + self._d) / 2)
