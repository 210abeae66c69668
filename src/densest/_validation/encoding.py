"""A mixed table as floats, and back.

In an *encoded* table a number is itself, a time is in days (a date, since 1970), a category is the
position of its level, and a missing cell is NaN. An unseen category is one past the last level.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from densest._types import Data, Floats, Ints
from densest._validation import parameters
from densest._validation.cells import Cells, Holds, read_cells
from densest._validation.columns import Columns, as_names
from densest._validation.containers import frame_names, is_frame, is_labelled, is_series
from densest._validation.forms import TableForm, cast_values
from densest._validation.mixed import MixedTable, read_mixed_queries
from densest._validation.names import names_a_column

KINDS = ("continuous", "category", "time")
_DAY = np.timedelta64(1, "D")
_MOST_TICKS = 2.0**63 - 2.0**12  # below the end of int64, by more than floats round there


@dataclass(frozen=True, eq=False)
class NumberEncoding:
    kind: ClassVar[str] = "continuous"

    def encode(self, cells: Cells, what: str) -> Floats:
        return cells.floats(what)

    def decode(self, numbers: Floats) -> Cells:
        return Cells("numbers", numbers, np.isnan(numbers))


@dataclass(frozen=True, eq=False)
class TimeEncoding:
    """All the fitted times are whole `tick`s from `anchor`."""

    kind: ClassVar[str] = "time"

    holds: Holds
    anchor: Any  # a datetime64 or a timedelta64
    tick: int  # in the anchor's unit
    time_zone: str | None

    def encode(self, cells: Cells, what: str) -> Floats:
        if cells.is_missing.all():
            return np.full(len(cells.values), np.nan)
        if cells.holds != self.holds:
            raise ValueError(
                f"{what} holds {cells.holds}, but the column was fitted on {self.holds}."
            )
        if (cells.time_zone is None) != (self.time_zone is None):
            fitted = "none" if self.time_zone is None else "one"
            raise ValueError(
                f"{what} must have a time zone if the fitted dates did; they had {fitted}."
            )
        return np.where(cells.is_missing, np.nan, days_of(cells.values, what))

    def decode(self, days: Floats) -> Cells:
        is_missing, start = np.isnan(days), int(self.anchor.astype(np.int64))
        unit = _days_in_unit(self.anchor)
        ticks = np.rint((np.where(is_missing, 0, days) / unit - start) / self.tick)
        low, high = (np.trunc((end - start) / self.tick) for end in (-_MOST_TICKS, _MOST_TICKS))
        ticks = ticks.clip(max(low, -_MOST_TICKS), min(high, _MOST_TICKS)).astype(np.int64)
        times = (start + ticks * self.tick).astype(self.anchor.dtype)
        return Cells(self.holds, times, is_missing, self.time_zone)

    def exact_values(self, days: Floats) -> NDArray[Any]:
        """Times to the microsecond or finer, and not on the column's ticks; NaT for infinity."""
        anchor = self.anchor + np.timedelta64(0, "us")
        farthest = np.max(np.abs(days), where=np.isfinite(days), initial=0)
        if farthest > _MOST_TICKS * _days_in_unit(anchor):  # nanoseconds end in the year 2262
            anchor = anchor.astype(f"{anchor.dtype.char}8[us]")
        if farthest > _MOST_TICKS * _days_in_unit(anchor):
            raise ValueError(
                f"A result is {farthest / 365.25:.3g} years away, which is beyond NumPy's "
                f"{self.holds}. Ask for a less extreme share, or give the column bounds."
            )
        times = TimeEncoding(self.holds, anchor, 1, None).decode(np.atleast_1d(days)).values
        times[~np.isfinite(np.atleast_1d(days))] = None
        return times.reshape(np.shape(days))[()]


@dataclass(frozen=True, eq=False)
class CategoryEncoding:
    """A column with no value at all has no levels."""

    kind: ClassVar[str] = "category"

    holds: Holds
    levels: NDArray[Any]  # of the column's own dtype; sorted unless they are objects
    time_zone: str | None

    def encode(self, cells: Cells, what: str) -> Floats:
        codes, is_present = np.full(len(cells.values), np.nan), ~cells.is_missing
        if len(self.levels) and is_present.any():
            if cells.holds != self.holds and "categories" not in (cells.holds, self.holds):
                raise ValueError(
                    f"{what} holds {cells.holds}, but the column was fitted on {self.holds}."
                )
            codes[is_present] = self._positions(cells.values[is_present])
        return codes

    def decode(self, codes: Floats) -> Cells:
        is_missing = np.isnan(codes)
        levels = self.levels if len(self.levels) else np.zeros(1, self.levels.dtype)
        values = levels[np.where(is_missing, 0, codes).astype(np.int64)]
        return Cells(self.holds, values, is_missing, self.time_zone)

    def _positions(self, values: NDArray[Any]) -> Ints:
        levels, unseen = self.levels, len(self.levels)
        if object in (levels.dtype, values.dtype):
            place_of = {level: place for place, level in enumerate(levels)}
            return np.fromiter(map(place_of.get, values, repeat(unseen)), np.int64, len(values))
        if levels.dtype.kind == "f":  # 0.1 must find the float32 that is written so
            with np.errstate(over="ignore"):
                values = values.astype(levels.dtype)
        places = np.searchsorted(levels, values).clip(max=unseen - 1)
        return np.where(levels[places] == values, places, unseen)


ColumnEncoding: TypeAlias = NumberEncoding | TimeEncoding | CategoryEncoding


class EncodedRows(NamedTuple):
    """Queries as a classifier passes them to the densities that share its encoding."""

    rows: Floats


