"""Shapes for the kernel, which cross-validation then scales. All in standardized coordinates."""

import math

import numpy as np

from densest._engine.matrices import interruptibly, product
from densest._engine.neighbours.search import NeighbourSearch
from densest._selection.bandwidth.columns import FEWEST_DRAWN
from densest._stats.covariance import has_full_rank, whiten, whitening_of
from densest._stats.duplicates import DistinctRows
from densest._stats.moments import weighted_moments
from densest._types import Floats

_LOCAL_ROUNDS = 4
_MOST_STEPS = 2**14  # from rows to their neighbours, in one round


class BandwidthMatrix:
    """A covariance up to scale, raised in each direction where it is below the least bandwidths."""

    def __init__(self, covariance: Floats, least_bandwidths: Floats) -> None:
        # Along these axes the covariance is the identity, and diag(least_bandwidths²) is diagonal.
        rotation, least, _ = interruptibly(
            np.linalg.svd, whitening_of(covariance) * least_bandwidths
        )
        self._least_on_axes, self._least = least**2, np.diag(least_bandwidths**2)
        self._axes = product(interruptibly(np.linalg.cholesky, covariance), rotation)
        # Below this scale H is diag(least_bandwidths²) in every direction, or is lost in rounding.
        self.least_log_scale = math.log(max(least[-1], 1e-10 * least[0], 1e-15))

    def at(self, log_scale: float) -> Floats:
        # Adding to the least matrix keeps the result above it, whatever the rounding of the axes.
        square = math.exp(2 * max(log_scale, self.least_log_scale))
        excess = np.maximum(square - self._least_on_axes, 0)
        return self._least + product(self._axes * excess, self._axes.T)


def local_covariance(
    data: DistinctRows, covariance: Floats, least_bandwidths: Floats
) -> Floats | None:
    """The covariance within clusters, refined from `covariance`; None if it is singular."""
    local = None
    for _ in range(_LOCAL_ROUNDS):
        covariance = _neighbour_covariance(data, covariance) + np.diag(least_bandwidths**2)
        if not has_full_rank(covariance):
            break
        local = covariance
    return local


def _neighbour_covariance(data: DistinctRows, covariance: Floats) -> Floats:
    """The second moment of the steps from rows to their nearest neighbours under `covariance`."""
    n, d = data.points.shape
    k = min(max(round(math.sqrt(n)), 2 * d), n - 1)
    whitened = whiten(data.points, covariance)
    rows, row_weights = data.draw(max(_MOST_STEPS / k, FEWEST_DRAWN), stream=1)
    distances, neighbours = NeighbourSearch(whitened, "euclidean").nearest(whitened[rows], k, rows)
    # Weights fall to nearly 0 at the last neighbour, so it does not matter how ties are broken.
    weights = 1.001 - (distances / np.maximum(distances[:, -1:], 1e-150)) ** 2
    weights *= data.weights[neighbours]
    weights *= (row_weights / weights.sum(axis=1))[:, None]
    steps = (data.points[neighbours] - data.points[rows, None]).reshape(-1, d)
    mean, local = weighted_moments(steps, weights.ravel())
    return local + np.outer(mean, mean)
