"""Student's t: the predictive density of a Gaussian whose covariance is unknown."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from densest._engine.caching import cached
from densest._engine.gaussians import GaussianSum
from densest._engine.matrices import product
from densest._engine.numbers import exp_in_place
from densest._fits.base import DensityFit
from densest._fits.gaussians import EXTENT_STDS
from densest._fits.generic import quantiles_by_inversion
from densest._stats.components import Components
from densest._stats.levels import StudentRanks
from densest._types import Floats, Generator, Ints


@dataclass(frozen=True, eq=False)
class StudentFit(DensityFit):
    components: Components  # one, whose mean and covariance are the location and the scale matrix
    dof: float

    def density(self, queries: Floats, log: bool) -> Floats:
        values = self._minus_half_squares.log_density(queries)
        is_far = values < -1e300
        values[is_far] = 0
        values *= -2 / self.dof
        np.log1p(values, out=values)
        if is_far.any():  # the tails are a power law, which is finite where the square overflows
            nearer, powers = self._minus_half_squares.shrink_offsets(queries[is_far])
            ratios = self._minus_half_squares.log_density(nearer) * (-2 / self.dof)
            values[is_far] = np.log(ratios) + powers * math.log(4)
        values *= -(self.dof + self.columns.count) / 2
        values += self._log_peak
        return values if log else exp_in_place(values)

    def gradient(self, queries: Floats) -> Floats:
        values, gradients = self._minus_half_squares.gradient(queries)
        is_far = values < -1e300
        powers: Ints = np.empty(0, np.int64)
        if is_far.any():
            nearer, powers = self._minus_half_squares.shrink_offsets(queries[is_far])
            values[is_far], gradients[is_far] = self._minus_half_squares.gradient(nearer)
        gradients *= ((self.dof + self.columns.count) / (self.dof - 2 * values))[:, None]
        gradients[is_far] = np.ldexp(gradients[is_far], -powers[:, None])
        return gradients

    def rank_densities(self) -> StudentRanks:
        return StudentRanks(self._log_peak, self.columns.count, self.dof)

    def extent(self) -> Floats:
        from scipy.special import stdtrit

        reach = max(EXTENT_STDS, stdtrit(self.dof, 0.9995)) * self.components.stds
        return self.components.means + np.concatenate([-reach, reach])

    def draw(self, n: int, generator: Generator) -> Floats:
        noise = generator.standard_normal((n, self.columns.count))
        offsets = product(noise, self.components.roots()[0].T, use_blas=True)
        offsets *= np.sqrt(self.dof / generator.chisquare(self.dof, (n, 1)))
        return offsets + self.components.means

    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def tail(self, x: Floats, upper: bool) -> Floats:
        from scipy.special import stdtr

        scale = self.components.stds[0] * (-1 if upper else 1)
        with np.errstate(over="ignore"):
            return stdtr(self.dof, (x - self.components.means[0]) / scale)

    def quantiles(self, probabilities: Floats) -> Floats:
        return quantiles_by_inversion(self, probabilities)

    def resolving_nodes(self) -> Floats:
        return (self.components.means + self.components.stds * [-1, 0, 1]).ravel()

    def modes(self, min_share: float) -> Floats:
        return self.components.means

    def marginal(self, kept: Ints) -> Self:
        components = self.components.marginal(kept)
        return replace(self, columns=self.columns.take(kept), components=components)

    def conditional(self, kept: Ints, given: Ints, values: Floats) -> Self:
        components, squares = self.components.conditional(kept, given, values)
        dof = self.dof + len(given)
        scales = components.covariances * ((self.dof + squares[0]) / dof)
        return type(self)(self.columns.take(kept), replace(components, covariances=scales), dof)

    @cached
    def _minus_half_squares(self) -> GaussianSum:
        """A Gaussian of peak 1, whose logarithm is minus half the squared Mahalanobis distance."""
        whitenings = self.components.log_peaks_and_whitenings()[1]
        return GaussianSum(np.zeros(1), self.components.means, whitenings)

    @cached
    def _log_peak(self) -> float:
        from scipy.special import betaln

        half = self.columns.count / 2
        log_gamma_ratio = math.lgamma(half) - betaln(self.dof / 2, half)
        gaussian_log_peak = self.components.log_peaks_and_whitenings()[0][0]
        return gaussian_log_peak + log_gamma_ratio - half * math.log(self.dof / 2)