@dataclass(frozen=True, eq=False)
class TableEncoding:
    form: TableForm
    of_columns: tuple[ColumnEncoding, ...]

    @property
    def columns(self) -> Columns:
        return self.form.columns

    def encode(self, table: MixedTable) -> Floats:
        rows = np.empty((table.n_rows, len(self.of_columns)))
        for column, (encoding, cells) in enumerate(zip(self.of_columns, table.cells, strict=True)):
            rows[:, column] = encoding.encode(cells, f"{self.columns.label(column)} of X")
        return rows

    def read_queries(self, X: Data, model: str) -> tuple[Floats, tuple[int, ...]]:
        """Encoded queries, and the shape of their result."""
        if isinstance(X, EncodedRows):
            return X.rows, X.rows.shape[:1]
        table, shape = read_mixed_queries(X, self.columns, model)
        return self.encode(table), shape

    def read_given(self, X: Data, column: int, model: str) -> tuple[Floats, tuple[int, ...]]:
        """The same for queries that may leave out one column, which is then missing."""
        d = self.columns.count
        if d == 1 or _has_every_column(X, self.columns):
            return self.read_queries(X, model)
        others = self.take(np.delete(np.arange(d), column))
        rows, shape = others.read_queries(X, f"{model}, apart from the target,")
        return np.insert(rows, column, np.nan, axis=1), shape

    def encode_value(self, value: Any, column: int, what: str) -> float:
        cells = read_cells(as_names([value]), np.zeros(1, bool), what=what)
        return float(self.of_columns[column].encode(cells, what)[0])

    def decode(self, rows: Floats) -> list[Cells]:
        return [each.decode(x) for each, x in zip(self.of_columns, rows.T, strict=True)]

    def exact_values(self, numbers: Floats, column: int) -> NDArray[Any]:
        """Points of an ordered column, in any shape, as numbers or as times."""
        encoding = self.of_columns[column]
        return encoding.exact_values(numbers) if isinstance(encoding, TimeEncoding) else numbers

    def fill(self, table: MixedTable, rows: Floats) -> Any:
        """`table` in its own form, with its missing cells taken from the encoded `rows`."""
        columns, form = list(table.cells), table.form
        gaps = np.transpose([each.is_missing for each in table.cells])
        filled = self.decode(np.where(gaps, rows, np.nan))
        for column, (old, new) in enumerate(zip(table.cells, filled, strict=True)):
            if new.is_missing.all():
                continue
            if old.is_missing.all() and (old.holds != new.holds or old.values.dtype == object):
                # An empty column's type says nothing of what it should hold.
                columns[column], form = new, form.with_column_type(column, new, self.form)
                continue
            values = old.values.copy()
            values[old.is_missing] = cast_values(new.values[old.is_missing], values.dtype)
            columns[column] = replace(old, values=values, is_missing=np.zeros(len(values), bool))
        return form.write(columns, table.index)

    def take(self, kept: Ints) -> "TableEncoding":
        return TableEncoding(
            self.form.take(kept), tuple(self.of_columns[column] for column in kept)
        )


def _has_every_column(X: Data, columns: Columns) -> bool:
    row = X[0] if type(X) in (list, tuple) and len(X) else X
    if is_frame(X):
        return len(frame_names(X)) >= columns.count
    if isinstance(row, Mapping) or (is_labelled(row) and names_a_column(row, columns)):
        return len(row) >= columns.count
    return not is_series(X) and np.shape(X)[-1:] == (columns.count,)


def _days_in_unit(time: Any) -> float:
    return float((time - time + 1) / _DAY)


def days_of(times: NDArray[Any], what: str) -> Floats:
    durations = times if times.dtype.kind == "m" else times - np.datetime64(0, "D")
    if np.datetime_data(durations.dtype)[0] in "YM":
        raise ValueError(f"{what} is in months or years, which differ in length; give it in days.")
    return durations / _DAY


def infer_encoding(table: MixedTable, kinds: Any) -> TableEncoding:
    """`kinds` is the user's."""
    columns, encodings = table.columns, []
    for column, kind in enumerate(parameters.per_column(kinds, "kinds", columns)):
        cells, label = table.cells[column], columns.label(column)
        if kind is not None:
            parameters.choice(kind, f"kind for {label}:", KINDS)
        encodings.append(_column_encoding(cells, kind, label))
    return TableEncoding(table.form, tuple(encodings))


def _column_encoding(cells: Cells, kind: str | None, label: str) -> ColumnEncoding:
    values = cells.values[~cells.is_missing]
    is_time = cells.holds in ("dates", "durations")
    if kind is None:
        is_category = cells.holds == "categories" or (values == values[:1]).all()
        kind = "category" if is_category else "time" if is_time else "continuous"
    if kind == "category" or len(values) == 0:
        if values.dtype.kind == "f":
            cells.floats(f"{label} of X")  # refuses infinity
        return CategoryEncoding(cells.holds, _levels(values), cells.time_zone)
    if is_time != (kind == "time"):
        raise ValueError(
            f"The kind for {label} is {kind!r}, but it holds {cells.holds}. Convert the column, or "
            "leave its kind to be inferred."
        )
    if not is_time:
        return NumberEncoding()
    if cells.holds == "dates":
        values = values + np.timedelta64(0, "D")  # months and years become days
    ticks = values.astype(np.int64)
    tick = int(np.gcd.reduce(ticks - ticks[0]))
    return TimeEncoding(cells.holds, values[0], max(tick, 1), cells.time_zone)


def _levels(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype != object:
        return np.unique(values)
    # Sorted by their text, since values of several types have no order.
    return as_names(sorted(dict.fromkeys(values.tolist()), key=str))
