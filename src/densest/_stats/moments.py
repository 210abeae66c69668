"""The weighted mean and covariance, of one table or of several together."""

from typing import NamedTuple

import numpy as np

from densest._compiled import moments
from densest._engine.threads import threads_for
from densest._types import Floats


class Moments(NamedTuple):
    mean: Floats
    covariance: Floats  # divided by the total weight


class PartMoments(NamedTuple):
    """The moments of one part of a table, about an origin, so that an offset costs no digits."""

    origin: Floats
    mean: Floats
    covariance: Floats


def weighted_moments(points: Floats, weights: Floats | None) -> Moments:
    n, d = points.shape
    return Moments(*moments.moments(points, weights, threads_for(n * d * (1 + d / 8))))


def part_moments(points: Floats, weights: Floats | None) -> PartMoments:
    origin = weighted_moments(points, weights).mean
    with np.errstate(over="ignore"):
        return PartMoments(origin, *weighted_moments(points - origin, weights))


def merge_moments(parts: list[PartMoments], fractions: Floats) -> Moments:
    """The moments of the whole, whose parts have these fractions of its weight."""
    origins, means, covariances = map(np.array, zip(*parts, strict=True))
    origin = origins[fractions.argmax()]
    with np.errstate(over="ignore", invalid="ignore"):  # callers refuse such a spread
        means += origins - origin
        mean = np.einsum("s,si->i", fractions, means)
        covariances += np.einsum("si,sj->sij", means - mean, means - mean)
        return Moments(origin + mean, np.einsum("s,sij->ij", fractions, covariances))
