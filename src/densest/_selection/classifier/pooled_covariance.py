"""The shapes that are tried for a kernel which all the classes of a Bayes classifier share."""

import numpy as np

from densest._stats.moments import weighted_moments
from densest._stats.rounding import LAST_BITS
from densest._stats.samples import Samples
from densest._stats.spread import check_variances
from densest._stats.weights import weight_by_group
from densest._types import Floats, Ints

# The fraction of a column's whole variance that is added to its variance within classes, so that a
# column which is constant in every class still has a width.
ADDED_VARIANCE = 0.01
# The most that a kernel's variance is stretched along a column, or along any direction, in which
# the classes' means agree.
COLUMN_STRETCH = 100
DIRECTION_STRETCH = 6


def candidate_covariances(samples: Samples, codes: Ints) -> list[Floats]:
    """Positive definite `(d, d)` matrices of about the size of the covariance within a class.

    All follow the columns' units. No column of `samples` is constant.
    """
    from scipy.linalg import eigh

    points, stds = _standardized(samples)
    size, d = samples.effective_size, points.shape[1]
    class_weights = weight_by_group(codes, samples.weights)
    weighted = points if samples.weights is None else points * samples.weights[:, None]
    means = np.column_stack([weight_by_group(codes, column) for column in weighted.T])
    means /= class_weights[:, None]
    within = weighted_moments(points - means[codes], samples.weights).covariance
    between = weighted_moments(means, class_weights).covariance

    variances = within.diagonal() + ADDED_VARIANCE
    shapes = [np.diag(variances)]
    if d > 1:
        # Wider along the columns that say little about the class. 1 / size is what noise explains.
        stretch = variances / (between.diagonal() + 1 / size)
        stretch = np.minimum(stretch / stretch.min(), COLUMN_STRETCH)
        shapes.append(np.diag(stretch * variances.min()))

        # The same along Fisher's discriminant directions, which follow correlations too.
        regular = within + (0.05 + d / (2 * size)) * np.identity(d)
        ratios, directions = eigh(between, regular)
        relevance = np.maximum(ratios, 0) / (max(ratios[-1], 0) + 1 / size)
        axes = regular @ directions / np.sqrt(relevance + 1 / (DIRECTION_STRETCH - 1))
        shapes.append(axes @ axes.T)
    return [shape * np.outer(stds, stds) for shape in shapes]


def _standardized(samples: Samples) -> tuple[Floats, Floats]:
    """The points with far outliers clipped, at mean 0 and variance 1, and their divisors."""
    points = samples.points
    n = len(points)
    rank = min(1 + n // 100, (n - 1) // 4)
    low, high = np.partition(points, (rank, n - 1 - rank), axis=0)[[rank, n - 1 - rank]]
    with np.errstate(over="ignore", invalid="ignore"):
        reach = np.where(high - low > LAST_BITS * np.abs(high), 3 * (high - low), np.inf)
        points = np.clip(points, low - reach, high + reach)
        points -= np.average(points, axis=0, weights=samples.weights)
        variances = np.average(np.square(points), axis=0, weights=samples.weights)
    check_variances(variances, samples.columns, "The spread of", margin=1e18)
    stds = np.sqrt(variances)
    points /= stds
    return points, stds
