"""Random draws of rows that depend on the rows' values, and not on their order."""

import numpy as np
from numpy.typing import NDArray

from densest._compiled import row_hashes
from densest._types import Floats, Ints

Tickets = NDArray[np.uint64]

# Standardized rows that agree to this are equal.
RESOLUTION = 2.0**-40
# Rows in one cell are drawn together. So few of them bias no criterion.
_SHARE_IN_COMMON = 0.005
# Odd and unrelated, so that each makes an independent draw from the same tickets.
_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xD1342543DE82EF95)


def tickets_for(points: Floats, origins: Floats, units: Floats) -> Tickets:
    """A random number for each distinct row of a standardized table: the hash of its cell.

    Cells are as coarse as will tell the rows apart, so that the rounding of another unit or offset
    seldom moves a row. Each column's lean sets its direction and its salt, so that negating or
    swapping columns changes nothing either.
    """
    n, d = points.shape
    leans = np.rint(1e5 * row_hashes.leans(points, origins, units))
    salts = np.argsort(np.argsort(abs(leans), kind="stable"))
    signed_units = np.where(leans < 0, -units, units)
    # Irrational, so that rounded values do not lie on the cells' edges.
    cell = 2.0 ** np.floor(np.log2(n) / -d) / np.e**2
    while True:
        tickets = row_hashes.row_hashes(points, origins, cell * signed_units, salts)
        ordered = np.sort(tickets)
        if (ordered[1:] == ordered[:-1]).sum() <= _SHARE_IN_COMMON * n or cell < RESOLUTION:
            return tickets
        cell /= 32


def tickets_by_place(n: int) -> Tickets:
    """Tickets for rows that are sorted, whose places therefore stand for their values."""
    return np.random.default_rng(0).integers(1 << 64, size=n, dtype=np.uint64)


def thin(importance: Floats, tickets: Tickets, count: float, draw: int) -> tuple[Ints, Floats]:
    """About `count` rows, drawn by importance, and the chance that each had.

    Each row is drawn on its own, so rounding in the importances all but never changes the result.
    Draws 0 to 3 are independent.
    """
    n = len(importance)
    if n <= count:
        return np.arange(n), np.ones(n)
    chances = importance * (count / importance.sum())
    # Rows that are certain leave some of the count unused, which goes to the others.
    for _ in range(3):
        np.minimum(chances, 1, out=chances)
        if (expected := chances.sum()) > 0.9 * count:
            break
        chances *= count / expected
    rows = np.flatnonzero(tickets * np.uint64(_MULTIPLIERS[draw]) <= chances * 2.0**64)
    return rows, np.minimum(chances[rows], 1)
