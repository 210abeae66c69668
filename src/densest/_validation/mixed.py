"""Tables as people hold them: each column keeps its name and its type, and cells may be missing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densest._types import Data
from densest._validation.arrays import broadcast_entries, check_table_shape, query_shape
from densest._validation.cells import Cells, read_cells
from densest._validation.columns import Columns, NamedTable
from densest._validation.containers import frame_names, is_frame, is_series, library_of, series_name
from densest._validation.forms import TableForm, form_of
from densest._validation.names import check_frame_names, query_entries
from densest._validation.numbers import as_array


@dataclass(frozen=True, eq=False)
class MixedTable:
    columns: Columns
    cells: tuple[Cells, ...]  # one for each column
    form: TableForm  # writes a table like this one
    index: Any = None  # pandas' row labels

    @property
    def n_rows(self) -> int:
        return len(self.cells[0].values)


def read_mixed_table(X: Data) -> MixedTable:
    """An array, a list of rows, or a frame or Series, with at least one row and one column."""
    if is_frame(X) or is_series(X):
        table = _of_frame(X)
        check_table_shape((table.n_rows, table.columns.count))
        return table
    array, names = (X.values, X.columns) if isinstance(X, NamedTable) else (_as_array(X), None)
    check_table_shape(array.shape)
    array = array.reshape(len(array), -1)
    return _of_array(array, Columns(array.shape[1], names, series_name(X)))


def read_mixed_queries(X: Data, columns: Columns, model: str) -> tuple[MixedTable, tuple[int, ...]]:
    """Queries in any form that `read_queries` takes, and the shape of their result."""
    if (given := query_entries(X, columns)) is not None:
        entries = broadcast_entries([_as_array(entry) for entry in given])
        dtype = np.float64 if all(entry.dtype == np.float64 for entry in entries) else object
        return _of_arrays([entry.ravel() for entry in entries], columns, dtype), entries[0].shape
    if is_frame(X) or (is_series(X) and columns.count == 1):
        table = _of_frame(X)
        check_frame_names(table.columns.names, columns, model)
        return table, query_shape((table.n_rows, table.columns.count), True, columns, model)
    array = X.values if isinstance(X, NamedTable) else _as_array(X)
    shape = query_shape(array.shape, False, columns, model)
    return _of_array(array.reshape(-1, columns.count), columns), shape


def _as_array(X: Data) -> NDArray[Any]:
    if isinstance(X, np.ndarray):
        return X if np.ma.isMaskedArray(X) else np.asarray(X)
    array = as_array(X, "X")
    # NumPy would turn numbers among text into text, and booleans among numbers into numbers.
    is_list = isinstance(X, list | tuple)
    if is_list and len(set(map(type, (objects := as_array(X, "X", object)).flat))) > 1:
        return objects
    return array


def _of_array(array: NDArray[Any], columns: Columns) -> MixedTable:
    return _of_arrays(list(array.T), columns, array.dtype)


def _of_arrays(arrays: list[NDArray[Any]], columns: Columns, dtype: Any) -> MixedTable:
    masked = hasattr(arrays[0], "mask")
    cells = tuple(
        read_cells(
            np.asarray(array),
            np.ma.getmaskarray(array) if masked else np.zeros(len(array), bool),
            what=f"{columns.label(index)} of X",
        )
        for index, array in enumerate(arrays)
    )
    return MixedTable(columns, cells, form_of(np.empty(0, dtype), columns, cells))


def _of_frame(X: Data) -> MixedTable:
    from densest._validation import frames

    X = frames.in_memory(X)
    opened = frames.open_columns(X, "X")
    if not opened:
        check_table_shape(X.shape)
    columns = Columns(len(opened), frame_names(X) if is_frame(X) else None, series_name(X))
    labels = [f"{columns.label(index)} of X" for index in range(columns.count)]
    cells = tuple(
        read_cells(*frames.stored_column(series, what), what=what)
        for series, what in zip(opened, labels, strict=True)
    )
    index = X.index if library_of(X) == "pandas" else None
    return MixedTable(columns, cells, form_of(X, columns, cells), index)
