"""The training data: its rows on one machine, and the summary that automatic choices read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from densest._engine.caching import cached
from densest._stats.moments import Moments, weighted_moments
from densest._stats.rounding import differ_only_by_rounding
from densest._stats.sampling import UNSTATED, Sampling, autocorrelation_time
from densest._stats.weights import effective_size
from densest._types import Data, Flags, Floats, Ints
from densest._validation.arrays import check_weighted_rows, checked_box, read_table
from densest._validation.columns import Columns
from densest._validation.weights import read_given_weights

Result = TypeVar("Result")


class Summary(ABC):
    """What an automatic choice may ask of the rows of positive weight, wherever they are held.

    `Samples` answers from its own rows, and `densest.distributed` by merging its shards' answers.
    """

    columns: Columns
    box: Floats  # (2, d): each column's lowest and highest value

    @property
    @abstractmethod
    def n(self) -> int:
        """The number of rows."""

    @property
    @abstractmethod
    def effective_size(self) -> float:
        """The number of independent observations that the rows are worth."""

    @property
    @abstractmethod
    def effective_rows(self) -> float:
        """(Σw)² / Σw²: the same, were the weights relative and the rows independent."""

    @abstractmethod
    def moments(self) -> Moments: ...

    @abstractmethod
    def transformed(self, transform: Callable[[Floats], Floats]) -> "Summary":
        """The summary after `transform`, which is increasing in each column."""

    @abstractmethod
    def on_rows(self, rule: "Callable[[Samples, float], Result]") -> Result:
        """`rule(samples, size_ratio)`, for a rule that must see rows.

        The samples may be a random part of the data, whose effective size is `size_ratio` times
        theirs.
        """

    def constant_columns(self) -> Flags:
        return np.array(list(map(differ_only_by_rounding, *self.box.tolist())))


@dataclass(frozen=True, eq=False)
class Samples(Summary):
    """Training data, less its rows of zero weight. The arrays are the model's own."""

    points: Floats  # (n, d)
    weights: Floats | None  # positive, the largest is 1; None where all are equal
    box: Floats
    columns: Columns
    kept: Ints | None = None  # each point's row in the input, if any row was dropped
    dropped: Floats | None = None  # the other rows, in order; they may hold NaN
    sampling: Sampling = UNSTATED

    @classmethod
    def of(
        cls,
        points: Floats,
        weights: Floats | None = None,
        columns: Columns | None = None,
        sampling: Sampling = UNSTATED,
    ) -> "Samples":
        """Samples from arrays that are already clean, with positive weights.

        A weight of 1 stands for `sampling.largest_weight` in the user's units.
        """
        columns = columns or Columns(points.shape[1])
        if weights is not None:
            most = float(weights.max())
            sampling = replace(sampling, largest_weight=sampling.largest_weight * most)
            weights = None if weights.min() == most else weights / most
        return cls(points, weights, checked_box(points, columns), columns, sampling=sampling)

    @property
    def n(self) -> int:
        return len(self.points)

    @property
    def n_input_rows(self) -> int:
        return self.n + (0 if self.dropped is None else len(self.dropped))

    @cached
    def total_weight(self) -> float:
        return float(self.n if self.weights is None else self.weights.sum())

    @property
    def effective_rows(self) -> float:
        return effective_size(self.weights, self.n)

    @property
    def effective_size(self) -> float:
        size = self.effective_rows
        if self.sampling.has_counts:
            size = self.total_weight * self.sampling.largest_weight
        if not self.sampling.is_serial:
            return size
        # A row of a chain is one state, however long the chain stayed in it. Two are always needed.
        return max(min(size, self.effective_rows / self.correlated_rows), min(size, 2))

    @cached
    def correlated_rows(self) -> float:
        """How many consecutive rows are worth one independent row."""
        return autocorrelation_time(self.points) if self.sampling.is_serial and self.n > 3 else 1.0

    def given_weights(self) -> Floats:
        """Counts as they were given, or else relative weights."""
        weights = np.ones(self.n) if self.weights is None else self.weights
        return weights * self.sampling.largest_weight if self.sampling.has_counts else weights

    def moments(self) -> Moments:
        return weighted_moments(self.points, self.weights)

    def transformed(self, transform: Callable[[Floats], Floats]) -> "Samples":
        points = transform(self.points)
        if points is self.points:
            return self
        return replace(self, points=points, box=transform(self.box), kept=None, dropped=None)

    def on_rows(self, rule: "Callable[[Samples, float], Result]") -> Result:
        return rule(self, 1.0)

    def of_rows(self, rows: Ints) -> "Samples":
        weights = None if self.weights is None else self.weights[rows]
        return Samples.of(self.points.take(rows, axis=0), weights, self.columns, self.sampling)

    def of_columns(self, columns: Sequence[int] | Ints) -> "Samples":
        return replace(
            self,
            points=self.points.take(columns, axis=1),
            box=self.box.take(columns, axis=1),
            columns=self.columns.take(columns),
            dropped=None if self.dropped is None else self.dropped.take(columns, axis=1),
        )

    def thinned(self) -> "Samples":
        """Of a chain, rows so far apart that they are nearly independent; else all rows."""
        if not self.sampling.is_serial:
            return self
        fewest = 10 + 3 * self.columns.count
        stride = min(int(self.correlated_rows / 2), self.n // fewest)
        # Each row that is kept stands for one state, whatever its weight meant.
        kept = self.of_rows(np.arange(0, self.n, max(stride, 1)))
        return replace(kept, sampling=Sampling("relative", "none"))

    def with_sampling(self, **changes: Any) -> "Samples":
        return replace(self, sampling=replace(self.sampling, **changes))

    def input_row(self, row: Any) -> Any:
        """The place in the input of a row of `points`, or of each in an array of rows."""
        return row if self.kept is None else self.kept[row]

    def per_input_row(
        self, of_kept: NDArray[Any], of_dropped: Callable[[Floats], NDArray[Any]]
    ) -> NDArray[Any]:
        """Results for `points`, merged in the input's order with `of_dropped(dropped)`.

        A dropped row that is not finite gets NaN, or -1 among integers.
        """
        if self.kept is None or self.dropped is None:
            return of_kept
        blank = np.nan if of_kept.dtype.kind == "f" else -1
        merged = np.full((self.n_input_rows, *of_kept.shape[1:]), blank, of_kept.dtype)
        merged[self.kept] = of_kept
        is_finite = np.isfinite(self.dropped).all(axis=1)
        if is_finite.any():
            rows = np.delete(np.arange(self.n_input_rows), self.kept)
            merged[rows[is_finite]] = of_dropped(self.dropped[is_finite])
        return merged

    def log_remaining_weight(self) -> Floats:
        """For each row, the logarithm of the other rows' total weight."""
        if self.weights is None:
            return np.full(self.n, np.log(self.n - 1))
        remaining = self.total_weight - self.weights
        heaviest = self.weights.argmax()  # the only row whose subtraction can cancel
        remaining[heaviest] = self.weights[:heaviest].sum() + self.weights[heaviest + 1 :].sum()
        return np.log(remaining)


def read_samples(
    X: Data, sample_weight: Data = None, sampling: Sampling = UNSTATED, copy: bool = True
) -> Samples:
    """Check the arguments of `fit`. Without `copy`, the points may be the caller's own array."""
    table, columns = read_table(X)
    weights = None
    if sample_weight is not None:
        given, least, most = read_given_weights(sample_weight, len(table))
        weights = None if least == most else given / most
        sampling = replace(sampling, largest_weight=most)
    if weights is None or weights.all():
        points = np.empty_like(table) if copy else table
        box = checked_box(table, columns, points if copy else None)
        return Samples(points, weights, box, columns, sampling=sampling)
    check_weighted_rows(table, columns, weights)
    kept = np.flatnonzero(weights)
    samples = Samples.of(table[kept], weights[kept], columns, sampling)
    return replace(samples, kept=kept, dropped=table[weights == 0])
