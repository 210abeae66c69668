"""Subsamples of weighted rows."""

import numpy as np
from numpy.typing import NDArray

from densest._compiled import row_hashes
from densest._stats.samples import Samples
from densest._stats.weights import weight_by_group
from densest._types import Floats, Generator, Ints

# A random number for each row. Drawing by keys makes a subsample independent of the rows' order.
RowKeys = NDArray[np.uint64]
RESOLUTION = 2.0**-40  # standardized rows that agree to this are equal
# Rows with one key are drawn together. This fraction of them is too small to bias a criterion.
_SHARED_KEYS = 0.005
# Odd and unrelated, so that each gives an independent stream from the same keys.
_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xD1342543DE82EF95)


def poisson_sample(probabilities: Floats, uniforms: Floats) -> tuple[Ints, Floats]:
    """The rows whose uniform number is within their probability, and those probabilities up to 1.

    Dividing the rows' weights by these makes sums over them unbiased (Horvitz and Thompson, 1952).
    """
    rows = np.flatnonzero(uniforms <= probabilities)
    return rows, np.minimum(probabilities[rows], 1)


def sample_by_keys(
    importance: Floats, keys: RowKeys, count: float, stream: int
) -> tuple[Ints, Floats]:
    """A `poisson_sample` of about `count` rows, in proportion to their importance.

    Each row is drawn on its own, so rounding in the importances almost never changes the result.
    Streams 0 to 3 are independent.
    """
    n = len(importance)
    if n <= count:
        return np.arange(n), np.ones(n)
    probabilities = importance * (count / importance.sum())
    # Rows that are certain leave some of the count unused, which goes to the others.
    for _ in range(3):
        np.minimum(probabilities, 1, out=probabilities)
        if (expected := probabilities.sum()) > 0.9 * count:
            break
        probabilities *= count / expected
    return poisson_sample(probabilities, _uniforms(keys, stream))


def _uniforms(keys: RowKeys, stream: int) -> Floats:
    # Signed integers convert to floats much faster.
    integers = (keys * np.uint64(_MULTIPLIERS[stream]) >> np.uint64(1)).view(np.int64)
    return integers.astype(np.float64) * 2.0**-63


def row_keys(points: Floats, origins: Floats, units: Floats) -> RowKeys:
    """A key for each distinct row of a standardized table: the hash of its cell in a fine grid.

    The cells are as coarse as will tell the rows apart, so that a change of units seldom moves a
    row to another. Columns are oriented and ordered by their clipped means, so the keys are also
    unchanged by negating or permuting them.
    """
    n, d = points.shape
    means = np.rint(1e5 * row_hashes.clipped_means(points, origins, units))
    column_ranks = np.argsort(np.argsort(abs(means), kind="stable"))
    signed_units = np.where(means < 0, -units, units)
    # Irrational, so that rounded values do not lie on the cells' edges.
    cell = 2.0 ** np.floor(np.log2(n) / -d) / np.e**2
    while True:
        keys = row_hashes.row_hashes(points, origins, cell * signed_units, column_ranks)
        ordered = np.sort(keys)
        if (ordered[1:] == ordered[:-1]).sum() <= _SHARED_KEYS * n or cell < RESOLUTION:
            return keys
        cell /= 32


def keys_by_rank(n: int) -> RowKeys:
    """Keys for sorted rows, whose ranks already depend on their values alone."""
    ranks = np.arange(n, dtype=np.float64)[:, None]
    return row_hashes.row_hashes(ranks, np.zeros(1), np.ones(1), np.zeros(1, np.int64))


def systematic_sample(samples: Samples, classes: Ints, most: int) -> tuple[Ints, Floats]:
    """At most `most` rows, and the fraction of the total weight that each stands for.

    Rows are taken at even steps of weight, in order of their distance from their class's mean. So
    the choice does not depend on the order of rows or columns, on units, or on the classes' names.
    """
    weights = np.ones(samples.n) if samples.weights is None else samples.weights
    if samples.n <= most:
        return np.arange(samples.n), weights / weights.sum()
    class_weights = np.maximum(weight_by_group(classes, weights), 5e-324)  # a class may be absent
    distances = weights.copy()  # so that duplicates with different weights have an order
    for column, low, high in zip(samples.points.T, *samples.box, strict=True):
        if low < high:
            scaled = (column / 2 - low / 2) / (high / 2 - low / 2)
            scaled -= (weight_by_group(classes, scaled * weights) / class_weights).take(classes)
            distances += np.square(scaled, out=scaled)
    order = distances.argsort()
    cumulative = weights.take(order).cumsum()
    picks = cumulative.searchsorted((np.arange(most) + 0.5) / most * cumulative[-1])
    rows, counts = np.unique(order.take(picks), return_counts=True)
    return rows, counts / most


def draw_rows(size: int, weights: Floats | None, n: int, generator: Generator) -> Ints:
    """n draws, with replacement, from `size` rows."""
    if weights is None:
        return generator.integers(size, size=n)
    cumulative = np.cumsum(weights)
    # Searching in order and shuffling afterwards has far fewer cache misses.
    rows = np.searchsorted(cumulative[:-1], np.sort(generator.random(n)) * cumulative[-1], "right")
    generator.shuffle(rows)
    return rows
