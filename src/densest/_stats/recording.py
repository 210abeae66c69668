"""One account of how the data was recorded, for every automatic choice.

Rows can be equal for three reasons. Rows that *rounding* made equal are separate observations, and
new data will share their values. An *atom* is one value with a probability of its own, such as zero
rainfall. *Repeats*, as in an MCMC chain or a bootstrap sample, are one observation with more
weight; they make leave-one-out favour a bandwidth of 0.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from densest._engine.caching import cached
from densest._engine.neighbours.windows import WindowSum
from densest._stats.duplicates import DistinctRows, RowGroups, merge_sorted_values
from densest._stats.rounding import Rounding, find_rounding, is_new_value
from densest._stats.samples import Samples
from densest._stats.weights import size_from_sums, sort_with_weights, weight_by_group
from densest._types import Flags, Floats, Ints

_ATOM_RATIO = 10  # an atom has over this many times the rows of the typical distinct row
_ATOM_SHARE = 0.05  # of the rows; a smaller atom in one column does not affect the others
_FEW_ROWS = 10  # with fewer distinct rows the data is discrete, and has no repeats
_PROBES = 256


class Recording:
    """What the samples show of their recording, with what the user said in `samples.sampling`."""

    def __init__(self, samples: Samples) -> None:
        self.samples = samples
        self._read_columns: list[DistinctRows] = []

    @cached
    def column_values(self) -> list[DistinctRows]:
        """The sorted, distinct values of each column."""
        return list(self._columns())

    @cached
    def steps(self) -> Floats:
        """Each column's rounding step, or 0."""
        return np.array([each.step for each in self._roundings])

    @cached
    def resolutions(self) -> Floats:
        """Each column's step, or the spacing of its heaps. A kernel needs half as much width."""
        return np.array([each.resolution for each in self._roundings])

    @cached
    def has_repeats(self) -> bool:
        """Whether rows are equal where rounding does not explain it."""
        if not self._has_equal_rows or len(self.distinct_rows.points) < _FEW_ROWS:
            return False
        rows = np.flatnonzero(~self._is_atom)
        counts = self.distinct_rows.counts[rows]
        if any(len(each.points) > 1 for each in compress(self.column_values, self.steps == 0)):
            return bool(counts.max() > 1)  # chance makes no ties in an unrounded column
        probes = slice(None, None, 1 + len(rows) // _PROBES)
        # Tied rows have two votes, however many they are, so that a few heaps cannot decide.
        votes = np.minimum(counts[probes], 2)
        return bool(np.average(self._is_unexplained(rows[probes]), weights=votes) > 0.5)

    @cached
    def distinct_rows(self) -> DistinctRows:
        """Each row's `counts` are the observations on it, repeats included."""
        samples = self.samples
        if samples.columns.count == 1:
            return replace(self.column_values[0], points=self.column_values[0].points[:, None])
        ones = np.ones(samples.n)
        weights = ones if samples.weights is None else samples.weights
        rows = DistinctRows(samples.points, ones, weights, weights**2)
        if all(len(each.points) < samples.n for each in self._columns()):
            labels, first_rows = self._groups
            sums = (weight_by_group(labels, each) for each in (None, weights, rows.squares))
            rows = DistinctRows(samples.points[first_rows], *sums)  # type: ignore[arg-type]
        return rows.counted(samples.sampling)

    @cached
    def observations(self) -> DistinctRows:
        """The distinct rows, with repeats as one sample each, and with atoms cut down.

        A smooth density cannot represent an atom, so it must not decide the smoothing.
        """
        rows = self.distinct_rows
        if self._has_equal_rows and self._is_atom.any():
            kept = np.where(self._is_atom, rows.counts[~self._is_atom].max() / rows.counts, 1)
            rows = rows.scaled(kept)
        return rows.as_single_samples() if self.has_repeats else rows.in_groups(self._dispersion)

    @cached
    def effective_size(self) -> float:
        """The number of independent observations that the rows are worth."""
        size = self.samples.effective_size
        if self.has_repeats:
            rows = self.distinct_rows
            squares = np.where(self._is_atom, rows.squares, rows.weights**2)
            return min(size, size_from_sums(float(rows.weights.sum()), float(squares.sum())))
        if self._dispersion > 1:
            return min(size, self.distinct_rows.in_groups(self._dispersion).size)
        return size

    def of_column_with_atom(self, index: int) -> "Recording | None":
        """The recording of one column on its own, if it has an atom."""
        counts = self.column_values[index].counts
        if counts.max() <= max(_ATOM_RATIO * np.median(counts), _ATOM_SHARE * counts.sum()):
            return None
        column = Recording(self.samples.of_columns([index]))
        return column if column._is_atom.any() else None

    def repeat_labels(self) -> Ints | None:
        """A label 0, 1, ... for each row, which only its repeats share; None without repeats."""
        if not self.has_repeats or len(self.distinct_rows.points) == self.samples.n:
            return None
        labels, first_rows = self._groups
        starts_label = self._is_atom[labels]  # the rows of an atom are separate observations
        starts_label[first_rows] = True
        order = np.argsort(labels, kind="stable")
        result = np.empty_like(labels)
        result[order] = np.cumsum(starts_label[order]) - 1
        return result

    def _columns(self) -> Iterator[DistinctRows]:
        """`column_values`, each sorted only when it is reached."""
        samples = self.samples
        # Weights that are not counts say nothing of rounding, and would make the sort slower.
        weights = (
            samples.weights if samples.sampling.has_counts or samples.columns.count == 1 else None
        )
        for index in range(samples.columns.count):
            if index == len(self._read_columns):
                ordered, terms = sort_with_weights(samples.points[:, index], weights)
                values = merge_sorted_values(ordered, terms, is_new_value(ordered))
                self._read_columns.append(values.counted(samples.sampling))
            yield self._read_columns[index]

    @cached
    def _roundings(self) -> list[Rounding]:
        return [find_rounding(each.points, each.counts) for each in self.column_values]

    @cached
    def _dispersion(self) -> float:
        """The rows for each observation, where rounding in one column also ties different ones."""
        return self._roundings[0].dispersion if self.samples.columns.count == 1 else 1.0

    @cached
    def _has_equal_rows(self) -> bool:
        """False if some column has no ties, which spares continuous data a sort of its rows."""
        return all(each.counts.max() > 1 for each in self._columns())

    @cached
    def _groups(self) -> RowGroups:
        # Ranks, so that values which differ only by arithmetic are equal.
        columns = zip(self.column_values, self.samples.points.T, strict=True)
        labels = np.zeros(self.samples.n, np.int64)
        for values, column in reversed(list(columns)):
            if int(labels.max()) * len(values.points) > 1 << 62:
                labels = np.unique(labels, return_inverse=True)[1]
            labels = (
                labels * len(values.points) + np.searchsorted(values.points, column, "right") - 1
            )
        _, first_rows, labels = np.unique(labels, return_index=True, return_inverse=True)
        return RowGroups(labels, first_rows)

    @cached
    def _is_atom(self) -> Flags:
        """For each distinct row."""
        counts = self.distinct_rows.counts
        is_atom = counts > _ATOM_RATIO * np.median(counts)
        is_atom[is_atom] = self._is_unexplained(np.flatnonzero(is_atom))
        return is_atom

    def _is_unexplained(self, rows: Ints) -> Flags:
        """Under rounding, a row has about as many equals as each neighbouring cell has rows."""
        distinct, steps = self.distinct_rows, self.steps
        counts = distinct.counts[rows]
        if not steps.any() or not len(rows):
            return counts > 1
        # The window holds five cells of the column with most values; uneven steps skip some.
        sizes = [len(each.points) for each in self.column_values]
        widths = np.maximum(steps, 1e-300)
        widths[np.argmax(np.where(steps > 0, sizes, 0))] *= 5
        inside = WindowSum(distinct.points, widths, distinct.counts).weight(distinct.points[rows])
        return counts - 1 > _ATOM_RATIO * (inside - counts) / 4
