"""Random draws of rows that depend on the rows' values, and not on their order."""

import numpy as np
from numpy.typing import NDArray

from densest._compiled import row_hashes
from densest._types import Floats, Ints

RowKeys = NDArray[np.uint64]

# Standardized rows that agree to this are equal.
RESOLUTION = 2.0**-40
# Rows in one cell are drawn together. So few of them bias no criterion.
_SHARE_IN_COMMON = 0.005
# Odd and unrelated, so that each makes an independent draw from the same keys.
_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xD1342543DE82EF95)


def row_keys(points: Floats, origins: Floats, units: Floats) -> RowKeys:
    """A random number for each distinct row of a standardized table: the hash of its cell.

    Cells are as coarse as will tell the rows apart, so that the rounding of another unit or offset
    seldom moves a row. Each column's lean sets its direction and its salt, so that negating or
    swapping columns changes nothing either.
    """
    n, d = points.shape
    clipped_means = np.rint(1e5 * row_hashes.clipped_means(points, origins, units))
    salts = np.argsort(np.argsort(abs(clipped_means), kind="stable"))
    signed_units = np.where(clipped_means < 0, -units, units)
    # Irrational, so that rounded values do not lie on the cells' edges.
    cell = 2.0 ** np.floor(np.log2(n) / -d) / np.e**2
    while True:
        keys = row_hashes.row_hashes(points, origins, cell * signed_units, salts)
        ordered = np.sort(keys)
        if (ordered[1:] == ordered[:-1]).sum() <= _SHARE_IN_COMMON * n or cell < RESOLUTION:
            return keys
        cell /= 32


def keys_by_rank(n: int) -> RowKeys:
    """Keys for rows that are sorted, whose places therefore stand for their values."""
    return np.random.default_rng(0).integers(1 << 64, size=n, dtype=np.uint64)


def poisson_sample(
    importance: Floats, keys: RowKeys, count: float, draw: int
) -> tuple[Ints, Floats]:
    """About `count` rows, drawn by importance, and the chance that each had.

    Each row is drawn on its own, so rounding in the importances all but never changes the result.
    Draws 0 to 3 are independent.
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
    rows = np.flatnonzero(keys * np.uint64(_MULTIPLIERS[draw]) <= probabilities * 2.0**64)
    return rows, np.minimum(probabilities[rows], 1)
