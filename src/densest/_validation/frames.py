"""pandas, Polars and Arrow data, read by narwhals. Imported only when such data arrives."""

from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from densest._types import Data, Flags, Floats
from densest._validation.containers import is_dask, is_frame, library_of
from densest._validation.numbers import array_as_floats


class StoredColumn(NamedTuple):
    """A column in NumPy's nearest type, without loss. Dates with a time zone are in UTC."""

    values: NDArray[Any]  # 0 or None where null
    is_null: Flags
    is_categorical: bool = False
    time_zone: str | None = None


def in_memory(X: Data) -> Data:
    """A frame or Series as pandas, Polars or Arrow holds it."""
    if is_dask(X):
        return X.compute()
    return nw.to_native(X, pass_through=True)


def open_columns(X: Data, argument: str) -> list["nw.Series[Any]"]:
    """The columns of a frame, or a Series as the only one."""
    X = in_memory(X)
    if library_of(X) == "pandas" and is_frame(X):
        X = X.set_axis(range(X.shape[1]), axis=1)  # narwhals refuses repeated labels
    elif (arrow := nw.dependencies.get_pyarrow()) is not None:
        if isinstance(X, arrow.Array):
            X = arrow.chunked_array([X])
        elif isinstance(X, arrow.Table | arrow.RecordBatch):
            X = arrow.table(X.columns, list(map(str, range(X.num_columns))))
    opened: Any = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(opened, nw.Series):
        return [opened]
    if isinstance(opened, nw.DataFrame):
        return list(opened.iter_columns())  # type: ignore[arg-type]
    if isinstance(opened, nw.LazyFrame):
        raise TypeError(
            f"{argument} is a {type(X).__name__}, which holds no rows yet; collect it first."
        )
    raise TypeError(
        f"{argument} is a {type(X).__name__}; pass an array, or a pandas, Polars or Arrow table."
    )


def stored_column(series: "nw.Series[Any]", what: str) -> StoredColumn:
    dtype = series.dtype
    if dtype.is_nested():
        raise ValueError(f"{what} holds several values in each row; give each its own column.")
    is_null = series.is_null().to_numpy()
    # Without its nulls, a column of integers does not pass through floats.
    present = series.drop_nulls() if is_null.any() else series
    if dtype.is_decimal() or dtype in (nw.Int128, nw.UInt128):
        values = np.fromiter(present.to_list(), object)
    else:
        values = present.to_numpy()
    if dtype == nw.Unknown and is_null.all():  # Polars gives floats for its type of no values
        values = values.astype(object)
    if len(values) < len(is_null):
        filled = np.full(len(is_null), None if values.dtype == object else 0, values.dtype)
        filled[~is_null] = values
        values = filled
    is_categorical = isinstance(dtype, nw.Categorical | nw.Enum)
    return StoredColumn(values, is_null, is_categorical, getattr(dtype, "time_zone", None))


def series_as_floats(series: "nw.Series[Any]", what: str) -> Floats:
    """A column of numbers, with NaN where it is null."""
    if series.dtype.is_float():
        return array_as_floats(series.to_numpy(), what)
    values, is_null, _, _ = stored_column(series, what)
    floats = array_as_floats(values, what)
    return np.where(is_null, np.nan, floats) if is_null.any() else floats


def exact_labels(y: Data) -> NDArray[Any]:
    """A frame or Series of labels, masked where null, so that integers do not become floats."""
    stored = [stored_column(series, "y") for series in open_columns(y, "y")]
    if not stored:
        return np.empty((len(y), 0))
    labels = np.ma.column_stack([np.ma.array(each.values, mask=each.is_null) for each in stored])
    return labels if is_frame(y) else labels[:, 0]
