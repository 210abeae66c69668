"""From rows and edges to a fitted histogram."""

import math
from dataclasses import replace

import numpy as np

from densest._engine.histogram import CellCounts, count_cells
from densest._fits.histogram import HistogramFit
from densest._selection.bins.edges import nothing_inside_error
from densest._stats.weights import size_from_sums
from densest._types import Floats
from densest._validation.arrays import not_finite_error
from densest._validation.columns import Columns


def weight_power(largest_weight: float) -> int:
    """The power of 2 to divide weights by, so that their squares neither overflow nor vanish."""
    power = math.frexp(largest_weight)[1]
    return power if abs(power) >= 100 else 0


def count_rows(
    table: Floats,
    columns: Columns,
    edges: list[Floats],
    weights: Floats | None,
    power: int,
    has_counts: bool,
) -> HistogramFit:
    """`weights` are already divided by 2**power. The pass that counts the table also checks it."""
    counts = rows = _checked_counts(table, columns, edges, weights)
    if weights is not None and counts.mass[-1]:
        rows = _checked_counts(table, columns, edges, None)
    if weights is not None and has_counts:  # each observation has the weight 1
        counts = replace(counts, squares=np.ldexp(counts.mass, -power))
    return HistogramFit(columns, edges, counts, int(rows.mass[-1]), power)


def check_not_empty(fit: HistogramFit) -> None:
    if not fit.counts.mass[:-1].any():
        raise nothing_inside_error()


def with_size(fit: HistogramFit, size: float | None) -> HistogramFit:
    """The fit with its effective size, which if no rule has found it is that of the counts."""
    mass, squares = fit.counts.mass[:-1].sum(), fit.counts.squares
    if size is None:
        size = size_from_sums(float(mass), float(mass if squares is None else squares[:-1].sum()))
    return replace(fit, n_effective=size)


def _checked_counts(
    table: Floats, columns: Columns, edges: list[Floats], weights: Floats | None
) -> CellCounts:
    counts = count_cells(table, edges, weights)
    if counts is None:
        raise not_finite_error(table, columns)
    return counts
