"""Counting rows into the cells of a rectangular grid, and finding those cells again."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from densest._compiled import binning
from densest._engine import costs
from densest._engine.threads import threads_for
from densest._types import Floats, Ints

Bins: TypeAlias = NDArray[np.int32]

# All the threads' tables together have at most this many entries for each row.
ENTRIES_PER_ROW = 2


@dataclass(frozen=True, eq=False)
class CellCounts:
    """One entry for each stored cell, and a last one for the rows outside the grid."""

    cells: Bins | None  # (c, d): each cell's bin on each axis; None for all cells in C order
    mass: NDArray[Any]  # the count, or the sum of the weights
    squares: Floats | None  # the sum of the squared weights

    def bins_of(self, entries: Ints, edges: list[Floats]) -> NDArray[Any]:
        """`(len(entries), d)`: the bin on each axis of some stored cells."""
        if self.cells is not None:
            return self.cells[entries]
        bins = np.empty((len(edges), len(entries)), np.int64)
        for axis in reversed(range(len(edges))):
            entries, bins[axis] = np.divmod(entries, len(edges[axis]) - 1)
        return bins.T


def count_cells(points: Floats, edges: list[Floats], weights: Floats | None) -> CellCounts | None:
    """Count the rows in one pass, which also checks them: None if a value is not finite."""
    n_cells = math.prod(len(axis) - 1 for axis in edges)
    grid = binning.BinEdges(edges, dense=n_cells <= len(points))
    if grid.dense:
        threads = threads_for(points.size * costs.BIN_NS)
        threads = min(threads, ENTRIES_PER_ROW * len(points) // n_cells)
        counts = binning.count_dense(grid, points, weights, threads)
        return None if counts is None else CellCounts(None, counts.mass, counts.squares)
    occupied = binning.list_cells(grid, points)
    if occupied is None:
        return None
    cells, entries = occupied.cells, occupied.entries
    entries[entries < 0] = len(cells)
    mass = np.bincount(entries, weights, len(cells) + 1)
    if weights is None:
        return CellCounts(cells, mass, None)
    return CellCounts(cells, mass, np.bincount(entries, weights**2, len(mass)).astype(np.float64))


def add_counts(parts: list[CellCounts], edges: list[Floats]) -> CellCounts:
    """The counts of several tables on the same edges."""
    if any(part.cells is not None for part in parts):
        return _regroup(parts, edges, np.arange(len(edges)))
    squares = [part.squares for part in parts if part.squares is not None]
    mass = reduce(np.add, [part.mass for part in parts])
    return CellCounts(None, mass, reduce(np.add, squares) if squares else None)


def marginal_counts(counts: CellCounts, edges: list[Floats], columns: Ints) -> CellCounts:
    """The counts summed over all other columns. Rows outside the grid stay outside."""
    return _regroup([counts], edges, columns)


def _regroup(parts: list[CellCounts], edges: list[Floats], columns: Ints) -> CellCounts:
    """Count each occupied cell again in these columns, as one row at its lowest corner."""
    occupied = [np.flatnonzero(part.mass[:-1]) for part in parts]
    bins = [part.bins_of(entries, edges) for part, entries in zip(parts, occupied, strict=True)]
    kept_edges = [edges[column] for column in columns]
    corners = _corners(kept_edges, np.concatenate(bins)[:, columns])

    def total(tables: list[NDArray[Any]]) -> CellCounts:
        values = [table[entries] for table, entries in zip(tables, occupied, strict=True)]
        counts = count_cells(corners, kept_edges, np.concatenate(values).astype(np.float64))
        assert counts is not None
        mass = counts.mass.astype(tables[0].dtype)
        mass[-1] = sum(table[-1] for table in tables)
        return CellCounts(counts.cells, mass, None)

    merged = total([part.mass for part in parts])
    squares = [part.squares for part in parts if part.squares is not None]
    return CellCounts(merged.cells, merged.mass, total(squares).mass if squares else None)


def _corners(edges: list[Floats], bins: NDArray[Any]) -> Floats:
    return np.stack([axis[column] for axis, column in zip(edges, bins.T, strict=True)], axis=1)


class CellIndex:
    """Finds a query's entry in a table that is laid out like a `CellCounts` of these `cells`."""

    def __init__(self, edges: list[Floats], cells: Bins | None) -> None:
        self._finder = binning.CellFinder(binning.BinEdges(edges, dense=cells is None), cells)

    def look_up(self, queries: Floats, table: Floats) -> Floats:
        threads = threads_for(2 * queries.size * costs.BIN_NS)
        return self._finder.look_up(queries, table, threads)
