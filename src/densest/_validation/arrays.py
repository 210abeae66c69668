"""Whatever users pass as numbers becomes finite, contiguous float64, or is refused."""

from operator import length_hint
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densest._compiled import tables
from densest._engine.threads import threads_for
from densest._types import Data, Floats
from densest._validation.columns import Columns, NamedTable, Names
from densest._validation.containers import (
    frame_names,
    from_xarray,
    in_unit,
    is_frame,
    is_series,
    series_name,
    short_frame_as_floats,
    unit_of,
)
from densest._validation.errors import DataError
from densest._validation.names import check_frame_names, query_entries
from densest._validation.numbers import array_as_floats, mixed_table_hint

_FLOAT64 = np.dtype(np.float64)
_PLAIN = (np.ndarray, list, tuple, float, int)
_MANY_COLUMNS = 4096
_MANY_VALUES = 100_000  # more are checked on several threads


def read_table(X: Data) -> tuple[Floats, Columns]:
    """`X` as an `(n, d)` array that may be the caller's own, and not yet checked to be finite."""
    table, names = as_floats(X, "X")
    check_table_shape(table.shape)
    table = table.reshape(len(table), -1)
    if type(X) is np.ndarray:
        return table, Columns(table.shape[1])
    return table, Columns(table.shape[1], names, series_name(X), unit_of(X))


