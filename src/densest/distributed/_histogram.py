"""A histogram of sharded samples: their counts add, and only the total comes to the client."""

import math
from functools import partial, reduce
from typing import Any

import dask
import numpy as np

from densest._base.lazy import map_queries
from densest._engine.histogram import CellCounts
from densest._estimators.histogram import Histogram, checked_tally, count_rows, histogram_state
from densest._selection.bins.edges import find_edges, read_bins
from densest._types import Floats
from densest._validation.arrays import Samples
from densest.distributed._gather import on_gathered
from densest.distributed._parts import Part
from densest.distributed._shards import MERGED_AT_ONCE, Combined, unfitted
from densest.distributed._source import Source

Counted = tuple[CellCounts, int]  # and the number of rows outside


class ShardedHistogram(Combined):
    def __init__(self, estimator: Histogram, source: Source) -> None:
        choices, box = read_bins(estimator.bins, estimator.range, source.d, source.names)
        has_rule = any(isinstance(choice, str) for choice in choices)
        if has_rule or source.is_weighted or not np.isfinite(box).all():
            source.survey()
            box = source.box
        if has_rule:
            edges = on_gathered(source, partial(_edges, estimator))
        else:  # the two corners of the box set the same edges as all the rows
            edges = _edges(estimator, Samples(box, None, box, source.names), None)
        power = math.frexp(source.peak)[1] if source.is_weighted else 0
        counted = source.map(_count, edges, power)
        while len(counted) > 1:
            groups = range(0, len(counted), MERGED_AT_ONCE)
            add = dask.delayed(partial(_add, edges))
            counted = [add(*counted[start : start + MERGED_AT_ONCE]) for start in groups]
        total, n_outside = counted[0].compute()
        state = histogram_state(edges, total, n_outside, power)
        self.whole: Histogram = unfitted(estimator)._set_fitted(source.d, None, state)
        self.attributes = {name: state[name] for name in ("edges_", "n_outside_")}

    def lazily(self, queries: Any, log: bool) -> Any:
        return map_queries(queries, self.whole._density, (log,))

    def at_once(self, queries: Floats, log: bool) -> Floats:
        return self.whole._density(queries, log)


def _edges(estimator: Histogram, samples: Samples, size: float | None) -> list[Floats]:
    return find_edges(
        estimator.bins,
        estimator.range,
        samples.points,
        samples.weights,
        samples.names,
        estimator._threads,
        growth=1.0 if size is None else size / samples.effective_size,
    )


def _count(part: Part, edges: list[Floats], power: int) -> Counted:
    weights = None if part.given_weights is None else np.ldexp(part.given_weights, -power)
    return count_rows(part.samples.points, edges, weights, None, 1)


def _add(edges: list[Floats], *counted: Counted) -> Counted:
    tallies, n_outside = [each[0] for each in counted], sum(each[1] for each in counted)
    cells, mass, squares = zip(*tallies, strict=True)
    if all(each is None for each in cells):
        summed = None if squares[0] is None else reduce(np.add, squares)
        return CellCounts(None, reduce(np.add, mass), summed), n_outside
    # Each occupied cell is counted again, as one row at its lowest corner.
    occupied = [np.flatnonzero(each[:-1]) for each in mass]
    shape = [len(axis) - 1 for axis in edges]
    bins = np.concatenate(
        [
            np.column_stack(np.unravel_index(rows, shape)) if listed is None else listed[rows]
            for listed, rows in zip(cells, occupied, strict=True)
        ]
    )
    corners = np.column_stack([axis[column] for axis, column in zip(edges, bins.T, strict=True)])

    def total(parts: tuple[Any, ...]) -> CellCounts:
        values = np.concatenate([part[rows] for part, rows in zip(parts, occupied, strict=True)])
        merged = checked_tally(corners, edges, values.astype(np.float64), None, 1)
        merged.mass[-1] = sum(part[-1] for part in parts)
        return merged._replace(mass=merged.mass.astype(parts[0].dtype), squares=None)

    merged = total(mass)
    if squares[0] is not None:
        merged = merged._replace(squares=total(squares).mass)
    return merged, n_outside
