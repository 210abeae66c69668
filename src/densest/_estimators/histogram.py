"""The histogram, in any number of columns."""

import math
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from densest._base.contours import coverage_levels
from densest._base.distribution import Distribution
from densest._base.estimator import derived, public
from densest._compiled import tables
from densest._engine.histogram import Bins, CellCounts, CellIndex, tally
from densest._engine.threads import threads_for
from densest._selection.bins.edges import find_edges, nothing_inside_error
from densest._selection.bins.repeats import may_hold_repeats, squares_by_row
from densest._types import Data, Floats
from densest._validation.arrays import (
    Names,
    as_floats,
    column_ranges,
    not_finite_error,
    read_table,
    read_weights,
)

MAX_DENSE_CELLS = 1 << 27  # a gibibyte of counts


@public
class Histogram(Distribution):
    """A histogram as a density: it has mass 1 inside its edges, and is 0 outside.

    A value on an edge lands where `numpy.histogramdd` puts it.

    Parameters
    ----------
    bins : int, str, array of edges, or a list with one of those for each column
        The rules are NumPy's: "auto", "fd", "doane", "scott", "stone", "rice", "sturges" and
        "sqrt". Above one column, "auto" gives widths of 3.5 σ n^(-1/(d+2)).
    range : None, (low, high), or one such pair for each column
        The outer edges; None takes an end from the data. Samples outside are dropped.
    n_threads : int or None
        None uses every core that the process may use.

    Attributes
    ----------
    edges_ : list of d arrays
    counts_ : array with one axis for each column
        The rows in each cell, or with `sample_weight` the sum of their weights.
    n_outside_ : int
        The rows of positive weight that lay outside the edges.
    """

    edges_: list[Floats]
    n_outside_: int
    # The fields of a `CellCounts`. Its weights are the caller's over 2**_weight_power.
    _cells: Bins | None
    _mass: NDArray[Any]
    _squares: Floats | None  # repeats of a row are squared together, as one heavier row
    _weight_power: int

    def __init__(
        self, bins: Any = "auto", *, range: Any = None, n_threads: int | None = None
    ) -> None:
        self.bins = bins
        self.range = range
        self.n_threads = n_threads

    def fit(self, X: Data, y: object = None, sample_weight: Data = None) -> Self:
        """Count the samples `X`, of shape `(n, d)` or `(n,)`, and return the model.

        `sample_weight` is relative, and a zero drops its row. `y` is ignored.
        """
        # The samples are not kept, so they need no copy, and the pass that counts them checks them.
        table, names = read_table(X)
        threads = self._threads
        weights, power, has_zeros = _read_summable_weights(sample_weight, len(table), threads)
        if weights is not None and has_zeros:
            column_ranges(table, names, threads)
            table, weights = table[weights > 0], weights[weights > 0]
        edges = find_edges(self.bins, self.range, table, weights, names, threads)
        counted, n_outside = count_rows(table, edges, weights, names, threads)
        state = histogram_state(edges, counted, n_outside, power)
        if may_hold_repeats(table, counted):
            pilot = Histogram(n_threads=threads)._set_fitted(len(edges), None, state)
            squares = squares_by_row(table, weights, partial(pilot._density, log=True))
            if squares is not None:
                state["_squares"] = checked_tally(table, edges, squares, names, threads).mass
        return self._set_fitted(len(edges), names, state)

    @property
    def counts_(self) -> NDArray[Any]:
        """A new dense array of the counts; refused above 2²⁷ cells."""
        self._require_fitted()
        shape = self._shape
        if math.prod(shape) > max(MAX_DENSE_CELLS, len(self._mass)) or len(shape) > 32:
            raise ValueError(
                f"counts_ would have {' × '.join(map(str, shape))} cells, past the limit of "
                f"{MAX_DENSE_CELLS:,} cells on 32 axes. Use pdf, or fit fewer bins or columns."
            )
        mass = self._mass[:-1]
        with np.errstate(over="ignore"):
            mass = np.ldexp(mass, self._weight_power) if self._weight_power else mass.copy()
        if self._cells is None:
            return mass.reshape(shape)
        counts = np.zeros(shape, mass.dtype)
        counts[tuple(self._cells.T)] = mass
        return counts

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(len(axis) - 1 for axis in self.edges_)

    @derived
    def _index(self) -> CellIndex:
        return CellIndex(self.edges_, self._cells)

    @derived
    def _shares(self) -> Floats:
        return self._mass[:-1] / self._mass[:-1].sum()

    @derived
    def _log_table(self) -> Floats:
        return self._log_densities(self._mass)

    @derived
    def _table(self) -> Floats:
        with np.errstate(all="ignore"):
            volumes = self._over_cells(np.multiply, [np.diff(axis) for axis in self.edges_])
            if volumes.min() > 1e-290 and volumes.max() < 1e290 and len(self.edges_) < 3:
                return np.append(self._shares / volumes, 0)
            return np.exp(self._log_table)  # a product of many widths can leave float64 on the way

    def _over_cells(self, combine: np.ufunc, per_bin: list[Floats]) -> Floats:
        """For each stored cell, the values of its bins combined."""
        if self._cells is not None:
            per_bin = [values[bins] for values, bins in zip(per_bin, self._cells.T, strict=True)]
        result = per_bin[0]
        for values in per_bin[1:]:
            result = (combine.outer if self._cells is None else combine)(result, values).ravel()
        return result

    def _log_densities(self, mass: NDArray[Any]) -> Floats:
        log_volumes = self._over_cells(np.add, [np.log(np.diff(axis)) for axis in self.edges_])
        with np.errstate(divide="ignore"):
            log_shares = np.log(mass[:-1]) - math.log(self._mass[:-1].sum())
        return np.append(log_shares - log_volumes, -math.inf)

    def _density(self, queries: Floats, log: bool) -> Floats:
        return self._index.look_up(queries, self._log_table if log else self._table, self._threads)

    def _extent(self) -> Floats:
        return np.array([axis[[0, -1]] for axis in self.edges_]).T

    def _draw(self, n: int, generator: np.random.Generator) -> Floats:
        occupied = np.flatnonzero(self._shares)
        counts = generator.multinomial(n, self._shares[occupied])
        entries = generator.permutation(np.repeat(occupied, counts))
        draws = generator.random((n, len(self.edges_)))
        for column, axis in reversed(list(enumerate(self.edges_))):
            if self._cells is None:
                entries, bins = np.divmod(entries, len(axis) - 1)
            else:
                bins = self._cells[entries, column]
            values = axis[bins] + draws[:, column] * np.diff(axis)[bins]
            draws[:, column] = np.minimum(values, np.nextafter(axis[1:], -math.inf)[bins])
        return draws

    def _levels(self, coverage: Floats) -> Floats:
        # Leaving a row out takes 1 from its cell; with weights or repeats, a typical weight.
        mass = self._mass
        if self._squares is None:
            others = np.maximum(mass - 1, 0)
        else:
            others = mass - self._squares / np.where(mass > 0, mass, 1)
            others[others < 1e-12 * mass] = 0
        levels = coverage_levels(self._log_densities(others), mass.astype(np.float64), coverage)
        # Cells of equal count must fall on one side of a level, whatever their edges' rounding.
        rounding = sum(np.spacing(np.abs(axis).max()) / np.diff(axis).min() for axis in self.edges_)
        return levels * (1 - min(1e-12 + 4 * rounding, 1e-3))

    @derived
    def _tails(self) -> tuple[tuple[Floats, Floats, Floats], ...]:
        """For x and for -x: the occupied bins' starts and ends, and the mass below each edge."""
        bins = np.arange(len(self._shares)) if self._cells is None else self._cells[:, 0]
        order = np.argsort(bins)
        order = order[self._shares[order] > 0]
        bins, shares, (edges,) = bins[order], self._shares[order], self.edges_
        starts, ends = edges[bins], edges[bins + 1]
        return (
            (starts, ends, np.append(0, np.cumsum(shares))),
            (-ends[::-1], -starts[::-1], np.append(0, np.cumsum(shares[::-1]))),
        )

    def _support(self) -> tuple[float, float]:
        starts, ends, _ = self._tails[0]
        return starts[0], ends[-1]

    def _tail(self, x: Floats, upper: bool) -> Floats:
        starts, ends, below = self._tails[upper]
        x = -x if upper else x
        bins = np.searchsorted(starts, x, "right") - 1
        covered = (np.minimum(x, ends[bins]) - starts[bins]) / (ends - starts)[bins]
        return below[bins] + covered * np.diff(below)[bins]

    def _quantiles(self, shares: Floats) -> Floats:
        result = np.empty_like(shares)
        for upper, (starts, ends, below) in enumerate(self._tails):
            rows = (shares > 0.5) == upper
            targets = 1 - shares[rows] if upper else shares[rows]
            bins = np.searchsorted(below, targets, "right" if upper else "left") - 1
            covered = (targets - below[bins]) / np.diff(below)[bins]
            result[rows] = (starts[bins] + covered * (ends - starts)[bins]) * (-1 if upper else 1)
        return result


