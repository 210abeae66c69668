"""Small numerical helpers that the layers share."""

import numpy as np

from densest._types import Flags, Floats, Ints

EPSILON = 2.0**-52
LOG_UNDERFLOW = -746.0  # the exponential of anything smaller rounds to 0


def exp_in_place(logs: Floats) -> Floats:
    """A density beyond float64 is inf, with no warning."""
    with np.errstate(over="ignore"):
        return np.exp(logs, out=logs)


def box_of(points: Floats) -> Floats:
    """`(2, d)`: each column's lowest and highest value."""
    # NumPy reduces one column at a time faster than it reduces along the rows.
    return np.array([[column.min() for column in points.T], [column.max() for column in points.T]])


def is_beyond(points: Floats, box: Floats) -> Flags:
    """For each point, whether it lies outside a `(2, d)` box."""
    flags = np.zeros(len(points), bool)
    for column, low, high in zip(points.T, *box, strict=True):
        flags |= (column < low) | (column > high)
    return flags


def rough_median(points: Floats) -> Floats:
    """The median of each column over about 16 rows: an origin that outliers do not move."""
    few = points[:: 1 + len(points) // 16].copy()
    few.sort(axis=0)
    return few[len(few) // 2]


def concatenated_ranges(starts: Ints, stops: Ints) -> Ints:
    """The integers of each `range(start, stop)`, one range after another."""
    sizes = stops - starts
    return np.arange(sizes.sum()) + np.repeat(stops - np.cumsum(sizes), sizes)


def aligned_zeros(rows: int, columns: int) -> Floats:
    """Zeros that start on a 64-byte cache line."""
    memory = np.zeros(rows * columns + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + rows * columns].reshape(rows, columns)
