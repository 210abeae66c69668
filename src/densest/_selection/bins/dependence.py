"""Rows that are not independent: repeats, and the neighbours in a chain."""

from dataclasses import replace

import numpy as np

from densest._engine.histogram import CellIndex
from densest._fits.histogram import HistogramFit
from densest._selection.bins.ties import Ties
from densest._stats.samples import Samples
from densest._stats.sampling import Sampling
from densest._types import Floats, Ints

# With more rows than this in the mean occupied cell, a row's repeats hardly add to its density.
_FULL_CELL = 100


def with_dependent_rows(fit: HistogramFit, ties: Ties, sampling: Sampling) -> HistogramFit:
    """The fit whose `levels` leave a row out with its repeats, or its neighbours in a chain.

    A histogram keeps no samples, so they must be found now.
    """
    if sampling.is_serial:
        samples = ties.recording.samples
        return replace(_with_neighbours(fit, samples), n_effective=samples.effective_size)
    rows = fit.counts.mass.sum() if sampling.has_counts else len(ties.points)
    is_full = rows > _FULL_CELL * np.count_nonzero(fit.counts.mass)
    if is_full or not ties.may_be_repeats or not ties.recording.has_repeats:
        return fit
    distinct, observations = ties.recording.distinct_rows, ties.recording.observations
    unit = fit.counts.mass.sum() / distinct.weights.sum()
    squares = distinct.weights * observations.squares / observations.weights * unit**2
    return _with_squares(fit, _entries(fit, distinct.points), squares)


def _with_neighbours(fit: HistogramFit, samples: Samples) -> HistogramFit:
    n, mass = samples.n, fit.counts.mass
    reach = min(int(samples.correlated_rows - 1), n // 4)  # rows left out on each side
    cells = _entries(fit, samples.points)
    # In this order, the rows of a cell that are near each other in the chain lie side by side.
    order = np.argsort(cells, kind="stable")
    cells = cells[order]
    keys = cells * (2 * n) + order
    weights = np.ones(n) if samples.weights is None else samples.weights[order]
    weights = weights * (mass.sum() / samples.total_weight)
    below = np.append(0, np.cumsum(weights))
    near = (
        below[np.searchsorted(keys, keys + reach, "right")]
        - below[np.searchsorted(keys, keys - reach)]
    )
    # The rest of the chain is shorter than the whole, by all the neighbours.
    others = (mass[cells] - near) / (1 - 2 * reach / n)
    return _with_squares(fit, cells, weights * (mass[cells] - others))


def _with_squares(fit: HistogramFit, entries: Ints, products: Floats) -> HistogramFit:
    """`products` are each row's weight times the weight that is left out with it."""
    squares = np.bincount(entries, products, len(fit.counts.mass)).astype(np.float64)
    return replace(fit, counts=replace(fit.counts, squares=squares))


def _entries(fit: HistogramFit, points: Floats) -> Ints:
    """Each row's place in the fit's counts."""
    places = np.arange(len(fit.counts.mass), dtype=float)
    return CellIndex(fit.edges, fit.counts.cells).look_up(points, places).astype(np.int64)
