"""How a model's density is distributed over new data: what `levels` and `coverage` read."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from densest._stats.quantiles import beta_quantiles
from densest._types import Floats


class DensityRanks(Protocol):
    def log_levels(self, coverage: Floats) -> Floats:
        """The highest log-density at or above which each share, in (0, 1), of new data lies."""

    def coverage(self, log_densities: Floats) -> Floats:
        """The share of new data whose log-density is above each of these."""


class SampleRanks:
    """From the log-densities of points that stand for new data."""

    def __init__(self, log_densities: Floats, weights: Floats | None = None) -> None:
        if weights is None:
            self._depths = np.sort(-log_densities)
            covered = np.arange(len(log_densities) + 1.0)
        else:
            order = np.argsort(-log_densities)
            self._depths, covered = -log_densities[order], np.append(0, np.cumsum(weights[order]))
        self._shares = covered / covered[-1]  # of the points before each, and last 1

    def log_levels(self, coverage: Floats) -> Floats:
        return -self._depths[np.searchsorted(self._shares[1:], coverage * (1 - 1e-15))]

    def coverage(self, log_densities: Floats) -> Floats:
        return self._shares[np.searchsorted(self._depths, -log_densities)]


@dataclass(frozen=True)
class GaussianRanks:
    """Half the squared Mahalanobis distance has a gamma distribution."""

    log_peak: float
    d: int

    def log_levels(self, coverage: Floats) -> Floats:
        from scipy.special import gammaincinv

        return np.asarray(self.log_peak - gammaincinv(self.d / 2, coverage), np.float64)

    def coverage(self, log_densities: Floats) -> Floats:
        from scipy.special import gammainc

        half_squares: Floats = np.maximum(self.log_peak - log_densities, 0)
        return np.asarray(gammainc(self.d / 2, half_squares), np.float64)


@dataclass(frozen=True)
class StudentRanks:
    """For the squared Mahalanobis distance q, q / (dof + q) has a beta distribution.

    That is `inner`, and `outer` is 1 less it. The smaller of the two is the accurate one.
    """

    log_peak: float
    d: int
    dof: float

    def log_levels(self, coverage: Floats) -> Floats:
        inner = beta_quantiles(self.d / 2, self.dof / 2, coverage)
        outer = beta_quantiles(self.dof / 2, self.d / 2, 1 - coverage)
        log_outer = np.where(inner < 0.5, np.log1p(-np.minimum(inner, 0.5)), np.log(outer))
        return self.log_peak + log_outer * (self.dof + self.d) / 2

    def coverage(self, log_densities: Floats) -> Floats:
        from scipy.special import betainc, betaincc

        log_outer = np.minimum(log_densities - self.log_peak, 0) * 2 / (self.dof + self.d)
        inner = -np.expm1(log_outer)
        beyond = betaincc(self.dof / 2, self.d / 2, np.exp(log_outer))
        return np.where(inner < 0.5, betainc(self.d / 2, self.dof / 2, inner), beyond)
