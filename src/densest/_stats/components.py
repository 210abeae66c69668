"""The algebra of a weighted set of Gaussians."""

import math
from dataclasses import dataclass

import numpy as np

from densest._engine.gaussians import GaussianSum
from densest._engine.matrices import gram, interruptibly
from densest._stats.covariance import whitening_of
from densest._types import Floats, Ints


@dataclass(frozen=True, eq=False)
class Components:
    log_weights: Floats  # (k,); a conditional density's weights can underflow
    means: Floats  # (k, d)
    covariances: Floats  # (k, d, d)

    @classmethod
    def single(cls, mean: Floats, covariance: Floats) -> "Components":
        return cls(np.zeros(1), mean[None], covariance[None])

    @property
    def stds(self) -> Floats:
        return np.sqrt(self.covariances.diagonal(axis1=1, axis2=2))

    def roots(self) -> Floats:
        """For each covariance, the lower-triangular L with L Lᵀ equal to it."""
        return interruptibly(np.linalg.cholesky, self.covariances)

    def log_peaks_and_whitenings(self) -> tuple[Floats, Floats]:
        """The log of each weighted component's peak, and the whitenings for `GaussianSum`."""
        if np.count_nonzero(self.covariances) == self.means.size:
            whitenings = diagonals = 1 / self.stds
        else:
            whitenings = np.array([whitening_of(matrix) for matrix in self.covariances])
            diagonals = whitenings.diagonal(axis1=1, axis2=2)
        log_peaks = np.log(diagonals / math.sqrt(2 * math.pi)).sum(axis=1)
        return self.log_weights + log_peaks, whitenings

    def sum(self) -> GaussianSum:
        log_peaks, whitenings = self.log_peaks_and_whitenings()
        return GaussianSum(log_peaks, self.means, whitenings)

    def marginal(self, kept: Ints) -> "Components":
        covariances = self.covariances[:, kept[:, None], kept]
        return Components(self.log_weights.copy(), self.means[:, kept].copy(), covariances.copy())

    def conditional(self, kept: Ints, given: Ints, values: Floats) -> tuple["Components", Floats]:
        """The components given `values`, and each one's squared Mahalanobis distance from those."""
        count, marginal = len(given), self.marginal(given)
        roots = self.marginal(np.concatenate([given, kept])).roots()
        whitenings = np.array([whitening_of(matrix) for matrix in marginal.covariances])
        with np.errstate(over="ignore", invalid="ignore"):
            whitened = np.einsum("kij,kj->ki", whitenings, values - marginal.means)
            shifts = np.einsum("kij,kj->ki", roots[:, count:, :count], whitened)
            squares = np.square(whitened).sum(axis=1)
        if not np.isfinite(squares).all():
            raise ValueError(
                f"conditional was given {values.tolist()}, where the log-density is beyond "
                "float64. Give values nearer to the data."
            )
        log_weights = marginal.log_peaks_and_whitenings()[0] - squares / 2
        log_weights -= log_weights.max()
        log_weights -= np.log(np.exp(log_weights).sum())
        covariances = np.array([gram(root[count:, count:]) for root in roots])
        means = np.ascontiguousarray(self.means[:, kept] + shifts)
        return Components(log_weights, means, covariances), squares
