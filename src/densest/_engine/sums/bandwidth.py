"""The bandwidth matrix of a kernel, in the forms that the sums need."""

import math

import numpy as np

from densest._compiled import moments
from densest._engine.caching import cached
from densest._engine.numbers import EPSILON
from densest._types import Floats, Ints


class Bandwidth:
    """A kernel's covariance H, given by its whitening: the lower-triangular A with A H Aᵀ = I."""

    def __init__(self, whitening: Floats) -> None:
        self.whitening = whitening

    @classmethod
    def from_covariance(cls, covariance: Floats) -> "Bandwidth":
        """`covariance` is positive definite."""
        bandwidth = cls(_accurate_whitening(covariance))
        vars(bandwidth)["covariance"] = covariance  # exact, where A's inverse would be rounded
        return bandwidth

    @cached
    def covariance(self) -> Floats:
        root = np.linalg.inv(self.whitening)
        return root @ root.T

    @cached
    def stds(self) -> Floats:
        """The kernel's standard deviation in each column."""
        return np.sqrt(self.covariance.diagonal())

    @cached
    def root(self) -> Floats:
        """The lower-triangular L with L Lᵀ = H."""
        return np.asarray(np.linalg.cholesky(self.covariance), np.float64)

    @property
    def log_determinant(self) -> float:
        """log det A."""
        return sum(map(math.log, self.whitening.diagonal().tolist()))

    @property
    def rounding_gain(self) -> float:
        """How far the rounding of A x can exceed that of its result; 1 for a diagonal H."""
        return moments.amplification(self.whitening)

    def widest_grid(self, tolerance: float) -> float:
        """In bandwidths. On a wider grid, the rounding of coordinates would use up `tolerance`."""
        d = len(self.whitening)
        return tolerance / (100 * d * (d + 3) * EPSILON * self.rounding_gain)

    def is_correlated(self, columns: Ints) -> bool:
        """Whether any of these columns is correlated with any other column."""
        return bool(np.count_nonzero(self.covariance[columns]) > len(columns))

    def marginal(self, columns: Ints) -> "Bandwidth":
        return Bandwidth.from_covariance(self.covariance.take(columns, 0).take(columns, 1))

    def scaled(self, factor: float) -> "Bandwidth":
        """The bandwidth whose standard deviations are `factor` times these."""
        return Bandwidth(self.whitening / factor)


def _accurate_whitening(covariance: Floats) -> Floats:
    """Factorising loses the condition number times a rounding.

    So a nearly singular covariance gets one step of iterative refinement in long double.
    """
    whitening = moments.whitening(covariance, 0.0)
    assert whitening is not None
    # A diagonal entry grows with how well the columns before it predict its column.
    entries = zip(whitening.diagonal().tolist(), covariance.diagonal().tolist(), strict=True)
    if all(entry * math.sqrt(variance) < 10 for entry, variance in entries):
        return whitening
    wide = whitening.astype(np.longdouble)
    correction = moments.whitening((wide @ covariance @ wide.T).astype(np.float64), 0.0)
    return whitening if correction is None else (correction @ wide).astype(np.float64)
