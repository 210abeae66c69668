"""Equal rows: those that rounding made are separate samples, and the others are copies of one."""

import math
from dataclasses import dataclass

import numpy as np

from densest._compiled import row_hashes
from densest._engine.windows import WindowSum
from densest._types import Flags, Floats

# Standardized rows that agree to this are equal.
_RESOLUTION = 2.0**-40
# With fewer effective distinct rows the data is discrete, and the rounding floor is guard enough.
_FEWEST_DISTINCT = 10


@dataclass(slots=True)
class Distinct:
    """Distinct rows. Each stands for `counts` samples, with Σw in `weights` and Σw² in `squares`."""

    points: Floats
    counts: Floats
    weights: Floats
    squares: Floats

    @property
    def size(self) -> float:
        """The effective sample size."""
        return float(self.weights.sum() ** 2 / self.squares.sum())

    @property
    def has_ties(self) -> bool:
        return bool(self.counts.max() > 1)

    def select(self, rows: Flags) -> "Distinct":
        return Distinct(
            self.points[rows], self.counts[rows], self.weights[rows], self.squares[rows]
        )

    def as_single_samples(self) -> "Distinct":
        return Distinct(self.points, np.ones(len(self.points)), self.weights, self.weights**2)


def merge_runs(ordered: Floats, weights: Floats | None, is_new: Flags) -> Distinct:
    """The distinct values of a sorted column; `is_new` tells which differ from the one before."""
    if is_new.all():
        return _without_ties(ordered, weights)
    edges = np.flatnonzero(np.concatenate(([True], is_new, [True])))
    starts, counts = edges[:-1], np.diff(edges).astype(float)
    if weights is None:
        return Distinct(ordered[starts], counts, counts, counts)
    sums = np.add.reduceat(weights, starts), np.add.reduceat(weights**2, starts)
    return Distinct(ordered[starts], counts, *sums)


def merge_rows(points: Floats, weights: Floats | None) -> Distinct:
    """The distinct rows of a standardized table, in the order of their first appearance."""
    hashes = row_hashes.row_hashes(points, _RESOLUTION)
    ordered = np.sort(hashes)
    is_new = ordered[1:] != ordered[:-1]
    if is_new.all():
        return _without_ties(points, weights)
    order = np.argsort(hashes)
    runs = merge_runs(order.astype(float), None if weights is None else weights[order], is_new)
    first = np.minimum.reduceat(order, np.flatnonzero(np.concatenate(([True], is_new))))
    by_row = np.argsort(first)
    sums = (array[by_row] for array in (runs.counts, runs.weights, runs.squares))
    return Distinct(points[first[by_row]], *sums)


def _without_ties(points: Floats, weights: Floats | None) -> Distinct:
    ones = np.ones(len(points))
    if weights is None:
        return Distinct(points, ones, ones, ones)
    return Distinct(points, ones, weights, weights**2)


def discount_column(distinct: Distinct, step: float) -> Distinct:
    """Discount the ties of a sorted column that rounding to `step` does not explain."""
    if not distinct.has_ties:
        return distinct
    values, counts = distinct.points, distinct.counts
    # Where ties are few, looking only at them is quick, and they cannot matter unless heaped.
    if counts.max() <= 8 and counts.sum() < 1.002 * len(counts):
        return distinct
    below = np.concatenate(([0], np.cumsum(counts)))
    on_lattice = sum(
        below[np.searchsorted(values, values + (side + 0.1) * step)]
        - below[np.searchsorted(values, values + (side - 0.1) * step)]
        for side in (-1, 1)
    )
    # After a logarithm the step drifts, but still changes little from one gap to the next.
    gaps = np.diff(values)
    is_even = np.minimum(gaps[1:], gaps[:-1]) > 0.8 * np.maximum(gaps[1:], gaps[:-1])
    is_even &= (counts[2:] > 1) & (counts[:-2] > 1)
    drifting = np.zeros(len(values))
    drifting[1:-1] = is_even * (counts[2:] + counts[:-2])
    return _discount(distinct, np.maximum(on_lattice, drifting) / 2)


def discount_rows(distinct: Distinct, steps: Floats, n_threads: int | None) -> Distinct:
    """Discount the equal rows of a table that rounding to `steps` does not explain."""
    if not distinct.has_ties:
        return distinct
    # The window holds a row's cell and its two neighbours along the most finely rounded column.
    widths = steps / 2
    widths[np.argmin(steps)] *= 6
    windows = WindowSum(distinct.points, widths, distinct.counts)
    inside = windows.weight(distinct.points, n_threads=n_threads)
    return _discount(distinct, (inside - distinct.counts) / 2)


def _discount(distinct: Distinct, beside: Floats) -> Distinct:
    """Rounding alone gives a row about as many twins as each neighbouring cell has rows, `beside`.

    A lone heap far above that, such as the zeros of a zero-inflated column, is cut down. If the
    excess is general, as in an MCMC chain, each distinct row becomes one weighted sample.
    """
    counts = np.where(distinct.counts > 4 * beside + 8, 1.5 * beside + 4, distinct.counts)
    kept = counts / distinct.counts
    capped = Distinct(distinct.points, counts, distinct.weights * kept, distinct.squares * kept)
    n, tied_pairs = counts.sum(), (counts * (counts - 1)).sum()
    by_chance = (counts * np.minimum(beside, 4 * counts + 8)).sum()
    allowed = max(0.3 * by_chance, 4 * math.sqrt(3 * by_chance + 1), 0.02 * n)
    if tied_pairs - by_chance > allowed and n**2 / (tied_pairs + n) >= _FEWEST_DISTINCT:
        return capped.as_single_samples()
    return capped
