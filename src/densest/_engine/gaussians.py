"""A weighted sum of Gaussians at query points."""

import math

import numpy as np

from densest._compiled import gaussians
from densest._engine import costs
from densest._engine.threads import threads_for
from densest._types import Floats, Ints

# In standard deviations: far enough out for limits to hold, near enough to be squared.
FAR = 1e100


class GaussianSum:
    """Σ exp(log_peak - |A (x - mean)|² / 2) over k components.

    `whitenings` holds each A: lower triangular `(k, d, d)`, or only the diagonals `(k, d)`.
    """

    def __init__(self, log_peaks: Floats, means: Floats, whitenings: Floats) -> None:
        self._k, self._d = means.shape
        matrices = whitenings.reshape(self._k, -1)
        self._factors = np.empty((self._k, 1 + self._d + matrices.shape[1]))
        np.concatenate([log_peaks[:, None], means, matrices], axis=1, out=self._factors)
        self._ns_per_row = (
            self._k * costs.COMPONENT_NS + self._factors.size * costs.PRODUCT_NS + self._d
        )

    def log_density(self, queries: Floats, n_threads: int | None = None) -> Floats:
        return gaussians.evaluate(self._factors, queries, self._threads(queries, n_threads))

    def shares(self, queries: Floats, n_threads: int | None = None) -> Floats:
        """`(m, k)`: each component's part of the sum."""
        shares = np.empty((len(queries), self._k))
        threads = self._threads(queries, n_threads)
        far = gaussians.evaluate(self._factors, queries, threads, shares=shares) == -math.inf
        if far.any():
            shares[far] = self.shares(self.pull_in(queries[far])[0], n_threads)
        return shares

    def labels(self, queries: Floats, n_threads: int | None = None) -> Ints:
        """The component with the largest part."""
        labels = np.empty(len(queries), np.int64)
        threads = self._threads(queries, n_threads)
        far = gaussians.evaluate(self._factors, queries, threads, labels=labels) == -math.inf
        if far.any():
            labels[far] = self.labels(self.pull_in(queries[far])[0], n_threads)
        return labels

    def gradient(self, queries: Floats, n_threads: int | None = None) -> tuple[Floats, Floats]:
        """The logarithm of the sum `(m,)`, and its gradient `(m, d)`."""
        gradient = np.empty(queries.shape)
        threads = self._threads(queries, n_threads)
        log_density = gaussians.evaluate(self._factors, queries, threads, gradient=gradient)
        far = log_density == -math.inf
        if far.any():  # out there the gradient is linear
            nearer, powers = self.pull_in(queries[far])
            with np.errstate(over="ignore"):
                gradient[far] = np.ldexp(self.gradient(nearer, n_threads)[1], powers[:, None])
        return log_density, gradient

    def pull_in(self, queries: Floats) -> tuple[Floats, Ints]:
        """Queries whose squared distance overflows, brought 2**powers times nearer."""
        centre, matrix = self._factors[0, 1 : 1 + self._d], self._factors[0, 1 + self._d :]
        inverse_scales = np.abs(matrix).reshape(-1, self._d).max(axis=0)
        halves = queries / 2 - centre / 2
        sizes = np.where(halves == 0, -2000, np.frexp(halves)[1] + np.frexp(inverse_scales)[1])
        powers = sizes.max(axis=1).astype(np.int64) - math.frexp(FAR)[1]
        return centre + np.ldexp(halves, 1 - powers[:, None]), powers

    def _threads(self, queries: Floats, n_threads: int | None) -> int:
        return threads_for(len(queries) * self._ns_per_row, n_threads)
