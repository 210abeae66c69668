"""A fitted histogram."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from densest._engine.caching import cached
from densest._engine.histogram import CellCounts, CellIndex, marginal_counts
from densest._fits.base import DensityFit
from densest._stats.levels import SampleRanks
from densest._types import Floats, Generator, Ints

MAX_DENSE_CELLS = 1 << 27  # a gibibyte of counts


class _OccupiedBins(NamedTuple):
    """The bins of one column that have mass, in increasing order."""

    starts: Floats
    ends: Floats
    cumulative: Floats  # the probability below each start, and last 1


@dataclass(frozen=True, eq=False)
class HistogramFit(DensityFit):
    edges: list[Floats]
    # In each cell, `squares` sums each row's weight times the weight that `levels` leaves out with
    # that row: its own, and that of its repeats or of its neighbours in a chain.
    counts: CellCounts
    n_outside: int
    weight_power: int = 0  # the counted weights are the caller's over 2**weight_power

    @property
    def dense_counts(self) -> NDArray[Any]:
        """A new array, with one axis for each column."""
        shape, cells, mass = [len(axis) - 1 for axis in self.edges], self.counts.cells, self._mass
        if math.prod(shape) > max(MAX_DENSE_CELLS, len(mass)) or len(shape) > 32:
            raise ValueError(
                f"counts_ would have {' × '.join(map(str, shape))} cells, past the limit of "
                f"{MAX_DENSE_CELLS:,} cells on 32 axes. Use pdf, or fit fewer bins or columns."
            )
        with np.errstate(over="ignore"):
            mass = np.ldexp(mass, self.weight_power) if self.weight_power else mass.copy()
        if self.weight_power and np.isinf(mass).any():
            raise ValueError("A cell's sum of weights is beyond float64; rescale sample_weight.")
        if cells is None:
            return mass.reshape(shape)
        dense = np.zeros(shape, mass.dtype)
        dense[tuple(cells.T)] = mass
        return dense

    def density(self, queries: Floats, log: bool) -> Floats:
        return self._index.look_up(queries, self._log_table if log else self._table)

    def rank_densities(self) -> SampleRanks:
        # Leaving a row out takes 1 from its cell; with weights or repeats, a typical weight.
        mass, squares = self.counts.mass, self.counts.squares
        if squares is None:
            others = np.maximum(mass - 1, 0)
        else:
            others = mass - squares / np.where(mass > 0, mass, 1)
            others[others < 1e-12 * mass] = 0
        # Cells of equal count must fall on one side of a level, whatever their edges' rounding.
        rounding = sum(math.ulp(np.abs(axis).max()) / np.diff(axis).min() for axis in self.edges)
        logs = self._log_densities(others) - min(1e-12 + 4 * rounding, 1e-3)
        return SampleRanks(logs, mass.astype(np.float64))

    def extent(self) -> Floats:
        return np.array([axis[[0, -1]] for axis in self.edges]).T

    def draw(self, n: int, generator: Generator) -> Floats:
        occupied = np.flatnonzero(self._probabilities)
        counts = generator.multinomial(n, self._probabilities[occupied])
        cells = self.counts.bins_of(generator.permutation(np.repeat(occupied, counts)), self.edges)
        draws = generator.random((n, len(self.edges)))
        for column, (axis, bins) in enumerate(zip(self.edges, cells.T, strict=True)):
            values = axis[bins] + draws[:, column] * np.diff(axis)[bins]
            draws[:, column] = np.minimum(values, np.nextafter(axis[1:], -math.inf)[bins])
        return draws

    def support(self) -> tuple[float, float]:
        bins = self._occupied_bins[0]
        return bins.starts[0], bins.ends[-1]

    def tail(self, x: Floats, upper: bool) -> Floats:
        starts, ends, cumulative = self._occupied_bins[upper]
        x = -x if upper else x
        bins = np.searchsorted(starts, x, "right") - 1
        covered = (np.minimum(x, ends[bins]) - starts[bins]) / (ends - starts)[bins]
        return cumulative[bins] + covered * np.diff(cumulative)[bins]

    def quantiles(self, probabilities: Floats) -> Floats:
        result = np.empty_like(probabilities)
        for upper, (starts, ends, cumulative) in enumerate(self._occupied_bins):
            rows = (probabilities > 0.5) == upper
            targets = 1 - probabilities[rows] if upper else probabilities[rows]
            bins = np.searchsorted(cumulative, targets, "right" if upper else "left") - 1
            covered = (targets - cumulative[bins]) / np.diff(cumulative)[bins]
            result[rows] = (starts[bins] + covered * (ends - starts)[bins]) * (-1 if upper else 1)
        return result

    def resolving_nodes(self) -> Floats:
        return self.edges[0]

    def marginal(self, kept: Ints) -> Self:
        edges = [self.edges[column].copy() for column in kept]
        counts = marginal_counts(self.counts, self.edges, kept)
        return replace(self, columns=self.columns.take(kept), edges=edges, counts=counts)

    @property
    def _mass(self) -> NDArray[Any]:
        """Of the stored cells, without the entry for the rows outside."""
        return self.counts.mass[:-1]

    @cached
    def _index(self) -> CellIndex:
        return CellIndex(self.edges, self.counts.cells)

    @cached
    def _probabilities(self) -> Floats:
        return self._mass / self._mass.sum()

    @cached
    def _log_table(self) -> Floats:
        return self._log_densities(self.counts.mass)

    @cached
    def _table(self) -> Floats:
        with np.errstate(all="ignore"):
            volumes = self._over_cells(np.multiply, [np.diff(axis) for axis in self.edges])
            if volumes.min() > 1e-290 and volumes.max() < 1e290 and len(self.edges) < 3:
                return np.append(self._probabilities / volumes, 0)
            return np.exp(self._log_table)  # a product of many widths can leave float64 on the way

    @cached
    def _occupied_bins(self) -> tuple[_OccupiedBins, _OccupiedBins]:
        """For x, and for -x, from which the upper tail is read."""
        occupied = np.flatnonzero(self._probabilities)
        bins = self.counts.bins_of(occupied, self.edges)[:, 0]
        order = np.argsort(bins)
        bins, probabilities = bins[order], self._probabilities[occupied[order]]
        starts, ends = self.edges[0][bins], self.edges[0][bins + 1]
        return (
            _OccupiedBins(starts, ends, np.append(0, np.cumsum(probabilities))),
            _OccupiedBins(-ends[::-1], -starts[::-1], np.append(0, np.cumsum(probabilities[::-1]))),
        )

    def _over_cells(self, combine: np.ufunc, per_bin: list[Floats]) -> Floats:
        """For each stored cell, the values of its bins combined."""
        cells = self.counts.cells
        if cells is not None:
            per_bin = [values[bins] for values, bins in zip(per_bin, cells.T, strict=True)]
        result = per_bin[0]
        for values in per_bin[1:]:
            result = (combine.outer if cells is None else combine)(result, values).ravel()
        return result

    def _log_densities(self, mass: NDArray[Any]) -> Floats:
        log_volumes = self._over_cells(np.add, [np.log(np.diff(axis)) for axis in self.edges])
        with np.errstate(divide="ignore"):
            log_probabilities = np.log(mass[:-1]) - math.log(self._mass.sum())
        return np.append(log_probabilities - log_volumes, -math.inf)
