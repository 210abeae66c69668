"""Shapes for the kernel, which cross-validation then scales. All in standardized coordinates."""

import math

import numpy as np

from densest._compiled import moments
from densest._engine.neighbours.search import NeighbourSearch
from densest._selection.bandwidth.checks import has_full_rank, whiten, whitening_of
from densest._stats.duplicates import DistinctRows
from densest._stats.subsample import poisson_sample
from densest._types import Floats

_LOCAL_ROUNDS = 4


class BandwidthMatrix:
    """A covariance up to scale, raised in each direction where it falls below the floors."""

    def __init__(self, covariance: Floats, floors: Floats) -> None:
        # Along these axes the shape is the identity and the floors are diagonal.
        rotation, least, _ = np.linalg.svd(whitening_of(covariance) * floors)
        self._least, self._floors = least**2, np.diag(floors**2)
        self._axes = np.linalg.cholesky(covariance) @ rotation
        # Below this the floors alone decide, or rounding in the axes or the distances would.
        self.least_log_scale = math.log(max(least[-1], 1e-10 * least[0], 1e-15))

    def at(self, log_scale: float) -> Floats:
        # Adding to the floors keeps the result above them, whatever rounding did to the axes.
        excess = np.maximum(math.exp(2 * max(log_scale, self.least_log_scale)) - self._least, 0)
        return self._floors + (self._axes * excess) @ self._axes.T


def local_covariance(
    data: DistinctRows, covariance: Floats, floors: Floats, n_threads: int | None
) -> Floats | None:
    """The shape within clusters, refined from `covariance`; None if they are flat."""
    # Clusters far apart in one column hide its scale from the neighbours, but not from its gaps.
    ordered = np.sort(data.points, axis=0)
    spans = ordered[1 + len(ordered) // 8 :] - ordered[: -1 - len(ordered) // 8]
    widths = np.sort(spans, axis=0)[len(spans) // 2]
    ratios = widths / np.sqrt(covariance.diagonal())
    if ratios.max() > 30 * ratios.min() > 1e-30:
        covariance = np.diag(widths**2)
    local = None
    for _ in range(_LOCAL_ROUNDS):
        covariance = _step_covariance(data, covariance, n_threads) + np.diag(floors**2)
        if not has_full_rank(covariance):
            break
        local = covariance
    return local


def _step_covariance(data: DistinctRows, covariance: Floats, n_threads: int | None) -> Floats:
    """The second moment of the steps from rows to their nearest neighbours under `covariance`."""
    n, d = data.points.shape
    k = min(max(round(math.sqrt(n)), 2 * d), n - 1)
    whitened = whiten(data.points, covariance)
    rows, probabilities = poisson_sample(data.weights, data.keys, max(2**16 / k, 128), draw=1)
    search = NeighbourSearch(whitened, "euclidean")
    distances, indices = search.nearest(whitened[rows], k, leave_out=rows, n_threads=n_threads)
    # Neighbours fade out towards the last, so that it does not matter how ties are broken.
    weights = 1.001 - (distances / np.maximum(distances[:, -1:], 1e-150)) ** 2
    weights *= data.weights[indices]
    weights *= (data.weights[rows] / probabilities / weights.sum(axis=1))[:, None]
    steps = (data.points[indices] - data.points[rows, None]).reshape(-1, d)
    mean, local = moments.moments(steps, weights.ravel(), 1)
    return local + np.outer(mean, mean)
