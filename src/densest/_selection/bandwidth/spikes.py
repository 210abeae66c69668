"""Spikes are narrow clusters of near ties. Like atoms, they would decide the bandwidth alone.

So the rules see less weight in a spike, the denser it is than the data is at its median row.
"""

import math

import numpy as np

from densest._selection.bandwidth.reference import scott_factor
from densest._stats.duplicates import DistinctRows, group_by_cell
from densest._stats.weights import weight_by_group, weighted_quantile
from densest._types import Floats, Ints

_RATIO_IN_ONE_COLUMN, _RATIO = 5, 10  # of a spike's density to that at the median row
_FEWEST_ROWS = 8
_CELL = 1 / math.pi  # times Scott's factor; irrational, so that no rounded value is on an edge
_CELL_IN_A_PEAK = _CELL / 16  # in bandwidths
_SURROUNDING_CELLS = 64  # along each column


def without_spikes(rows: DistinctRows) -> DistinctRows:
    """The rows are standardized, and sorted if they have one column."""
    kept = _by_spacing(rows) if rows.points.shape[1] == 1 else _by_cell(rows)
    return rows if kept is None else rows.scaled(kept)


def without_spikes_in_a_peak(rows: DistinctRows, bandwidths: Floats) -> DistinctRows:
    """All of a sharp peak is denser than the median row, so compare a cell with those around it."""
    points = rows.points / bandwidths
    cells = group_by_cell(points, _CELL_IN_A_PEAK)
    if cells is None or (counts := np.bincount(cells.labels)).max() < _FEWEST_ROWS:
        return rows
    regions = group_by_cell(points[cells.first_rows], _CELL_IN_A_PEAK * _SURROUNDING_CELLS)
    labels = np.arange(len(counts)) if regions is None else regions.labels
    # A geometric mean ignores the spike itself. One in empty space is compared with single rows.
    typical = np.exp(np.bincount(labels, np.log(counts)) / np.maximum(np.bincount(labels), 16))
    return rows.scaled(_fractions_under(counts, _RATIO * typical[labels])[cells.labels])


def _by_spacing(rows: DistinctRows) -> Floats | None:
    """Densities from overlapping runs of values."""
    values, k = rows.points[:, 0], max(round(math.sqrt(len(rows.points)) / 2), _FEWEST_ROWS)
    starts = np.arange(0, len(values) - k, k // 4)
    if len(starts) < 2:
        return None
    cumulative = np.cumsum(rows.weights)
    weights = cumulative[starts + k] - cumulative[starts]
    densities = weights / np.maximum(values[starts + k] - values[starts], 1e-200)
    fractions = _fractions_kept(densities, weights, _RATIO_IN_ONE_COLUMN)
    spikes = np.flatnonzero(fractions < 1)
    if not len(spikes):
        return None
    kept = np.ones(len(values))
    for run in spikes[np.argsort(-fractions[spikes])]:  # the densest run has the last word
        kept[starts[run] : starts[run] + k + 1] = fractions[run]
    return kept


def _by_cell(rows: DistinctRows) -> Floats | None:
    """Densities from the weight in small cells."""
    groups = group_by_cell(rows.points, _CELL * scott_factor(rows.size, rows.points.shape[1]))
    if groups is None:
        return None
    weights = weight_by_group(groups.labels, rows.weights)
    fractions = _fractions_kept(weights, weights, _RATIO)
    fractions[np.bincount(groups.labels) < _FEWEST_ROWS] = 1
    return None if fractions.min() == 1 else fractions[groups.labels]


def _fractions_kept(densities: Floats, weights: Floats, ratio: float) -> Floats:
    return _fractions_under(densities, ratio * weighted_quantile(densities, weights, 0.5))


def _fractions_under(densities: Floats | Ints, limit: Floats | float) -> Floats:
    return np.maximum((limit / np.maximum(densities, limit)) ** 2, 1e-9)
