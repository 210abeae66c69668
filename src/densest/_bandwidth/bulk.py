"""The rows that may decide a bandwidth: all but outliers. In standardized coordinates."""

import math
from dataclasses import dataclass

import numpy as np

from densest._bandwidth.spread import has_full_rank, whiten
from densest._bandwidth.ties import Distinct
from densest._compiled import moments
from densest._types import Flags, Floats

# The bulk starts from the rows within this many robust scales of the centre in every column.
_CORE = 10.0
# It then takes in the rows within this many times the radius that holds 99% of it,
_TAIL_REACH = 3.5
# and at least those within √d plus this many of its standard deviations.
_LEAST_REACH = 7.0
# A tail that falls as x^-α has no variance where 1 / α is 1/2 or more. Cauchy's has α = 1.
_WILD_SLOPE = 0.53
# The centre of such data holds this share, and reaches at least this many robust scales. Both
# were set by the integrated squared error on Student's t with 0.5 to 1.5 degrees of freedom.
_CENTRE_SHARE = 0.5
_LEAST_CENTRE = 3.0


@dataclass
class Bulk:
    """The mean and covariance of the data less its outliers."""

    mean: Floats
    covariance: Floats
    steps: Floats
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


def find_bulk(data: Distinct, steps: Floats) -> Bulk:
    """Grow the bulk outwards from a core that holds over 80% of the weight.

    It follows a heavy tail, but not a scatter of outliers around a light one.
    """
    d, extents = len(steps), abs(data.points).max(axis=1)
    core = max(_CORE, 1.001 * float(_quantiles(extents, data.weights, np.array([0.8001]))[0]))
    inside = extents <= core
    for _ in range(10):
        bulk = _bulk_of(data, inside, steps, core)
        radii, count = bulk.radii(data.points), int(inside.sum())
        tail = np.sort(radii[inside])[(count - 1) * 99 // 100]
        reach = max(_TAIL_REACH * tail, math.sqrt(d) + _LEAST_REACH)
        # A covariance from few rows makes every other row look far.
        bulk.reach = reach * math.sqrt(count / max(count - 2 * d - 2, 1))
        inside |= radii <= bulk.reach
        if inside.sum() == count:
            break
    return bulk


def centre_of_wild_tails(data: Distinct, steps: Floats) -> Bulk | None:
    """The central rows, if the tails are clearly too heavy to have a variance; else None.

    The likelihood under a Gaussian kernel then has no mean: the farthest rows would decide it.
    """
    size, extents = data.size, abs(data.points).max(axis=1)
    # The tail is halved from an eighth of the weight until a row or two are left.
    halvings = np.arange(3, min(math.log2(size / 1.5), 9))
    if len(halvings) < 4:
        return None
    shares = np.append(_CENTRE_SHARE, 1 - 0.5**halvings)
    centre, *tail = np.maximum(_quantiles(extents, data.weights, shares), 1).tolist()
    # Each halving reaches 2^(1/α) as far under a power law. Distant clusters make only a few jumps.
    if np.median(np.diff(np.log2(tail))) < _WILD_SLOPE + 3 / math.sqrt(size):
        return None
    core = max(1.001 * centre, _LEAST_CENTRE)
    return _bulk_of(data, extents <= core, steps, core)


def _quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    """The least values with these shares of the weight, and two rows, at or below them."""
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    places = np.maximum(np.searchsorted(cumulative, shares * cumulative[-1]), 1)
    return values[order.take(places, mode="clip")]


def _bulk_of(data: Distinct, inside: Flags, steps: Floats, core: float) -> Bulk:
    mean, covariance = moments.moments(data.points[inside], data.weights[inside], 1)
    # A column may vary only in rows that are outliers, or that were not drawn.
    flat = np.flatnonzero(covariance.diagonal() <= 1e-28 * (1 + mean**2))
    covariance[flat, flat] += 1 + 1e-28 * mean[flat] ** 2
    return Bulk(mean, covariance, steps, core)
