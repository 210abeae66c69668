"""Repeats of one observation, as in a Markov chain, which `levels` must leave out together.

A histogram keeps no samples, so `fit` has to find them. That takes a sort, which is spent only
where cells hold few rows and a glance shows repeats.
"""

import math
from collections.abc import Callable

import numpy as np

from densest._engine.histogram import CellCounts
from densest._stats.repeats import repeated_rows
from densest._types import Floats, Ints

# With more rows than this in the mean occupied cell, a row's copies hardly add to its density.
FULL_CELL = 100
SUBSAMPLE_ROWS = 4096  # a glance takes in all of a table with no more rows than this


def may_hold_repeats(points: Floats, counted: CellCounts) -> bool:
    """A test that costs little beside the counting, and that continuous data fails."""
    if len(points) > FULL_CELL * np.count_nonzero(counted.mass):
        return False
    ordered = map(np.sort, _subsample(points).T)
    return all((column[1:] == column[:-1]).any() for column in ordered)


def squares_by_row(
    points: Floats, weights: Floats | None, log_density: Callable[[Floats], Floats]
) -> Floats | None:
    """Each row's part in the squared weight of its repeats together; None if no row has any."""
    if len(points) > SUBSAMPLE_ROWS and _repeats_inside(_subsample(points), log_density) is None:
        return None
    labels = _repeats_inside(points, log_density)
    if labels is None:
        return None
    together = np.bincount(labels, weights).astype(np.float64)[labels]
    return together if weights is None else together * weights


def _repeats_inside(points: Floats, log_density: Callable[[Floats], Floats]) -> Ints | None:
    """`repeated_rows`, with the label 0 for rows outside the edges: no density judges those."""
    values = log_density(points)
    inside = values > -math.inf
    found = repeated_rows(points[inside], values[inside])
    if found is None:
        return None
    labels = np.zeros(len(points), np.int64)
    labels[inside] = found + 1
    return labels


def _subsample(points: Floats) -> Floats:
    """The first rows and evenly spaced others: some pairs of them lie at every distance apart."""
    if len(points) <= SUBSAMPLE_ROWS:
        return points
    first = max(SUBSAMPLE_ROWS // 2, 4 * math.isqrt(len(points)))
    return np.concatenate([points[:first], points[first :: len(points) // first]])
