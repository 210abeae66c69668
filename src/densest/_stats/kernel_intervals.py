"""Pointwise confidence intervals for the mean of a Gaussian kernel sum.

At a query, the estimate is a mean of n terms that lie between 0 and the kernel's peak. Clopper and
Pearson's limits are the quantiles of a randomly weighted mean of the terms and one more: a 0 for
the lower limit, and the peak for the upper. For terms other than 0 and the peak, that mean is taken
to have the beta distribution of its mean and variance.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from densest._engine.caching import cached
from densest._engine.sums.boundary.boundary import Boundary
from densest._engine.sums.boundary.routes import bounded_sum
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.planner import KernelSum
from densest._stats.quantiles import beta_quantiles
from densest._types import Floats

_VARIANCE_RTOL = 1e-6
_GROUPS = 128  # a standard error from so many is good to about 6%


class KernelTerms:
    """The spread of the terms of a kernel sum, which are worth `size` independent ones."""

    def __init__(
        self, mixture: KernelMixture, boundary: Boundary, size: float, has_counts: bool
    ) -> None:
        self._mixture, self._boundary, self._size = mixture, boundary, size
        n, d = mixture.centres.shape
        # Each row's part in the variance: w for w observations, and w² for a relative weight.
        weights = np.ones(n) if mixture.weights is None else mixture.weights
        shares = np.maximum(weights if has_counts else weights**2, 1e-300)
        self._shares = shares / shares.sum()
        self._is_reweighted = mixture.weights is not None and not has_counts
        self._factors = np.ones(n) if mixture.factors is None else mixture.factors
        # The term that the samples may have missed is that of the heaviest, narrowest kernel.
        self._heaviest = weights.max() * weights.sum() / shares.sum() if self._is_reweighted else 1
        self._log_peak = mixture.log_peak + mixture.bandwidth.log_determinant
        self._log_peak += math.log(self._heaviest) - d * math.log(self._factors.min())

    def log_interval(self, points: Floats, log_density: Floats, level: float) -> Floats:
        """`(m, 2)`: the logarithms of the limits, given the estimate at points in the domain."""
        log_peak = self._log_peak + _log_overlap(points, self._boundary, self._mixture)
        log_unit = self._mixture.bandwidth.log_determinant - log_peak

        def in_peaks(total: _Sum) -> Floats:
            return np.exp(total.sum.evaluate(points) + total.log_scale + log_unit)

        mean = np.minimum(np.exp(log_density - log_peak), 1)
        has_images = len(self._boundary.columns) > 0
        variance = (self._group_variance if has_images else self._exact_variance)(in_peaks, mean)
        variance = np.clip(variance, 0, mean * (1 - mean))
        limits = [_quantile(mean, variance, self._size, end, (1 - level) / 2) for end in (0, 1)]
        with np.errstate(divide="ignore"):
            low, high = np.log(limits) + log_peak
        return np.column_stack([np.minimum(low, log_density), np.maximum(high, log_density)])

    def _exact_variance(self, in_peaks: Callable[["_Sum"], Floats], mean: Floats) -> Floats:
        reweighted = in_peaks(self._reweighted) if self._is_reweighted else mean
        return in_peaks(self._squares) - mean * (2 * reweighted - mean)

    def _group_variance(self, in_peaks: Callable[["_Sum"], Floats], mean: Floats) -> Floats:
        """The square of a sum of images is no kernel sum, so compare random groups of the rows."""
        total, squares = np.zeros(len(mean)), np.zeros(len(mean))
        for group in self._groups:
            deviation = in_peaks(group) - group.weight * mean
            total += deviation
            squares += deviation**2
        if len(self._shares) <= _GROUPS:  # each row is a group
            return squares
        return (squares - total**2 / _GROUPS) * (_GROUPS / (_GROUPS - 1))

    @cached
    def _reweighted(self) -> "_Sum":
        return _Sum.of(self._mixture, self._boundary, self._shares)

    @cached
    def _squares(self) -> "_Sum":
        """A Gaussian's square is one of half the covariance, times its own peak."""
        mixture, d = self._mixture, self._mixture.centres.shape[1]
        weights = self._shares * (self._factors.min() / self._factors) ** d / self._heaviest
        narrow = replace(mixture, bandwidth=mixture.bandwidth.scaled(math.sqrt(0.5)))
        return _Sum.of(narrow, self._boundary, np.maximum(weights, 1e-300))

    @cached
    def _groups(self) -> list["_Sum"]:
        n = len(self._shares)
        order = np.lexsort(self._mixture.centres.T)  # so that the order of the rows does not matter
        labels = (
            np.arange(n) if n <= _GROUPS else np.random.default_rng(0).integers(_GROUPS, size=n)
        )
        members = (order[labels == label] for label in np.unique(labels))
        return [
            _Sum.of(self._mixture.of_rows(rows), self._boundary, np.sqrt(self._shares[rows]))
            for rows in members
        ]


class _Sum(NamedTuple):
    """The kernels of a mixture, summed with other weights."""

    sum: KernelSum
    log_scale: float
    weight: float

    @classmethod
    def of(cls, mixture: KernelMixture, boundary: Boundary, weights: Floats) -> "_Sum":
        most = weights.max()
        mixture = replace(mixture, weights=None if weights.min() == most else weights / most)
        return cls(bounded_sum(mixture, boundary, _VARIANCE_RTOL), math.log(most), weights.sum())


def _quantile(mean: Floats, variance: Floats, n: float, extra: float, tail: float) -> Floats:
    """The lower limit for an `extra` term of 0, or the upper limit for one of 1."""
    centre = (n * mean + extra) / (n + 1)
    spread = n * (variance + (mean - extra) ** 2 / (n + 1)) / ((n + 1) * (n + 2))
    limits, varies = centre.copy(), spread > 0
    centre = centre[varies]
    total = centre * (1 - centre) / spread[varies] - 1
    limits[varies] = beta_quantiles(centre * total, (1 - centre) * total, tail, upper=extra == 1)
    return limits


def _log_overlap(points: Floats, boundary: Boundary, mixture: KernelMixture) -> Floats:
    """About how much images raise a kernel's peak: twofold on a bound, more in a narrow column."""
    logs = np.zeros(len(points))
    for column in boundary.columns:
        std, x = mixture.bandwidth.stds[column], points[:, column]
        overlap = np.ones(len(x))
        if not boundary.is_periodic[column]:
            with np.errstate(over="ignore"):
                for bound in (boundary.low[column], boundary.high[column]):
                    overlap += np.exp(-(((x - bound) / std) ** 2))
        logs += np.log(overlap + math.sqrt(2 * math.pi) * std / boundary.widths[column])
    return logs
