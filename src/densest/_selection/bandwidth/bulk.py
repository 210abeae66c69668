"""The rows that may decide a bandwidth: all but outliers. In standardized coordinates."""

import math
from dataclasses import dataclass

import numpy as np

from densest._stats.covariance import has_full_rank, whiten
from densest._stats.duplicates import DistinctRows
from densest._stats.moments import weighted_moments
from densest._types import Flags, Floats

# The bulk starts from the rows within this many robust scales of the centre in every column.
_CORE = 10.0
# It then takes in the rows within this many times the radius that holds 99% of it,
_TAIL_REACH = 3.5
# and at least those within √d plus this many of its standard deviations.
_LEAST_REACH = 7.0


@dataclass
class Bulk:
    """The mean and covariance of the data less its outliers."""

    mean: Floats
    covariance: Floats
    steps: Floats  # each column's rounding step
    core: float  # rows with no coordinate beyond this belong to it,
    reach: float = 0.0  # and so do those within this radius

    def radii(self, points: Floats) -> Floats:
        """Mahalanobis distances from the mean."""
        # A row one rounding step from the others is no outlier, however rare it is.
        widened = self.covariance + np.diag(self.steps**2 + 1e-9 * self.covariance.diagonal())
        whitened = whiten(points - self.mean, widened)
        return np.sqrt(np.einsum("ij,ij->i", whitened, whitened))

    def holds(self, points: Floats, radii: Floats) -> Flags:
        return (radii <= self.reach) | (abs(points).max(axis=1) <= self.core)

    def full_or_diagonal(self) -> Floats:
        if has_full_rank(self.covariance):
            return self.covariance
        return np.diag(self.covariance.diagonal())


def find_bulk(data: DistinctRows, steps: Floats) -> Bulk:
    """Grow the bulk outwards from a core that holds over 80% of the weight.

    It follows a heavy tail, but not a scatter of outliers around a light one.
    """
    d, extents = len(steps), abs(data.points).max(axis=1)
    order = np.argsort(extents)
    cumulative = np.cumsum(data.weights[order])
    # Both factors are just off a round number, so that rounding never decides a tie.
    last = max(int(np.searchsorted(cumulative, 0.8001 * cumulative[-1])), 1)
    core = max(_CORE, 1.001 * float(extents[order[min(last, len(order) - 1)]]))
    inside = extents <= core
    for _ in range(10):
        mean, covariance = weighted_moments(data.points[inside], data.weights[inside])
        # A column may vary only in rows that are outliers, or that were not drawn.
        flat = np.flatnonzero(covariance.diagonal() <= 1e-28 * (1 + mean**2))
        covariance[flat, flat] += 1 + 1e-28 * mean[flat] ** 2
        bulk = Bulk(mean, covariance, steps, core)
        radii, count = bulk.radii(data.points), int(inside.sum())
        tail = np.sort(radii[inside])[(count - 1) * 99 // 100]
        bulk.reach = max(_TAIL_REACH * tail, math.sqrt(d) + _LEAST_REACH)
        inside |= radii <= bulk.reach
        if inside.sum() == count:
            break
    return bulk
