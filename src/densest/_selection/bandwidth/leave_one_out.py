"""The leave-one-out criteria, as functions of the kernel's covariance. Smaller is better."""

import math
from dataclasses import dataclass

import numpy as np

from densest._engine.kernels import KERNELS
from densest._engine.sums.planner import KernelSum
from densest._selection.bandwidth.checks import whitening_of
from densest._stats.duplicates import DistinctRows
from densest._types import Floats, Ints

_GAUSSIAN = KERNELS["gaussian"]


@dataclass
class LeaveOneOut:
    """Averages over the `rows` of `data`, in the given `shares`; each sum runs over all rows."""

    data: DistinctRows
    rows: Ints
    shares: Floats
    bounds: Floats | None
    rtol: float
    n_threads: int | None

    def __post_init__(self) -> None:
        data, rows = self.data, self.rows
        self.shares = self.shares / self.shares.sum()
        self._queries = data.points[rows]
        self._weights = None if data.weights.min() == data.weights.max() else data.weights
        self._log_unit = math.log(data.weights[0]) if self._weights is None else 0.0
        # A row that stands for several samples leaves out one of them, and keeps its duplicates.
        duplicates = data.weights[rows] - data.squares[rows] / data.weights[rows]
        duplicates[data.counts[rows] == 1] = 0
        with np.errstate(divide="ignore"):
            self._log_duplicates = np.log(np.maximum(duplicates, 0)) if duplicates.any() else None
        self._images = []
        for column, (low, high) in enumerate([] if self.bounds is None else self.bounds.T.tolist()):
            if math.isfinite(low) or math.isfinite(high):
                image, values = self._queries.copy(), self._queries[:, column]
                image[:, column] = 2 * np.where(values - low < high - values, low, high) - values
                self._images.append(image)

    def log_densities(self, covariance: Floats) -> Floats:
        """The log-density at each of the rows with that row left out, up to a constant."""
        whitening = whitening_of(covariance)
        return self._log_sums(whitening) + np.log(whitening.diagonal()).sum()

    def likelihood(self, covariance: Floats) -> float:
        """Minus their mean."""
        return -_mean(self.log_densities(covariance), self.shares)

    def cautious_loss(self, gains: Floats) -> float:
        """Minus the mean of gains in log-density, plus two standard errors.

        A gain that a few rows make is about as large as its error, so they cannot decide.
        """
        mean = _mean(gains, self.shares)
        return 2 * math.sqrt(_mean((gains - mean) ** 2, self.shares**2)) - mean

    def least_squares(self, covariance: Floats, log_unit: float) -> float:
        """∫ f̂² - 2 mean f̂₋ᵢ(xᵢ), times e^log_unit, which keeps it in range at any d."""
        whitening, d = whitening_of(covariance), len(covariance)
        log_scale = float(np.log(whitening.diagonal()).sum()) + log_unit
        log_scale = min(log_scale, 600 - _GAUSSIAN.log_peak(d))  # far from any minimum
        total, size = float(self.data.weights.sum()), self.data.size
        # Two kernels convolve to one of twice the variance.
        wide = _mean(np.exp(self._log_sums(whitening / math.sqrt(2)) + log_scale), self.shares)
        own = math.exp(_GAUSSIAN.log_peak(d) + log_scale) / size
        left_out = _mean(np.exp(self._log_sums(whitening) + log_scale), self.shares)
        others = total * max(1 - 1 / size, 1e-12)
        return 2 ** (-d / 2) * (wide / total + own) - 2 * left_out / others

    def _log_sums(self, whitening: Floats) -> Floats:
        sums = KernelSum(self.data.points, whitening, _GAUSSIAN, self.rtol, weights=self._weights)
        rows, n_threads = self.rows, self.n_threads
        plain = sums.evaluate(self._queries, leave_out=rows, n_threads=n_threads) + self._log_unit
        if self._log_duplicates is not None:
            plain = np.logaddexp(plain, self._log_duplicates + _GAUSSIAN.log_peak(len(whitening)))
        # Each column's nearer wall adds its share, and corners are taken as the product of those.
        # A tilted kernel's image can outweigh the row itself; such a share is not multiplied.
        product = largest = plain
        for image in self._images:
            mirrored = sums.evaluate(
                image, leave_out=rows, log_floor=plain - self._log_unit, n_threads=n_threads
            )
            mirrored += self._log_unit
            if self._log_duplicates is not None:
                squares = (np.einsum("ij,kj->ik", image - self._queries, whitening) ** 2).sum(1)
                duplicates = self._log_duplicates + _GAUSSIAN.log_peak(len(whitening)) - squares / 2
                mirrored = np.logaddexp(mirrored, duplicates)
            product = product + np.logaddexp(0, np.minimum(mirrored - plain, 0))
            largest = np.maximum(largest, np.logaddexp(plain, mirrored))
        return np.maximum(product, largest)


def _mean(values: Floats, shares: Floats) -> float:
    return float(np.einsum("i,i", values, shares))
