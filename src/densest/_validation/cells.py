"""One column of a mixed table: numbers, categories, dates or durations, with missing cells."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Complex
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from densest._types import Flags, Floats
from densest._validation.errors import DataError
from densest._validation.numbers import array_as_floats, is_missing

Holds = Literal["numbers", "categories", "dates", "durations"]


@dataclass(frozen=True, eq=False)
class Cells:
    """A column's values, exactly as given. They may be the caller's own array.

    Numbers keep their dtype, and are objects where NumPy has none for them. Categories, which
    include text and booleans, are hashable objects. Dates are datetime64, in UTC if they have a
    time zone, and durations are timedelta64. A column with no value at all may hold any of these.
    """

    holds: Holds
    values: NDArray[Any]  # unspecified where missing
    is_missing: Flags
    time_zone: str | None = None

    def floats(self, what: str) -> Floats:
        """Numbers as a new array, with NaN where missing. `what` names the column in messages."""
        if self.is_missing.all():
            return np.full(len(self.values), np.nan)
        present = self.values.copy()
        present[self.is_missing] = present[self.is_missing.argmin()]
        if self.holds != "numbers":  # booleans and a categorical's numbers are numbers too
            for row in np.flatnonzero(~self.is_missing).tolist():
                value = present[row]
                if not isinstance(value, bool | np.bool_) and _holds(type(value)) != "numbers":
                    after = ", but the column is continuous. Convert it to numbers."
                    raise DataError(f"{what} holds {value!r} in", row, after)
        floats = array_as_floats(present, what)
        floats[self.is_missing] = np.nan
        if np.isinf(floats).any():
            row = int(np.isinf(floats).argmax())
            raise DataError(f"{what} contains infinity in", row, ". Drop or fill such rows.")
        return floats


def read_cells(
    values: NDArray[Any],
    is_null: Flags,
    is_categorical: bool = False,
    time_zone: str | None = None,
    *,
    what: str,
) -> Cells:
    """Sort a 1-D array by what it holds. None, NaN and NaT are missing too."""
    kind = values.dtype.kind
    if kind in "cV":
        problem = f"{what} holds {values.dtype}; give each part its own column."
        raise ValueError("Complex data not supported: " * (kind == "c") + problem)
    if kind in "fMm":
        is_null = is_null | np.isnan(values)
    if is_categorical or kind in "bUST":
        # Entry by entry, since `astype` would turn dates in nanoseconds into integers.
        values = np.fromiter(values, object) if kind in "Mm" else values.astype(object)
    if values.dtype == object:
        return _read_objects(values, is_null, is_categorical, what)
    holds: Holds = "dates" if kind == "M" else "durations" if kind == "m" else "numbers"
    return Cells(holds, values, is_null, time_zone)


def _read_objects(values: NDArray[Any], is_null: Flags, is_categorical: bool, what: str) -> Cells:
    items = values.tolist()
    try:
        has_missing = any(map(is_missing, set(items)))
    except TypeError:
        raise ValueError(
            f"{what} holds several values in each row; give each its own column."
        ) from None
    if has_missing:
        is_null = is_null | np.fromiter(map(is_missing, items), bool)
    present = values[~is_null]
    kinds = set(map(_holds, set(map(type, present))))
    if is_categorical or len(kinds) > 1 or kinds == {"categories"}:
        return Cells("categories", values, is_null)
    holds = kinds.pop() if kinds else "numbers"
    if holds == "numbers":
        return Cells(holds, values, is_null)
    has_zone = {getattr(value, "tzinfo", None) is not None for value in present}
    if len(has_zone) > 1:
        raise ValueError(f"{what} holds dates with and without a time zone; give all of them one.")
    times = np.array(list(map(_numpy_time, present)))
    filled = np.zeros(len(values), times.dtype)
    filled[~is_null] = times
    return Cells(holds, filled, is_null, "UTC" if True in has_zone else None)


def _holds(kind: type) -> Holds:
    if issubclass(kind, date | np.datetime64):
        return "dates"
    if issubclass(kind, timedelta | np.timedelta64):
        return "durations"
    is_number = kind is not bool and issubclass(kind, Complex | Decimal)
    return "numbers" if is_number else "categories"


def _numpy_time(value: Any) -> Any:
    value = getattr(value, "asm8", value)  # pandas' own, in UTC and with its nanoseconds
    if isinstance(value, datetime) and value.tzinfo is not None:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(value) if _holds(type(value)) == "dates" else np.timedelta64(value)
