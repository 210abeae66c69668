"""Whatever users pass as numbers becomes finite, contiguous float64, or is refused."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densest._compiled import tables
from densest._engine.threads import threads_for
from densest._types import Data, Floats
from densest._validation.columns import Columns, NamedTable, Names
from densest._validation.errors import DataError, DataTypeError

_FLOAT64 = np.dtype(np.float64)
# `float` accepts some values of each of these types, and would drop their meaning.
_NOT_REAL = (str, bytes, complex, np.complexfloating, np.datetime64, np.timedelta64)
_MANY_VALUES = 100_000  # more are checked on several threads


def read_table(X: Data) -> tuple[Floats, Columns]:
    """`X` as an `(n, d)` array that may be the caller's own, and not yet checked to be finite."""
    table, names = as_floats(X, "X")
    check_table_shape(table.shape)
    table = table.reshape(len(table), -1)
    return table, Columns(table.shape[1], names)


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


def checked_box(table: Floats, columns: Columns, copy: Floats | None = None) -> Floats:
    """The `(2, d)` range of a table, which is refused unless finite. Fills `copy` on the way."""
    box = tables.scan(table, copy, threads_for(table.size / 2))
    if box is None:
        raise not_finite_error(table, columns)
    return box


def not_finite_error(table: Floats, columns: Columns) -> DataError:
    """The error for the first NaN or infinity of a table."""
    row, column = divmod(int(np.argmin(np.isfinite(table))), table.shape[1])
    what = "NaN (a missing value)" if np.isnan(table[row, column]) else "infinity"
    after = f", {columns.label(column)}. Drop or fill such rows."
    return DataError(f"X contains {what} in", row, after, column)


def read_queries(X: Data, columns: Columns, model: str) -> tuple[Floats, tuple[int, ...]]:
    """Queries as a finite `(m, d)` array, not to be written to, and the shape of their result."""
    array, names = as_floats(X, "X")
    if names is not None and columns.names is not None and list(names) != list(columns.names):
        raise ValueError(
            f"X has the columns {list(names)}, but {model} was fitted on {list(columns.names)}. "
            "Pass those columns, in that order."
        )
    shape, d = array.shape, columns.count
    if d == 1 and not hasattr(X, "columns"):
        shape = shape[:1] if shape[1:] == (1,) else shape
    elif shape[-1:] == (d,):
        shape = shape[:-1]
    else:
        raise ValueError(
            f"X has {shape[-1] if shape else 1} features, but {model} is expecting {d} features "
            f"as input (X has shape {shape}). Reshape your data so that its last axis has "
            f"length {d}."
        )
    queries = array.reshape(-1, d)
    if queries.size > _MANY_VALUES:
        checked_box(queries, Columns(d, names))
    elif not tables.all_finite(queries):
        raise not_finite_error(queries, Columns(d, names))
    return queries, shape


def with_query_shape(rows: NDArray[Any], shape: tuple[int, ...]) -> Any:
    """One result for each query, in the shape that `read_queries` gave; a scalar for one point."""
    return rows if len(shape) == 1 else rows.reshape(shape + rows.shape[1:])[()]


def read_one_column(values: Data, argument: str) -> tuple[Floats, tuple[int, ...]]:
    """Numbers that may be infinite, flattened, and the shape of their result."""
    array, _ = as_floats(values, argument)
    if hasattr(values, "columns") and array.shape[1] != 1:
        raise ValueError(f"{argument} has {array.shape[1]} columns; pass one.")
    flat = array.reshape(-1)
    if flat.size and np.isnan(flat.min()):
        raise ValueError(
            f"{argument} contains NaN at position {np.isnan(flat).argmax()}. Drop or fill it."
        )
    return flat, array.shape[:1] if array.shape[1:] == (1,) else array.shape


def as_floats(values: Data, argument: str) -> tuple[Floats, Names | None]:
    """Real numbers as a contiguous float64 array, and a frame's column names if all are text."""
    if type(values) is np.ndarray and values.dtype is _FLOAT64:
        flags = values.flags
        return (values if flags.c_contiguous and flags.aligned else values.copy()), None
    if isinstance(values, NamedTable):
        return values.values, values.columns
    if hasattr(type(values), "collect") and not hasattr(values, "__len__"):
        raise TypeError(
            f"{argument} is a {type(values).__name__}, which holds no rows yet; collect it first."
        )
    if not hasattr(values, "columns"):
        return _array_as_floats(values, argument), None
    labels = list(values.columns)
    names = np.array(labels, object) if all(isinstance(name, str) for name in labels) else None
    table, columns = np.empty((len(values), len(labels))), Columns(len(labels), names)
    for index, label in enumerate(labels):
        column = values.iloc[:, index] if hasattr(values, "iloc") else values[label]
        what = f"{columns.label(index)} of {argument}"
        column = _array_as_floats(column, what)
        if column.ndim != 1:
            raise ValueError(f"{what} holds several values in each row; give each its own column.")
        table[:, index] = column
    return table, names


def _array_as_floats(values: Data, what: str) -> Floats:
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(values):
        raise TypeError(f"{what} is a sparse matrix; pass a dense array, such as X.toarray().")
    if isinstance(values, np.ndarray) and hasattr(values, "mask") and np.ma.is_masked(values):
        row = np.argwhere(np.atleast_1d(values.mask))[0, 0]
        raise DataError(f"{what} has a masked entry in", row, "; drop or fill such rows.")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{what} must have rows of equal length: {error}") from None
    kind = array.dtype.kind
    if kind == "O":
        return _objects_as_floats(array, what)
    if kind == "c":
        raise ValueError(f"Complex data not supported: split {what} into real and imaginary parts.")
    if kind not in "biuf":
        holds = {"M": "dates", "m": "durations", "V": "records"}.get(kind, "text")
        raise ValueError(f"{what} holds {holds} ({array.dtype}); convert it to numbers or drop it.")
    with np.errstate(over="ignore"):  # too large a long double becomes inf, and is refused as such
        return np.require(array, np.float64, ("C", "A"))


def _objects_as_floats(array: NDArray[np.object_], what: str) -> Floats:
    if array.ndim == 0 and not hasattr(array.item(), "__float__"):
        raise TypeError(f"{what} must be an array of numbers, not {type(array.item()).__name__}.")
    missing = getattr(sys.modules.get("pandas"), "NA", None)
    result = np.empty(array.shape)
    for index, value in np.ndenumerate(array):
        row = index[0] if index else 0
        if value is None or value is missing:
            value = np.nan
        if isinstance(value, _NOT_REAL) or hasattr(value, "isoformat"):
            remedy = "text, dates and complex numbers must be converted to real numbers, or dropped"
            raise DataError(f"{what} holds {value!r} in", row, f": {remedy}.")
        try:
            result[index] = float(value)
        except (TypeError, OverflowError) as error:
            kind = DataTypeError if isinstance(error, TypeError) else DataError
            raise kind(f"{what} holds no usable number in", row, f": {error}") from None
    return result