def check_table_shape(shape: tuple[int, ...]) -> None:
    if len(shape) not in (1, 2):
        raise ValueError(
            f"X has shape {shape}, but must be (n, d), or (n,) for one column. "
            "Reshape your data to one row for each sample."
        )
    if shape[0] == 0:
        raise ValueError(f"X has no rows (shape={shape}); at least 1 sample is required.")
    if shape[-1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")


def check_not_transposed(X: Data) -> None:
    """Refuse an array of a few very long rows, which is how SciPy's users pass their columns."""
    if type(X) is np.ndarray and X.size <= _MANY_COLUMNS:
        return
    shape: tuple[int, ...] = () if is_frame(X) else getattr(X, "shape", ())
    if type(X) in (list, tuple) and X:
        shape = (len(X), length_hint(X[0]))
    if len(shape) == 2 and shape[1] > max(_MANY_COLUMNS, 1000 * shape[0]):
        raise ValueError(
            f"X has shape {shape}, which is {shape[0]} sample(s) of {shape[1]:,} columns. If its "
            "rows are the variables, as in SciPy, transpose it (X.T). If not, pass it as a frame."
        )


def checked_box(table: Floats, columns: Columns, copy: Floats | None = None) -> Floats:
    """The `(2, d)` range of a table, which is refused unless finite. Fills `copy` on the way."""
    box = tables.scan(table, copy, threads_for(table.size / 2))
    if box is None:
        raise not_finite_error(table, columns)
    return box


def check_weighted_rows(table: Floats, columns: Columns, weights: Floats) -> None:
    """Refuse NaN and infinity, except in the rows of zero weight."""
    checked_box(np.where(weights[:, None] > 0, table, 0.0), columns)


def not_finite_error(table: Floats, columns: Columns) -> DataError:
    """The error for the first NaN or infinity of a table."""
    row, column = divmod(int(np.argmin(np.isfinite(table))), table.shape[1])
    is_missing = bool(np.isnan(table[row, column]))
    what = "NaN (a missing value)" if is_missing else "infinity"
    after = f", {columns.label(column)}. Drop or fill such rows.{mixed_table_hint() * is_missing}"
    return DataError(f"X contains {what} in", row, after, column)


def read_queries(
    X: Data, columns: Columns, model: str, check_finite: bool = True
) -> tuple[Floats, tuple[int, ...]]:
    """Queries as an `(m, d)` array, not to be written to, and the shape of their result."""
    entries = None if type(X) is np.ndarray else query_entries(X, columns)
    if entries is None:
        array, names = as_floats(X if columns.unit is None else in_unit(X, columns.unit), "X")
        if names is not None:
            check_frame_names(names, columns, model)
    else:
        array, names = _stacked(entries, columns), columns.names
    shape = query_shape(array.shape, entries is not None or names is not None, columns, model)
    queries = array.reshape(-1, columns.count)
    if not check_finite:
        return queries, shape
    if queries.size > _MANY_VALUES:
        checked_box(queries, Columns(columns.count, names))
    elif not tables.all_finite(queries):
        raise not_finite_error(queries, Columns(columns.count, names))
    return queries, shape


def query_shape(
    shape: tuple[int, ...], has_column_axis: bool, columns: Columns, model: str
) -> tuple[int, ...]:
    """The shape of the result. For one column, an array need not have an axis for it."""
    d = columns.count
    if d == 1 and not has_column_axis:
        return shape[:1] if shape[1:] == (1,) else shape
    if shape[-1:] != (d,):
        raise ValueError(
            f"X has {shape[-1] if shape else 1} features, but {model} is expecting {d} features "
            f"as input (X has shape {shape}). Reshape your data so that its last axis has "
            f"length {d}."
        )
    return shape[:-1]


def _stacked(entries: list[Any], columns: Columns) -> Floats:
    """A value for each column as `(d,)`, or values for each as `(..., d)`."""
    if all(type(entry) in (float, int) and abs(entry) < 1e300 for entry in entries):
        return np.array(entries, np.float64)
    entries = [np.nan if entry is None else entry for entry in entries]
    arrays = [as_floats(entry, f"{columns.label(i)} of X")[0] for i, entry in enumerate(entries)]
    return np.stack(broadcast_entries(arrays), axis=-1)


def broadcast_entries(arrays: list[NDArray[Any]]) -> tuple[NDArray[Any], ...]:
    try:
        return np.broadcast_arrays(*arrays)
    except ValueError:
        shapes = [array.shape for array in arrays]
        raise ValueError(
            f"The entries of X have the shapes {shapes}; give each one value, or the same number."
        ) from None


def with_query_shape(rows: NDArray[Any], shape: tuple[int, ...]) -> Any:
    """One result for each query, in the shape that `read_queries` gave; a scalar for one point."""
    return rows if len(shape) == 1 else rows.reshape(shape + rows.shape[1:])[()]


def read_one_column(values: Data, argument: str) -> tuple[Floats, tuple[int, ...]]:
    """Numbers that may be infinite, flattened, and the shape of their result."""
    array, _ = as_floats(values, argument)
    if is_frame(values) and array.shape[1] != 1:
        raise ValueError(f"{argument} has {array.shape[1]} columns; pass one.")
    flat = array.reshape(-1)
    if flat.size and np.isnan(flat.min()):
        raise ValueError(
            f"{argument} contains NaN at position {np.isnan(flat).argmax()}. Drop or fill it."
        )
    return flat, array.shape[:1] if array.shape[1:] == (1,) else array.shape


def as_floats(values: Data, argument: str) -> tuple[Floats, Names | None]:
    """Real numbers as a contiguous float64 array, and a frame's column names."""
    if type(values) is np.ndarray and values.dtype is _FLOAT64:
        flags = values.flags
        return (values if flags.c_contiguous and flags.aligned else values.copy()), None
    if type(values) in _PLAIN:
        return array_as_floats(values, argument), None
    if isinstance(values, NamedTable):
        return values.values, values.columns
    values = from_xarray(values)
    if is_frame(values):
        table = short_frame_as_floats(values)
        return _frame_as_floats(values, argument) if table is None else table, frame_names(values)
    if is_series(values) and getattr(values, "dtype", None) is not _FLOAT64:
        from densest._validation import frames

        return frames.series_as_floats(frames.open_columns(values, argument)[0], argument), None
    return array_as_floats(values, argument), None


def _frame_as_floats(frame: Data, argument: str) -> Floats:
    from densest._validation import frames

    opened = frames.open_columns(frame, argument)
    columns = Columns(len(opened), frame_names(frame))
    table = np.empty((len(opened[0]) if opened else len(frame), columns.count))
    for index, series in enumerate(opened):
        table[:, index] = frames.series_as_floats(series, f"{columns.label(index)} of {argument}")
    return table
