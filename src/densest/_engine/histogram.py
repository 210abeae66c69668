"""Counting rows into the cells of a rectangular grid, and finding those cells again."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from densest._compiled import binning
from densest._engine import costs
from densest._engine.threads import threads_for
from densest._types import Floats

Bins: TypeAlias = NDArray[np.int32]

# All the threads' tables together have at most this many entries for each row.
ENTRIES_PER_ROW = 2


class CellCounts(NamedTuple):
    """One entry for each stored cell, and a last one for the rows outside the grid."""

    cells: Bins | None  # (c, d): each cell's bin on each axis; None for all cells in C order
    mass: NDArray[Any]  # the count, or the sum of the weights
    squares: Floats | None  # the sum of the squared weights


def tally(
    points: Floats, edges: list[Floats], weights: Floats | None, n_threads: int | None
) -> CellCounts | None:
    """Count the rows in one pass, which also checks them: None if a value is not finite."""
    n_cells = math.prod(len(axis) - 1 for axis in edges)
    layout = binning.Layout(edges, n_cells <= len(points))
    if layout.dense:
        threads = threads_for(points.size * costs.BIN_NS, n_threads)
        threads = min(threads, ENTRIES_PER_ROW * len(points) // n_cells)
        table = binning.count_dense(layout, points, weights, threads)
        if table is None:
            return None
        if weights is None:
            return CellCounts(None, table, None)
        return CellCounts(None, table[:, 0].copy(), table[:, 1].copy())
    listed = binning.list_cells(layout, points)
    if listed is None:
        return None
    cells, numbers, _ = listed
    numbers[numbers < 0] = len(cells)
    mass = np.bincount(numbers, weights, len(cells) + 1)
    if weights is None:
        return CellCounts(cells, mass, None)
    return CellCounts(cells, mass, np.bincount(numbers, weights**2, len(mass)).astype(np.float64))


class CellIndex:
    """Finds a query's entry in a table that is laid out like a `CellCounts` of these `cells`."""

    def __init__(self, edges: list[Floats], cells: Bins | None) -> None:
        self._layout = binning.Layout(edges, cells is None)
        self._cells, self._slots = cells, None
        if cells is not None:
            corners = np.stack([axis[bins] for axis, bins in zip(edges, cells.T, strict=True)], 1)
            listed = binning.list_cells(self._layout, corners)
            assert listed is not None
            self._slots = listed[2]

    def look_up(self, queries: Floats, table: Floats, n_threads: int | None) -> Floats:
        threads = threads_for(2 * queries.size * costs.BIN_NS, n_threads)
        return binning.look_up(self._layout, queries, table, threads, self._cells, self._slots)
