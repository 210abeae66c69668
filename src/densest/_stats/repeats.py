"""Why rows are equal: by rounding, as an atom, or as repeats of one observation.

Rows that rounding made equal are separate samples, and new data will share their values. An *atom*
is one value with a probability of its own, such as zero rainfall. *Repeats*, as in an MCMC chain or
a bootstrap sample, are one sample with more weight; they make leave-one-out favour h → 0.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from densest._engine.neighbours.windows import WindowSum
from densest._stats.duplicates import DistinctRows, group_equal_rows
from densest._types import Flags, Floats, Ints

_ATOM_OVER_NEIGHBOURS = 4  # an atom has over this many times the rows of the values beside it
_ATOM_OVER_MEAN = 10  # or, where neighbours are not known, of the mean distinct row
_SMALL_COUNT = 8  # so many equal rows can be chance, whatever lies beside them
_EXCESS_OVER_CHANCE = 3  # equal rows are repeats where they exceed what rounding explains this much
_FEWEST_DISTINCT = 10  # with fewer effective distinct rows the data is discrete, and has no repeats


def is_atom(counts: Floats, neighbour_counts: Floats, margin: float = 0.0) -> Flags:
    return counts > _ATOM_OVER_NEIGHBOURS * neighbour_counts + margin


def discount_column(distinct: DistinctRows, step: float) -> DistinctRows:
    """Discount the ties of a sorted column that rounding to `step` does not explain."""
    values, counts = distinct.points, distinct.counts

    def neighbour_counts(rows: Ints) -> Floats:
        cumulative = np.concatenate(([0], np.cumsum(counts)))
        edges = values[rows] + step * np.array([[-1.1], [-0.9], [0.9], [1.1]])
        one_step_away = np.diff(cumulative[np.searchsorted(values, edges)], axis=0)[::2].mean(
            axis=0
        )
        # After a logarithm the step drifts, but still changes little from one gap to the next.
        sides = np.clip([rows - 1, rows + 1], 0, len(values) - 1)
        gaps = abs(values[sides] - values[rows])
        is_even = (gaps.min(axis=0) > 0.8 * gaps.max(axis=0)) & (counts[sides].min(axis=0) > 1)
        return np.maximum(one_step_away, is_even * counts[sides].mean(axis=0))

    return _discount(distinct, neighbour_counts)


def discount_rows(distinct: DistinctRows, steps: Floats) -> DistinctRows:
    """Discount the equal rows of a table that rounding to `steps` does not explain."""

    def neighbour_counts(rows: Ints) -> Floats:
        # The window holds a row's cell and its two neighbours along the most finely rounded column.
        widths = steps / 2
        widths[np.argmin(steps)] *= 6
        inside = WindowSum(distinct.points, widths, distinct.counts).weight(distinct.points[rows])
        return (inside - distinct.counts[rows]) / 2

    return _discount(distinct, neighbour_counts)


def _discount(distinct: DistinctRows, neighbour_counts: Callable[[Ints], Floats]) -> DistinctRows:
    """Rounding alone gives a row about as many duplicates as a neighbouring cell has rows.

    An atom is cut down to near that count. If the excess is general, the rows are repeats, and each
    distinct row becomes one weighted sample.
    """
    if distinct.counts.max() == 1:
        return distinct
    is_frequent = distinct.counts > _SMALL_COUNT
    stride = 1 + len(is_frequent) // 8192  # the other rows are subsampled
    keys = np.arange(len(is_frequent)) if distinct.keys is None else distinct.keys
    rows = np.flatnonzero(is_frequent | (keys % stride == 0))
    neighbours, counts = neighbour_counts(rows), distinct.counts[rows]
    if (atoms := is_atom(counts, neighbours, _SMALL_COUNT)).any():
        kept = np.ones(len(is_frequent))
        kept[rows[atoms]] = (1.5 * neighbours[atoms] + _SMALL_COUNT / 2) / counts[atoms]
        distinct = replace(
            distinct,
            counts=kept * distinct.counts,
            weights=kept * distinct.weights,
            squares=kept * distinct.squares,
        )
        counts = distinct.counts[rows]
    n = distinct.counts.sum()
    tied_pairs = np.einsum("i,i", distinct.counts, distinct.counts) - n
    neighbour_pairs = counts * np.minimum(neighbours, _ATOM_OVER_NEIGHBOURS * counts + _SMALL_COUNT)
    by_chance = (neighbour_pairs * np.where(is_frequent[rows], 1, stride)).sum()
    # The excess must be more than a density's curvature gives, more than noise, and over 2% of n.
    allowed = max(0.3 * by_chance, 4 * math.sqrt(3 * by_chance + 1), 0.02 * n)
    if tied_pairs - by_chance > allowed and n**2 / (tied_pairs + n) >= _FEWEST_DISTINCT:
        return distinct.as_single_samples()
    return distinct


def label_repeats(points: Floats, log_density: Floats) -> Ints | None:
    """A label 0, 1, ... for each row, which its repeats share; None where there are no repeats.

    `log_density` is the leave-one-out estimate at the rows, from which chance ties are predicted.
    """
    n, log_cell_volume = len(points), 0.0
    for column in points.T:
        gaps = np.diff(np.sort(column))
        if gaps.all():
            return None
        if gaps.any():  # the rounding step, or else a length that few pairs are closer than
            log_cell_volume += np.log(np.quantile(gaps[gaps > 0], 0.1, method="lower"))
    labels, first_rows = group_equal_rows(points)
    sizes = np.bincount(labels)
    counts = sizes[labels]
    in_atom = counts > _ATOM_OVER_MEAN * sizes.mean()
    # Duplicates put spikes in the estimate, so no row may explain more than the mean count.
    by_chance = n * np.exp(np.minimum(log_density + log_cell_volume, np.log(counts.mean() / n)))
    if len(sizes) == 1 or (counts - 1 - _EXCESS_OVER_CHANCE * by_chance)[~in_atom].sum() <= 0:
        return None
    # The rows of an atom are separate samples, so each gets a label of its own.
    order = np.argsort(labels, kind="stable")
    starts_label = in_atom.copy()
    starts_label[first_rows] = True
    labels[order] = np.cumsum(starts_label[order]) - 1
    return labels
