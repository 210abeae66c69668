"""Where a density lives: each column's bounds, period and transform.

*Kernel coordinates* are the data's values after the transforms, with periods wrapped.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from densest._engine.caching import cached
from densest._engine.sums.boundary.boundary import Boundary
from densest._stats.samples import Samples, Summary
from densest._stats.transforms import Log, Transform
from densest._types import Flags, Floats, Ints
from densest._validation import parameters
from densest._validation.arrays import checked_box
from densest._validation.columns import Columns
from densest._validation.errors import DataError


@dataclass(frozen=True, eq=False)
class Domain:
    """One entry for each column, in the data's units."""

    low: Floats  # -inf for an open side, or 0 under a logarithm
    high: Floats  # inf for an open side
    period: Floats  # 0 for none
    transforms: tuple[Transform | None, ...]

    @cached
    def is_plain(self) -> bool:
        """Whether kernel coordinates are the data's values, without bounds."""
        return not self.transformed and not len(self.boundary.columns)

    @cached
    def transformed(self) -> dict[int, Transform]:
        """The columns that have a transform."""
        return {column: each for column, each in enumerate(self.transforms) if each is not None}

    @cached
    def boundary(self) -> Boundary:
        """The bounds and periods in kernel coordinates."""
        with np.errstate(divide="ignore"):
            low, high = self.forward(np.array([self.low, self.high]))
        # A bound near the end of float64 stands for an open side; its images would overflow.
        low = np.where((low < -1e300) & (self.period == 0), -np.inf, low)
        high = np.where((high > 1e300) & (self.period == 0), np.inf, high)
        return Boundary(low, high, self.period)

    @cached
    def closed_box(self) -> Floats:
        """`(2, d)`: the lowest and highest values that are inside and need no wrapping."""
        box = np.array(
            [self.low, np.where(self.period, np.nextafter(self.high, -np.inf), self.high)]
        )
        for column, transform in self.transformed.items():
            box[0, column] = max(box[0, column], transform.least_value)
        return box

    def of_columns(self, columns: Ints) -> "Domain":
        transforms = tuple(self.transforms[column] for column in columns)
        return Domain(self.low[columns], self.high[columns], self.period[columns], transforms)

    def about(self, summary: Summary) -> "Domain":
        """The same domain, with transforms that keep the digits in which these samples differ."""
        if not self.transformed:
            return self
        quartiles, is_constant = summary.on_rows(_rough_quartiles), summary.constant_columns()
        transforms = tuple(
            each if each is None or is_constant[column] else each.about(*quartiles[:, column])
            for column, each in enumerate(self.transforms)
        )
        return replace(self, transforms=transforms)

    def forward(self, points: Floats) -> Floats:
        """Apply the transforms. Without any, the result is `points` itself."""
        if not self.transformed:
            return points
        result = (
            np.empty_like(points) if len(self.transformed) == points.shape[1] else points.copy()
        )
        for column, transform in self.transformed.items():
            result[:, column] = transform.forward(points[:, column])
        return result

    def inverse(self, points: Floats) -> Floats:
        """Undo the transforms, in place."""
        for column, transform in self.transformed.items():
            points[:, column] = transform.inverse(points[:, column])
        return points

    def log_jacobian(self, points: Floats) -> Floats:
        """What turns a log-density at `points`, in kernel coordinates, into one of the data's."""
        terms = (
            each.log_derivative(points[:, column]) for column, each in self.transformed.items()
        )
        return sum(terms, np.zeros(len(points)))

    def add_jacobian_gradient(self, gradients: Floats, points: Floats) -> None:
        """Add the gradient of `log_jacobian` at `points` to `gradients`."""
        for column, transform in self.transformed.items():
            gradients[:, column] += transform.log_derivative_slope(points[:, column])

    def to_kernel_coordinates(self, queries: Floats) -> tuple[Floats, Flags | None]:
        """The queries that are inside, in kernel coordinates, and their mask (None for all)."""
        if self.is_plain or len(queries) == 0:
            return queries, None
        points, is_inside = queries, None
        columns = self.columns_outside(checked_box(queries, Columns(queries.shape[1])))
        for column in columns:
            if not self.period[column]:
                fits = self._is_inside(queries, column)
                is_inside = fits if is_inside is None else is_inside & fits
        if is_inside is not None:
            points = queries.compress(is_inside, axis=0)
        points = self.forward(points)
        if self.period[columns].any():
            points = self.boundary.fold(points.copy() if points is queries else points)
        return points, is_inside

    def to_data(self, points: Floats) -> Floats:
        """Any points in kernel coordinates as points of the domain, in place."""
        self.inverse(self.boundary.fold(points))
        for column in self.transformed:  # the inverse may round past a bound
            points[:, column].clip(*self.closed_box[:, column], out=points[:, column])
        return points

    def box_in_data(self, box: Floats) -> Floats:
        """Where kernels end up that are centred in the domain, and lie in `box` before folding."""
        box = self.inverse(box.copy())
        wraps = (self.period > 0) & ((box[0] < self.low) | (box[1] > self.high))
        return np.where(wraps, [self.low, self.high], box.clip(self.low, self.high))

    def columns_outside(self, box: Floats) -> list[int]:
        """The columns in which a box of data leaves the domain, or its first period."""
        low, high = self.closed_box
        return ((box[0] < low) | (box[1] > high)).nonzero()[0].tolist()

    def validate(self, samples: Samples) -> Samples:
        """Refuse samples outside the domain, and wrap the periodic columns of their points."""
        columns = [] if self.is_plain else self.columns_outside(samples.box)
        for column in columns:
            if not self.period[column]:
                raise self._outside_error(samples, column)
        if not columns:
            return samples
        is_periodic = self.period > 0
        low, high = np.where(is_periodic, [self.low, self.high], [[-np.inf], [np.inf]])
        Boundary(low, high, self.period).fold(samples.points)
        return replace(samples, box=checked_box(samples.points, samples.columns))

    def as_parameters(self) -> dict[str, Any]:
        """The `bounds`, `period` and `log` that `read_domain` turns into this domain."""
        is_logged = [transform is not None for transform in self.transforms]
        bounds = [
            (None if low == (0 if logged else -np.inf) else low, None if high == np.inf else high)
            for low, high, logged in zip(
                self.low.tolist(), self.high.tolist(), is_logged, strict=True
            )
        ]
        periods = [period or None for period in self.period.tolist()]
        return {
            "bounds": bounds if any(pair != (None, None) for pair in bounds) else None,
            "period": periods if any(periods) else None,
            "log": is_logged if any(is_logged) else False,
        }

    def _is_inside(self, points: Floats, column: int) -> Flags:
        low, high = self.closed_box[:, column]
        return (points[:, column] >= low) & (points[:, column] <= high)

    def _outside_error(self, samples: Samples, column: int) -> DataError:
        row = int(self._is_inside(samples.points, column).argmin())
        value = samples.points[row, column]
        if self.transforms[column] is not None and value <= 0:
            why = (
                "but log needs positive values. Drop such rows, or for data with zeros use "
                "bounds=(0, None) instead of log."
            )
        else:
            why = (
                f"which is outside its bounds ({self.low[column]}, {self.high[column]}). Widen the "
                "bounds, or drop such rows."
            )
        after = f", {samples.columns.label(column)}, {why}"
        return DataError(f"X holds {value} in", samples.input_row(row), after, column)


