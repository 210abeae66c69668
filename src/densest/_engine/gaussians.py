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
        self._parameters = np.empty((self._k, 1 + self._d + matrices.shape[1]))
        np.concatenate([log_peaks[:, None], means, matrices], axis=1, out=self._parameters)
        self._ns_per_row = (
            self._k * costs.COMPONENT_NS + self._parameters.size * costs.MULTIPLICATION_NS + self._d
        )

    def log_density(self, queries: Floats) -> Floats:
        return gaussians.evaluate(self._parameters, queries, self._threads(queries))

    def responsibilities(self, queries: Floats) -> Floats:
        """`(m, k)`: each component's fraction of the sum."""
        result = np.empty((len(queries), self._k))
        threads = self._threads(queries)
        far = (
            gaussians.evaluate(self._parameters, queries, threads, responsibilities=result)
            == -math.inf
        )
        if far.any():
            result[far] = self.responsibilities(self.shrink_offsets(queries[far])[0])
        return result

    def labels(self, queries: Floats) -> Ints:
        """The component with the largest term."""
        labels = np.empty(len(queries), np.int64)
        threads = self._threads(queries)
        far = gaussians.evaluate(self._parameters, queries, threads, labels=labels) == -math.inf
        if far.any():
            labels[far] = self.labels(self.shrink_offsets(queries[far])[0])
        return labels

    def gradient(self, queries: Floats) -> tuple[Floats, Floats]:
        """The logarithm of the sum `(m,)`, and its gradient `(m, d)`."""
        gradient = np.empty(queries.shape)
        threads = self._threads(queries)
        log_density = gaussians.evaluate(self._parameters, queries, threads, gradient=gradient)
        far = log_density == -math.inf
        if far.any():  # so far out, the gradient is linear in the offset
            nearer, powers = self.shrink_offsets(queries[far])
            with np.errstate(over="ignore"):
                gradient[far] = np.ldexp(self.gradient(nearer)[1], powers[:, None])
        return log_density, gradient

    def shrink_offsets(self, queries: Floats) -> tuple[Floats, Ints]:
        """Queries whose squared distance overflows, moved 2**powers times nearer; and `powers`."""
        centre, matrix = self._parameters[0, 1 : 1 + self._d], self._parameters[0, 1 + self._d :]
        inverse_scales = np.abs(matrix).reshape(-1, self._d).max(axis=0)
        halves = queries / 2 - centre / 2
        sizes = np.where(halves == 0, -2000, np.frexp(halves)[1] + np.frexp(inverse_scales)[1])
        powers = sizes.max(axis=1).astype(np.int64) - math.frexp(FAR)[1]
        return centre + np.ldexp(halves, 1 - powers[:, None]), powers

    def _threads(self, queries: Floats) -> int:
        return threads_for(len(queries) * self._ns_per_row)
