"""Finding equal rows."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from densest._compiled import row_hashes
from densest._stats.sampling import Sampling
from densest._stats.subsample import RESOLUTION, RowKeys, sample_by_keys
from densest._stats.weights import size_from_sums, weight_by_group
from densest._types import Flags, Floats, Ints

_WIDEST_RUN = 1 / 1000  # of the interquartile range; the narrowest pilot bandwidth is wider


class RowGroups(NamedTuple):
    """Groups of equal rows, numbered in an order that does not depend on that of the rows."""

    labels: Ints  # each row's group
    first_rows: Ints  # each group's first row


def group_equal_rows(points: Floats) -> RowGroups:
    order = np.lexsort(points.T)
    ordered = points[order]
    return _groups(order, (ordered[1:] != ordered[:-1]).any(axis=1))


def group_by_cell(points: Floats, cell: float) -> RowGroups | None:
    """Groups of the rows in one cell of a grid; None if each row is alone in its cell.

    It sorts one 64-bit hash for each row, which is much quicker than sorting the rows.
    """
    d = points.shape[1]
    hashes = row_hashes.row_hashes(points, np.zeros(d), np.full(d, cell), np.arange(d))
    ordered = np.sort(hashes)
    is_new = ordered[1:] != ordered[:-1]
    return None if is_new.all() else _groups(np.argsort(hashes), is_new)


def count_distinct_rows(points: Floats, enough: int) -> int:
    """How many rows differ, counted no further than is needed to reach `enough`."""
    rows = 2 * enough
    while (count := len(group_equal_rows(points[:rows]).first_rows)) < enough and rows < len(
        points
    ):
        rows *= 8
    return count


def _groups(order: Ints, is_new: Flags) -> RowGroups:
    is_first = np.append(True, is_new)
    labels = np.empty(len(order), np.int64)
    labels[order] = np.cumsum(is_first) - 1
    return RowGroups(labels, np.minimum.reduceat(order, np.flatnonzero(is_first)))


@dataclass(frozen=True, eq=False)
class DistinctRows:
    """Each row stands for `counts` samples, with Σw in `weights` and Σw² in `squares`."""

    points: Floats
    counts: Floats
    weights: Floats
    squares: Floats
    keys: RowKeys | None = None  # needed only for subsamples

    @property
    def size(self) -> float:
        """The effective sample size."""
        return size_from_sums(float(self.weights.sum()), float(self.squares.sum()))

    def select(self, rows: Flags | Ints) -> "DistinctRows":
        return DistinctRows(*(getattr(self, field.name)[rows] for field in fields(self)))

    def joined(self, other: "DistinctRows") -> "DistinctRows":
        pairs = ((getattr(self, field.name), getattr(other, field.name)) for field in fields(self))
        return DistinctRows(*map(np.concatenate, pairs))

    def draw(self, count: float, stream: int) -> tuple[Ints, Floats]:
        """About `count` rows drawn by weight, and weights with which they stand for all rows."""
        assert self.keys is not None
        rows, probabilities = sample_by_keys(self.weights, self.keys, count, stream)
        return rows, self.weights[rows] / probabilities

    def subsample(self, count: float) -> "DistinctRows":
        if len(self.points) <= count:
            return self
        rows, weights = self.draw(count, stream=0)
        part = self.select(rows)
        # Leaving one sample out of a row must leave the same weight of duplicates as before.
        duplicates = part.weights - part.squares / part.weights
        return replace(part, weights=weights, squares=weights * (weights - duplicates))

    def scaled(self, fractions: Floats) -> "DistinctRows":
        """As if only these fractions of each row's samples had been recorded."""
        counts, weights = fractions * self.counts, fractions * self.weights
        return replace(self, counts=counts, weights=weights, squares=fractions * self.squares)

    def counted(self, sampling: Sampling) -> "DistinctRows":
        """Where weights are counts, a row is that many observations of equal weight."""
        if not sampling.has_counts:
            return self
        counts = self.weights * sampling.largest_weight
        counts = np.where(abs(counts - np.rint(counts)) < 1e-9 * counts, np.rint(counts), counts)
        weights = counts / sampling.largest_weight
        return DistinctRows(self.points, counts, weights, weights / sampling.largest_weight)

    def in_groups(self, size: float) -> "DistinctRows":
        """With each `size` samples of a row as one."""
        if size == 1:
            return self
        counts = np.maximum(self.counts / size, 1)
        return replace(self, counts=counts, squares=self.squares * (self.counts / counts))

    def as_single_samples(self) -> "DistinctRows":
        """Each row as one sample, which has the weight of all its duplicates."""
        return replace(self, counts=np.ones(len(self.points)), squares=self.weights**2)


def merge_sorted_values(ordered: Floats, weights: Floats | None, is_new: Flags) -> DistinctRows:
    """The distinct values of a sorted column; `is_new` tells which differ from the one before."""
    if is_new.all():
        return _without_duplicates(ordered, weights)
    edges = np.flatnonzero(np.concatenate(([True], is_new, [True])))
    starts, counts = edges[:-1], np.diff(edges).astype(float)
    if weights is None:
        return DistinctRows(ordered[starts], counts, counts, counts)
    sums = np.add.reduceat(weights, starts), np.add.reduceat(weights**2, starts)
    return DistinctRows(ordered[starts], counts, *sums)


def merge_neighbours(rows: DistinctRows, count: int) -> DistinctRows:
    """Fewer rows for a sorted column: it is cut into `count` runs, and each moves to its middle.

    The tails stay as they are, as far in as their runs are wide enough to show.
    """
    values, n = rows.points[:, 0], len(rows.points)
    run = n // count | 1
    if run == 1:
        return rows
    first = next(each for each in range(1, n) if (n - 2 * each) % run == 0)  # as many at each end
    starts = np.arange(first, n - first, run)
    widest = (values[n - 1 - n // 4] / 2 - values[n // 4] / 2) * _WIDEST_RUN
    narrow = starts[values[starts + run - 1] / 2 - values[starts] / 2 <= widest]
    if len(narrow) < 0.75 * len(starts):  # too little would be saved
        return rows
    start, stop = narrow[0], narrow[-1] + run

    def with_ends(values: Floats, middle: Floats) -> Floats:
        return np.concatenate([values[:start], middle, values[stop:]])

    # Without weights or ties the three are one array, which is summed once.
    terms = {id(each): each for each in (rows.counts, rows.weights, rows.squares)}
    sums = {
        key: with_ends(each, np.einsum("ij->i", each[start:stop].reshape(-1, run)))
        for key, each in terms.items()
    }
    points = with_ends(rows.points, rows.points[start + run // 2 : stop : run])
    return DistinctRows(
        points, sums[id(rows.counts)], sums[id(rows.weights)], sums[id(rows.squares)]
    )


def merge_rows(points: Floats, weights: Floats | None) -> DistinctRows:
    """The distinct rows of a standardized table, in the order of their first appearance."""
    groups = group_by_cell(points, RESOLUTION)
    if groups is None:
        return _without_duplicates(points, weights)
    order = np.argsort(groups.first_rows)
    terms = (None, weights, None if weights is None else weights**2)
    sums = (weight_by_group(groups.labels, each)[order] for each in terms)
    return DistinctRows(points[groups.first_rows[order]], *sums)  # type: ignore[arg-type]


def _without_duplicates(points: Floats, weights: Floats | None) -> DistinctRows:
    ones = np.ones(len(points))
    if weights is None:
        return DistinctRows(points, ones, ones, ones)
    return DistinctRows(points, ones, weights, weights**2)
