"""From rows and edges to a fitted histogram."""

import math
from dataclasses import replace

import numpy as np

from densest._engine.histogram import CellCounts, count_cells
from densest._fits.histogram import HistogramFit
from densest._selection.bins.edges import nothing_inside_error
from densest._stats.repeats import label_repeats
from densest._stats.weights import weight_by_group
from densest._types import Floats, Ints
from densest._validation.arrays import not_finite_error
from densest._validation.columns import Columns

# With more rows than this in the mean occupied cell, a row's repeats hardly add to its density.
_FULL_CELL = 100
_SUBSAMPLE_ROWS = 4096  # a larger table is searched for repeats only if a subsample shows them


def weight_power(largest_weight: float) -> int:
    """The power of 2 to divide weights by, so that their squares neither overflow nor vanish."""
    power = math.frexp(largest_weight)[1]
    return power if abs(power) >= 100 else 0


def count_rows(
    table: Floats, columns: Columns, edges: list[Floats], weights: Floats | None, power: int
) -> HistogramFit:
    """`weights` are already divided by 2**power. The pass that counts the table also checks it."""
    counts = rows = _checked_counts(table, columns, edges, weights)
    if weights is not None and counts.mass[-1]:
        rows = _checked_counts(table, columns, edges, None)
    return HistogramFit(columns, edges, counts, int(rows.mass[-1]), power)


def check_not_empty(fit: HistogramFit) -> None:
    if not fit.counts.mass[:-1].any():
        raise nothing_inside_error()


def with_repeats(fit: HistogramFit, table: Floats, weights: Floats | None) -> HistogramFit:
    """The fit with each row's repeats squared together, so that `levels` leaves them out together.

    A histogram keeps no samples, so they must be found now. That takes a sort, which is done only
    where cells hold few rows and a subsample shows repeats.
    """
    if len(table) > _FULL_CELL * np.count_nonzero(fit.counts.mass):
        return fit
    subsample = _subsample(table)
    if not all((column[1:] == column[:-1]).any() for column in map(np.sort, subsample.T)):
        return fit
    if subsample is not table and _label_repeats(fit, subsample) is None:
        return fit
    labels = _label_repeats(fit, table)
    if labels is None:
        return fit
    squares = weight_by_group(labels, weights)[labels] * (1 if weights is None else weights)
    squares = _checked_counts(table, fit.columns, fit.edges, squares).mass
    return replace(fit, counts=replace(fit.counts, squares=squares))


def _checked_counts(
    table: Floats, columns: Columns, edges: list[Floats], weights: Floats | None
) -> CellCounts:
    counts = count_cells(table, edges, weights)
    if counts is None:
        raise not_finite_error(table, columns)
    return counts


def _label_repeats(fit: HistogramFit, points: Floats) -> Ints | None:
    """Rows outside the edges have no density to compare their ties with, and get the label 0."""
    logs = fit.density(points, True)
    is_inside = logs > -math.inf
    found = label_repeats(points[is_inside], logs[is_inside])
    if found is None:
        return None
    labels = np.zeros(len(points), np.int64)
    labels[is_inside] = found + 1
    return labels


def _subsample(points: Floats) -> Floats:
    """The first rows and evenly spaced others, so that some pair lies at every lag."""
    if len(points) <= _SUBSAMPLE_ROWS:
        return points
    first = max(_SUBSAMPLE_ROWS // 2, 4 * math.isqrt(len(points)))
    return np.concatenate([points[:first], points[first :: len(points) // first]])
