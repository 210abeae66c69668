"""Where a density lives: each column's bounds, period and scale.

The kernel's coordinates are the data's, with logarithms taken and periods wrapped.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from densest._compiled import images as compiled
from densest._types import Flags, Floats, Ints
from densest._validation import parameters
from densest._validation.arrays import Names, Samples, column_label, column_ranges

LOW, HIGH, PERIOD, LOGGED = range(4)
_TINY, _HUGE = np.finfo(np.float64).smallest_subnormal, np.finfo(np.float64).max


class Domain:
    """`limits` is `(4, d)`: lows, highs, periods (0 for none), and 1 for a logged column."""

    def __init__(self, limits: Floats) -> None:
        self.limits = limits
        self.logged: Ints = np.flatnonzero(limits[LOGGED])
        self.is_periodic: Flags = limits[PERIOD] > 0
        # Lows, highs and periods in the kernel's coordinates.
        self.table = limits[:LOGGED].copy()
        with np.errstate(divide="ignore"):
            self.table[:PERIOD, self.logged] = np.log(limits[:PERIOD, self.logged])
        # A bound near the end of float64 stands for an open side; its images would overflow.
        is_open = (self.table[:PERIOD] * [[-1.0], [1.0]] > 1e300) & ~self.is_periodic
        self.table[:PERIOD] = np.where(is_open, [[-np.inf], [np.inf]], self.table[:PERIOD])
        self.imaged: Ints = np.flatnonzero(np.isfinite(self.table[:PERIOD]).any(axis=0))
        # The closed range of the values that need no wrapping and are not outside.
        self.closed = limits[:PERIOD].copy()
        self.closed[LOW, self.logged] = np.maximum(limits[LOW, self.logged], _TINY)
        self.closed[HIGH] = np.where(
            self.is_periodic, np.nextafter(limits[HIGH], -np.inf), limits[HIGH]
        )

    @classmethod
    def plain(cls, d: int) -> "Domain":
        return cls(np.repeat([[-np.inf], [np.inf], [0.0], [0.0]], d, axis=1))

    def of_columns(self, columns: Ints) -> "Domain":
        return Domain(self.limits.take(columns, axis=1))

    def limits_if_any(self) -> Floats | None:
        return self.limits if len(self.imaged) or len(self.logged) else None

    def enter(self, queries: Floats, n_threads: int | None) -> tuple[Floats, Flags | None]:
        """The queries that are inside, in the kernel's coordinates, and which (None for all)."""
        if len(queries) == 0:
            return queries, None
        points, inside = queries, None
        strays = self.stray_columns(column_ranges(queries, None, n_threads))
        for column in strays:
            if not self.is_periodic[column]:
                low, high = self.closed[:, column]
                fits = (queries[:, column] >= low) & (queries[:, column] <= high)
                inside = fits if inside is None else inside & fits
        if inside is not None:
            points = queries.compress(inside, axis=0)
        points = self.take_logs(points)
        if any(self.is_periodic[column] for column in strays):
            points = self.fold(points.copy() if points is queries else points)
        return points, inside

    def stray_columns(self, box: Floats) -> list[int]:
        """The columns in which a box leaves the domain, or its first period."""
        strays = (box[0] < self.closed[LOW]) | (box[1] > self.closed[HIGH])
        return strays.nonzero()[0].tolist()

    def take_logs(self, points: Floats) -> Floats:
        if len(self.logged) == 0:
            return points
        if len(self.logged) == points.shape[1]:
            return np.log(points)
        points = points.copy()
        points[:, self.logged] = np.log(points[:, self.logged])
        return points

    def fold(self, points: Floats, signs: NDArray[np.int8] | None = None) -> Floats:
        """Mirror and wrap points of the kernel's space into the domain, in place."""
        if len(self.imaged):
            compiled.fold(points, self.table, signs)
        return points

    def leave(self, points: Floats) -> Floats:
        """Points of the kernel's space as points of the domain in the data's units, in place."""
        self.fold(points)
        for column in self.logged:
            low, high = self.closed[:, column]
            with np.errstate(over="ignore"):
                points[:, column] = np.exp(points[:, column]).clip(low, min(high, _HUGE))
        return points

    def cover(self, box: Floats) -> Floats:
        """Where bumps that are centred in the domain and lie in `box` end up, in data units."""
        box = box.copy()
        with np.errstate(over="ignore"):
            box[:, self.logged] = np.exp(box[:, self.logged]).clip(_TINY, _HUGE)
        low, high = self.limits[:PERIOD]
        wraps = self.is_periodic & ((box[0] < low) | (box[1] > high))
        return np.where(wraps, self.limits[:PERIOD], box.clip(low, high))

    def log_jacobian(self, points: Floats) -> Floats:
        """What turns a log-density at `points` of the kernel's space into one of the data's."""
        return -sum((points[:, column] for column in self.logged), np.zeros(len(points)))

    def admit(self, samples: Samples) -> None:
        """Refuse samples outside the domain, and wrap the periodic columns in place."""
        strays = self.stray_columns(samples.box)
        for column in strays:
            if not self.is_periodic[column]:
                raise self._outside_error(samples, column)
        if strays:
            wrapping = np.where(self.is_periodic, self.table, [[-np.inf], [np.inf], [0.0]])
            compiled.fold(samples.points, np.ascontiguousarray(wrapping), None)
            samples.box = column_ranges(samples.points, None, 1)

    def _outside_error(self, samples: Samples, column: int) -> ValueError:
        values = samples.points[:, column]
        low, high = self.closed[:, column]
        index = int(np.argmax((values < low) | (values > high)))
        row = index if samples.kept is None else samples.kept[index]
        found = f"X holds {values[index]} in row {row}, {samples.column(column)}"
        if self.limits[LOGGED, column] and values[index] <= 0:
            return ValueError(
                f"{found}, but log needs positive values. Drop such rows, or for data with zeros "
                "use bounds=(0, None) instead of log."
            )
        low, high = self.limits[:PERIOD, column]
        return ValueError(
            f"{found}, which is outside its bounds ({low}, {high}). Widen the bounds, or drop "
            "such rows."
        )


