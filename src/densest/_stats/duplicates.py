"""Equal rows: those that rounding made are separate samples, and the others are copies of one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from densest._compiled import row_hashes
from densest._engine.neighbours.windows import WindowSum
from densest._stats.subsample import RESOLUTION, RowKeys, poisson_sample
from densest._types import Flags, Floats, Ints

# With fewer effective distinct rows the data is discrete, and the rounding floor is guard enough.
_FEWEST_DISTINCT = 10
# So many copies of a row are no heap, whatever lies beside them.
_SMALL_COUNT = 8


@dataclass(slots=True)
class DistinctRows:
    """Distinct rows. Each stands for `counts` samples, with Σw `weights` and Σw² `squares`."""

    points: Floats
    counts: Floats
    weights: Floats
    squares: Floats
    # One for each row, to draw by. Empty for the plug-in rules, which draw none.
    keys: RowKeys = field(default_factory=lambda: np.empty(0, np.uint64))

    @property
    def size(self) -> float:
        """The effective sample size."""
        return float(self.weights.sum() ** 2 / self.squares.sum())

    def select(self, rows: Flags | Ints) -> "DistinctRows":
        return DistinctRows(*(getattr(self, name)[rows] for name in self.__slots__))

    def subsample(self, count: float) -> "DistinctRows":
        """About `count` of the rows, weighted to stand for them all."""
        if len(self.points) <= count:
            return self
        rows, probabilities = poisson_sample(self.weights, self.keys, count, draw=0)
        part = self.select(rows)
        # A row's twins are thinned like the other rows: on average they keep their weight.
        twins = part.weights - part.squares / part.weights
        part.weights /= probabilities
        part.squares = part.weights * (part.weights - twins)
        return part

    def as_single_samples(self) -> "DistinctRows":
        return replace(self, counts=np.ones(len(self.points)), squares=self.weights**2)


def merge_runs(ordered: Floats, weights: Floats | None, is_new: Flags) -> DistinctRows:
    """The distinct values of a sorted column; `is_new` tells which differ from the one before."""
    if is_new.all():
        return _without_ties(ordered, weights)
    edges = np.flatnonzero(np.concatenate(([True], is_new, [True])))
    starts, counts = edges[:-1], np.diff(edges).astype(float)
    if weights is None:
        return DistinctRows(ordered[starts], counts, counts, counts)
    sums = np.add.reduceat(weights, starts), np.add.reduceat(weights**2, starts)
    return DistinctRows(ordered[starts], counts, *sums)


def merge_rows(points: Floats, weights: Floats | None) -> DistinctRows:
    """The distinct rows of a standardized table, in the order of their first appearance."""
    d = points.shape[1]
    hashes = row_hashes.row_hashes(points, np.zeros(d), np.full(d, RESOLUTION), np.arange(d))
    ordered = np.sort(hashes)
    is_new = ordered[1:] != ordered[:-1]
    if is_new.all():
        return _without_ties(points, weights)
    order = np.argsort(hashes)
    runs = merge_runs(order.astype(float), None if weights is None else weights[order], is_new)
    first = np.minimum.reduceat(order, np.flatnonzero(np.concatenate(([True], is_new))))
    by_row = np.argsort(first)
    return DistinctRows(
        points[first[by_row]], runs.counts[by_row], runs.weights[by_row], runs.squares[by_row]
    )


def _without_ties(points: Floats, weights: Floats | None) -> DistinctRows:
    ones = np.ones(len(points))
    if weights is None:
        return DistinctRows(points, ones, ones, ones)
    return DistinctRows(points, ones, weights, weights**2)


def discount_column(distinct: DistinctRows, step: float) -> DistinctRows:
    """Discount the ties of a sorted column that rounding to `step` does not explain."""
    values, counts = distinct.points, distinct.counts

    def beside(rows: Ints) -> Floats:
        below = np.concatenate(([0], np.cumsum(counts)))
        edges = values[rows] + step * np.array([[-1.1], [-0.9], [0.9], [1.1]])
        on_lattice = np.diff(below[np.searchsorted(values, edges)], axis=0)[::2].mean(axis=0)
        # After a logarithm the step drifts, but still changes little from one gap to the next.
        sides = np.clip([rows - 1, rows + 1], 0, len(values) - 1)
        gaps = abs(values[sides] - values[rows])
        is_even = (gaps.min(axis=0) > 0.8 * gaps.max(axis=0)) & (counts[sides].min(axis=0) > 1)
        return np.maximum(on_lattice, is_even * counts[sides].mean(axis=0))

    return _discount(distinct, beside)


def discount_rows(distinct: DistinctRows, steps: Floats, n_threads: int | None) -> DistinctRows:
    """Discount the equal rows of a table that rounding to `steps` does not explain."""

    def beside(rows: Ints) -> Floats:
        # The window holds a row's cell and its two neighbours along the most finely rounded column.
        widths = steps / 2
        widths[np.argmin(steps)] *= 6
        windows = WindowSum(distinct.points, widths, distinct.counts)
        inside = windows.weight(distinct.points[rows], n_threads=n_threads)
        return (inside - distinct.counts[rows]) / 2

    return _discount(distinct, beside)


def _discount(distinct: DistinctRows, beside: Callable[[Ints], Floats]) -> DistinctRows:
    """Rounding alone gives a row about as many twins as a cell `beside` it has rows.

    A lone heap far above that, such as the zeros of a zero-inflated column, is cut down. If the
    excess is general, as in an MCMC chain, each distinct row becomes one weighted sample.
    """
    if distinct.counts.max() == 1:
        return distinct
    is_heap = distinct.counts > _SMALL_COUNT
    stride = 1 + len(is_heap) // 8192
    places = distinct.keys if len(distinct.keys) else np.arange(len(is_heap))
    rows = np.flatnonzero(is_heap | (places % stride == 0))
    near, counts = beside(rows), distinct.counts[rows]
    if (is_lone := counts > 4 * near + _SMALL_COUNT).any():
        kept = np.ones(len(is_heap))
        kept[rows[is_lone]] = (1.5 * near[is_lone] + _SMALL_COUNT / 2) / counts[is_lone]
        distinct = replace(
            distinct,
            counts=kept * distinct.counts,
            weights=kept * distinct.weights,
            squares=kept * distinct.squares,
        )
        counts = distinct.counts[rows]

    n = distinct.counts.sum()
    tied_pairs = np.einsum("i,i", distinct.counts, distinct.counts) - n
    pairs_beside = counts * np.minimum(near, 4 * counts + _SMALL_COUNT)
    by_chance = (pairs_beside * np.where(is_heap[rows], 1, stride)).sum()
    # The excess must be more than a density's curvature gives, more than noise, and matter.
    allowed = max(0.3 * by_chance, 4 * math.sqrt(3 * by_chance + 1), 0.02 * n)
    if tied_pairs - by_chance > allowed and n**2 / (tied_pairs + n) >= _FEWEST_DISTINCT:
        return distinct.as_single_samples()
    return distinct
