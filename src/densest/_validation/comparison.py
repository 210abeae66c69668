"""Two tables that are compared, side by side or one above the other, as one table of numbers."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from densest._types import Data, Flags, Floats
from densest._validation.cells import Cells
from densest._validation.columns import Columns
from densest._validation.errors import DataError
from densest._validation.mixed import MixedTable, read_mixed_table
from densest._validation.names import check_row_order, label_places


class CodedTable(NamedTuple):
    values: Floats  # (n, d); a category is a whole number, and a time is in seconds
    is_category: Flags
    labels: list[str]  # how messages refer to each column


def read_side_by_side(X: Data, Y: Data) -> tuple[CodedTable, int]:
    """The columns of `X` and then those of `Y`, and how many belong to `X`."""
    left, right = _read_complete(X, "X"), _read_complete(Y, "Y")
    if left.n_rows != right.n_rows:
        raise ValueError(
            f"X has {left.n_rows} row(s), but Y has {right.n_rows}; their rows must be pairs."
        )
    check_row_order(X, Y, "Y")
    labels = _labels(left.columns, "X") + _labels(right.columns, "Y")
    return _coded([[cells] for cells in left.cells + right.cells], labels), left.columns.count


def read_stacked(P: Data, Q: Data) -> tuple[CodedTable, int]:
    """The rows of `P` and then those of `Q`, and how many belong to `P`."""
    upper, lower = _read_complete(P, "P"), _read_complete(Q, "Q")
    places = _matching_columns(upper.columns, lower.columns)
    pairs = [[cells, lower.cells[place]] for cells, place in zip(upper.cells, places, strict=True)]
    labels = _labels(upper.columns, "P and Q")
    for (first, second), label in zip(pairs, labels, strict=True):
        if _contents(first) != _contents(second):
            raise ValueError(
                f"In {label}, P holds {_contents(first)} but Q holds {_contents(second)}. "
                "Convert one of them."
            )
    return _coded(pairs, labels), upper.n_rows


def _read_complete(table: Data, argument: str) -> MixedTable:
    try:
        read = read_mixed_table(table)
    except (TypeError, ValueError) as error:
        if argument != "X":
            error.add_note(f"The table in question is {argument}.")
        raise
    for index, cells in enumerate(read.cells):
        is_bad, what = cells.is_missing, "a missing value"
        if not is_bad.any() and cells.values.dtype.kind == "f":
            is_bad, what = np.isinf(cells.values), "infinity"
        if is_bad.any():
            after = f", {read.columns.label(index)}. Drop or fill such rows."
            raise DataError(f"{argument} contains {what} in", int(is_bad.argmax()), after, index)
    return read


def _matching_columns(of_p: Columns, of_q: Columns) -> list[int]:
    """For each column of P, its position in Q: by name if both have names."""
    given = [
        f"{each.count} column(s)" if each.names is None else f"the columns {each.names.tolist()}"
        for each in (of_p, of_q)
    ]
    error = ValueError(f"P has {given[0]}, but Q has {given[1]}. Give both the same columns.")
    if of_p.count != of_q.count:
        raise error
    if of_q.names is None:
        return list(range(of_q.count))
    try:
        places = label_places(of_q.names.tolist(), "Q", of_p)
    except ValueError:
        raise error from None
    return [place for place in places if place is not None]


def _labels(columns: Columns, argument: str) -> list[str]:
    return [f"{columns.label(index)} of {argument}" for index in range(columns.count)]


def _contents(cells: Cells) -> str:
    return cells.holds + " with a time zone" * (cells.time_zone is not None)


def _coded(columns: list[list[Cells]], labels: list[str]) -> CodedTable:
    values = [_as_numbers(parts, label) for parts, label in zip(columns, labels, strict=True)]
    is_category = np.array([parts[0].holds == "categories" for parts in columns])
    return CodedTable(np.column_stack(values), is_category, labels)


def _as_numbers(parts: list[Cells], label: str) -> Floats:
    """One column, from its part in each table."""
    values = np.concatenate([part.values for part in parts])
    if parts[0].holds == "categories":
        items = values.tolist()
        counts = Counter(items)
        # An order that does not depend on the rows', even for labels that cannot be sorted.
        ordered = sorted(counts, key=lambda item: (counts[item], str(item)))
        codes = {item: code for code, item in enumerate(ordered)}
        return np.fromiter(map(codes.get, items), np.float64, len(items))
    if parts[0].holds != "numbers":
        return (values - values.min()) / np.timedelta64(1, "s")
    numbers = Cells("numbers", values, np.zeros(len(values), bool)).floats(label)
    if any(part.values.dtype == np.float32 for part in parts):
        # 0.1 in single precision must equal the other table's 0.1.
        largest = np.finfo(np.float32).max
        return numbers.clip(-largest, largest).astype(np.float32).astype(np.float64)
    return numbers
