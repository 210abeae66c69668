"""The shapes that are tried for a kernel which all the classes of a Bayes classifier share."""

import numpy as np

from densest._engine.matrices import gram, interruptibly, product
from densest._stats.covariance import whitening_of
from densest._stats.moments import weighted_moments
from densest._stats.rounding import LAST_BITS
from densest._stats.samples import Samples
from densest._stats.spread import check_variances
from densest._stats.weights import effective_size, weight_by_group
from densest._types import Floats, Ints

# The fraction of a column's whole variance that is added to its variance within classes, so that a
# column which is constant in every class still has a width.
ADDED_VARIANCE = 0.01
# How far a kernel's variance is stretched along a direction in which the classes' means agree.
DIRECTION_STRETCH = 11
N_FOLDS = 4


class PooledShapes:
    """Positive definite `(d, d)` matrices of about the size of the covariance within a class.

    All follow the columns' units.
    """

    def __init__(self, samples: Samples, codes: Ints) -> None:
        self._points, self._stds = _standardized(samples)
        self._codes = codes
        self._weights = np.ones(samples.n) if samples.weights is None else samples.weights
        # A late digit of each row's length: as good as random, whatever the order or the units.
        lengths = np.sqrt(np.einsum("ij,ij->i", self._points, self._points))
        self.folds = (lengths * (100 * np.pi) % N_FOLDS).astype(np.int64)
        self._fitted: dict[int, list[Floats]] = {}

    def candidates(self, without_fold: int = -1) -> list[Floats]:
        """The shapes, as fitted to all rows or to those outside a fold."""
        if without_fold not in self._fitted:
            self._fitted[without_fold] = self._fit(without_fold)
        return self._fitted[without_fold]

    def _fit(self, without_fold: int) -> list[Floats]:
        is_used = self.folds != without_fold
        if 2 * np.count_nonzero(is_used) < len(is_used):  # few rows differ, so none is overfitted
            is_used[:] = True
        points, weights = self._points[is_used], self._weights[is_used]
        codes = np.unique(self._codes[is_used], return_inverse=True)[1]
        size, d = effective_size(weights / weights.max(), len(points)), points.shape[1]
        class_weights = weight_by_group(codes, weights)
        means = np.column_stack([weight_by_group(codes, column * weights) for column in points.T])
        means /= class_weights[:, None]
        within = weighted_moments(points - means[codes], weights).covariance
        between = weighted_moments(means, class_weights).covariance

        # Wider along the columns that say little about the class. 1 / size is what noise explains.
        variances = within.diagonal() + ADDED_VARIANCE
        stretch = variances / (between.diagonal() + 1 / size)
        shapes = [np.diag(stretch * (variances.min() / stretch.min()))]
        if d > 1:
            # The same along Fisher's discriminant directions, which follow correlations too.
            regular = within + (ADDED_VARIANCE + d / (2 * size)) * np.identity(d)
            whitening = whitening_of(regular)
            whitened_between = product(product(whitening, between), whitening.T)
            ratios, rotation = interruptibly(np.linalg.eigh, whitened_between)
            directions = product(whitening.T, rotation)
            relevance = np.maximum(ratios, 0) / (max(ratios[-1], 0) + 1 / size)
            axes = product(regular, directions) / np.sqrt(relevance + 1 / (DIRECTION_STRETCH - 1))
            shapes.append(gram(axes))
        return [shape * np.outer(self._stds, self._stds) for shape in shapes]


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
    # A column may vary only in rows that a subsample lacks.
    variances[samples.constant_columns()] = 1
    check_variances(variances, samples.columns, "The spread of", margin=1e18)
    stds = np.sqrt(variances)
    points /= stds
    return points, stds