def histogram_state(
    edges: list[Floats], counted: CellCounts, n_outside: int, weight_power: int = 0
) -> dict[str, Any]:
    """The fitted state of a histogram whose rows have been counted."""
    if not counted.mass[:-1].any():
        raise nothing_inside_error()
    return {
        "edges_": edges,
        "n_outside_": n_outside,
        "_cells": counted.cells,
        "_mass": counted.mass,
        "_squares": counted.squares,
        "_weight_power": weight_power,
    }


def count_rows(
    table: Floats,
    edges: list[Floats],
    weights: Floats | None,
    names: Names | None,
    n_threads: int | None,
) -> tuple[CellCounts, int]:
    """The cells' masses, and the number of rows outside the edges."""
    counted = rows = checked_tally(table, edges, weights, names, n_threads)
    if weights is not None and counted.mass[-1]:
        rows = checked_tally(table, edges, None, names, n_threads)
    return counted, int(rows.mass[-1])


def checked_tally(
    table: Floats,
    edges: list[Floats],
    weights: Floats | None,
    names: Names | None,
    n_threads: int | None,
) -> CellCounts:
    counted = tally(table, edges, weights, n_threads)
    if counted is None:
        raise not_finite_error(table, "X", names)
    return counted


def _read_summable_weights(
    sample_weight: Data, n_rows: int, n_threads: int | None
) -> tuple[Floats | None, int, bool]:
    """The weights over 2**power, the power, and whether any is zero.

    Unless their squares could overflow or vanish, they are the caller's own array.
    """
    if sample_weight is None:
        return None, 0, False
    weights, _ = as_floats(sample_weight, "sample_weight")
    box = None
    if weights.shape == (n_rows,):
        box = tables.scan(weights[:, None], None, threads_for(n_rows / 2, n_threads))
    if box is None or box[0, 0] < 0 or box[1, 0] == 0:
        read_weights(weights, n_rows)  # raises, and says why
    assert box is not None
    power = math.frexp(box[1, 0])[1]
    if abs(power) < 100:
        return weights, 0, box[0, 0] == 0
    weights = np.ldexp(weights, -power)
    return weights, power, not weights.all()
