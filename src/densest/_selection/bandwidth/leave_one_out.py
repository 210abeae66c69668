"""The leave-one-out criteria, as functions of the kernel's covariance. Smaller is better."""

import math
from dataclasses import replace

import numpy as np

from densest._engine.kernels import GAUSSIAN
from densest._engine.numbers import box_of
from densest._engine.sums.bandwidth import Bandwidth
from densest._engine.sums.boundary.boundary import Boundary
from densest._engine.sums.boundary.nearest_images import approximate_log_sums
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.unbounded import unbounded_sum
from densest._stats.covariance import whitening_of
from densest._stats.duplicates import DistinctRows
from densest._types import Floats, Ints


class LeaveOneOut:
    """Criteria that average over some `rows` of `data`, with the given `weights`.

    The density at each of those is a sum over all rows of the data, less one sample of that row.
    """

    def __init__(
        self, data: DistinctRows, rows: Ints, weights: Floats, boundary: Boundary, rtol: float
    ) -> None:
        self.data, self._rows, self._weights = data, rows, weights / weights.sum()
        self._boundary, self._rtol, self._queries = boundary, rtol, data.points[rows]
        # Sums without weights are quicker, so equal ones are taken out as a factor.
        has_equal_weights = data.weights.min() == data.weights.max()
        self._log_unit = math.log(data.weights[0]) if has_equal_weights else 0.0
        self._mixture = KernelMixture(
            data.points,
            box_of(data.points),
            Bandwidth(np.eye(data.points.shape[1])),
            weights=None if has_equal_weights else data.weights,
        )
        # The engine leaves out a whole row, so the weight of its other samples is added back.
        duplicates = data.weights[rows] - data.squares[rows] / data.weights[rows]
        duplicates[data.counts[rows] == 1] = 0
        with np.errstate(divide="ignore"):
            self._log_duplicates = np.log(np.maximum(duplicates, 0)) if duplicates.any() else None

    def log_loss(self, covariance: Floats, log_least: Floats | None = None) -> float:
        """Minus the mean log-density at the rows, each left out, up to a constant.

        exp(`log_least`) is added to each row's sum of weighted kernels.
        """
        bandwidth = Bandwidth(whitening_of(covariance))
        logs = self._log_sums(bandwidth) + bandwidth.log_determinant
        return -self._mean(logs if log_least is None else np.logaddexp(logs, log_least))

    def least_squares(self, covariance: Floats, log_unit: float) -> float:
        """∫ f̂² - 2 mean f̂₋ᵢ(xᵢ), times e^log_unit, which keeps it in range at any d."""
        bandwidth, d = Bandwidth(whitening_of(covariance)), len(covariance)
        # The cap avoids an overflow, and binds only far from any minimum.
        log_scale = min(bandwidth.log_determinant + log_unit, 600 - GAUSSIAN.log_peak(d))
        total, size = float(self.data.weights.sum()), self.data.size
        # Two kernels convolve to one of twice the variance.
        convolved = self._mean(np.exp(self._log_sums(bandwidth.scaled(math.sqrt(2))) + log_scale))
        diagonal = math.exp(GAUSSIAN.log_peak(d) + log_scale) / size
        left_out = self._mean(np.exp(self._log_sums(bandwidth) + log_scale))
        others = total * max(1 - 1 / size, 1e-12)
        return 2 ** (-d / 2) * (convolved / total + diagonal) - 2 * left_out / others

    def _log_sums(self, bandwidth: Bandwidth) -> Floats:
        mixture = replace(self._mixture, bandwidth=bandwidth)
        total = unbounded_sum(mixture, self._rtol)

        def log_sum(points: Floats, log_floor: Floats | None) -> Floats:
            floor = None if log_floor is None else log_floor - self._log_unit
            logs = total.evaluate(points, leave_out=self._rows, log_floor=floor) + self._log_unit
            if self._log_duplicates is None:
                return logs
            log_kernel: Floats | float = mixture.log_peak
            if points is not self._queries:
                offsets = bandwidth.whiten(points - self._queries)
                log_kernel = log_kernel - (offsets**2).sum(axis=1) / 2
            return np.logaddexp(logs, self._log_duplicates + log_kernel)

        return approximate_log_sums(log_sum, self._queries, self._boundary)

    def _mean(self, values: Floats) -> float:
        return float(np.einsum("i,i", values, self._weights))