def read_limits(bounds: Any, period: Any, log: Any, d: int, names: Names | None) -> Floats | None:
    """Check the three parameters, and give `Domain`'s limits; None if every column is plain."""
    if bounds is None and period is None and log is False:
        return None
    limits = np.zeros((4, d))
    limits[:PERIOD] = parameters.intervals(bounds, "bounds", d, names)
    periods, flags = _per_column(period, "period", d), _per_column(log, "log", d)
    for column in range(d):
        label = column_label(column, names)
        low, high = limits[:PERIOD, column].tolist()
        if parameters.flag(flags[column], f"log for {label}"):
            if periods[column] is not None:
                raise ValueError(
                    f"{label} has both log and a period, which has no meaning. Give log and "
                    "period one entry for each column, such as log=[True, False]."
                )
            if high <= 0:
                raise ValueError(
                    f"bounds for {label} end at {high}, but log needs positive values."
                )
            limits[:, column] = max(low, 0), high, 0, 1
        elif periods[column] is not None:
            length = parameters.positive(
                periods[column], f"period for {label} (None for no period)"
            )
            if low == -np.inf and high == np.inf:
                low, high = 0.0, length
            if not abs(high - low - length) <= 1e-9 * length + 4e-16 * abs(high) < np.inf:
                raise ValueError(
                    f"bounds for {label} are ({low}, {high}), but must span its period, {length}. "
                    "Give both ends one period apart, or None for (0, period)."
                )
            limits[:, column] = low, high, length, 0
    return limits if np.isfinite(limits[:PERIOD]).any() else None


def as_parameters(limits: Floats | None) -> dict[str, Any]:
    """The `bounds`, `period` and `log` that give these limits."""
    if limits is None:
        return {"bounds": None, "period": None, "log": False}
    bounds = [
        (None if low == -np.inf or (logged and low == 0) else low, None if high == np.inf else high)
        for low, high, _, logged in limits.T.tolist()
    ]
    return {
        "bounds": bounds if any(pair != (None, None) for pair in bounds) else None,
        "period": [each or None for each in limits[PERIOD].tolist()]
        if any(limits[PERIOD])
        else None,
        "log": (limits[LOGGED] > 0).tolist() if any(limits[LOGGED]) else False,
    }


def _per_column(value: Any, name: str, d: int) -> list[Any]:
    if not parameters.is_sequence(value):
        return [value] * d
    if len(value) != d:
        raise ValueError(
            f"{name} has {len(value)} entries; give one value, or one for each of {d} column(s)."
        )
    return list(value)