def _rough_quartiles(samples: Samples, growth: float) -> Floats:
    few = np.sort(samples.points[:: 1 + samples.n // 256], axis=0)
    return few[[len(few) // 4, len(few) // 2, 3 * len(few) // 4]]


@cache
def plain_domain(d: int) -> Domain:
    return Domain(np.full(d, -np.inf), np.full(d, np.inf), np.zeros(d), (None,) * d)


def read_domain(bounds: Any, period: Any, log: Any, columns: Columns) -> Domain:
    """Check the three parameters of these names."""
    if bounds is None and period is None and log is False:
        return plain_domain(columns.count)
    lows, highs = parameters.intervals(bounds, "bounds", columns)
    given_periods = parameters.per_column(period, "period", columns)
    flags = parameters.per_column(log, "log", columns, False)
    periods = np.zeros(columns.count)
    transforms: list[Transform | None] = [None] * columns.count
    for column, (low, high) in enumerate(zip(lows.tolist(), highs.tolist(), strict=True)):
        label, length = columns.label(column), given_periods[column]
        if parameters.flag(flags[column], f"log for {label}"):
            if length is not None:
                raise ValueError(
                    f"{label} has both log and a period, which has no meaning. Give log and "
                    "period one entry for each column, such as log=[True, False]."
                )
            if high <= 0:
                raise ValueError(
                    f"bounds for {label} end at {high}, but log needs positive values."
                )
            lows[column], transforms[column] = max(low, 0), Log()
        elif length is not None:
            length = parameters.positive(length, f"period for {label} (None for no period)")
            if low == -np.inf and high == np.inf:
                low, high = 0.0, length
            if not abs(high - low - length) <= 1e-9 * length + 4e-16 * abs(high) < np.inf:
                raise ValueError(
                    f"bounds for {label} are ({low}, {high}), but must span its period, {length}. "
                    "Give both ends one period apart, or None for (0, period)."
                )
            lows[column], highs[column], periods[column] = low, high, length
    return Domain(lows, highs, periods, tuple(transforms))
