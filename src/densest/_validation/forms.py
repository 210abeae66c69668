"""The form of a user's table, so that one like it can be given back."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densest._types import Data, Floats, Ints
from densest._validation.cells import Cells
from densest._validation.columns import Columns, as_names
from densest._validation.containers import is_frame, library_of


@dataclass(frozen=True, eq=False)
class TableForm:
    """A table's library, names and types. They are plain values, so a pickle needs no library."""

    library: str  # "numpy", "pandas", "polars" or "pyarrow"
    is_series: bool
    columns: Columns
    value_types: tuple[np.dtype[Any], ...]  # of each column's `Cells.values`
    # NumPy's dtype; pandas' name, or categories and orderedness, for each column; else the bytes
    # of an Arrow schema.
    schema: Any

    def write(self, cells: Sequence[Cells], index: Any = None) -> Any:
        """A table of this form; an array is `(n, d)`. Numbers are rounded into integer columns.

        A pandas column whose dtype has no missing value takes a wider one if a cell is missing.
        """
        cells = list(map(_with_type, cells, self.value_types))
        if self.library == "numpy":
            return _write_array(cells, self.schema)
        if self.library == "pandas":
            return self._pandas_table(list(map(_pandas_column, cells, self.schema)), index)
        if self.library == "polars":
            import polars as pl

            schema = pl.read_ipc_stream(self.schema).schema
            frame = pl.DataFrame(list(map(_polars_column, cells, schema, schema.values())))
            return frame.to_series() if self.is_series else frame
        import pyarrow as pa

        fields = pa.ipc.read_schema(pa.py_buffer(self.schema))
        table = pa.Table.from_arrays(list(map(_arrow_column, cells, fields.types)), schema=fields)
        return table.column(0) if self.is_series else table

    def write_floats(self, values: Floats, index: Any = None) -> Any:
        """An `(n, d)` array of results for each cell, under this form's names."""
        if self.library == "numpy":
            return values
        if self.library == "pandas":
            import pandas as pd

            return self._pandas_table(list(map(pd.Series, values.T)), index)
        import narwhals.stable.v2 as nw

        names = self.columns.names
        schema = [self.columns.series_name or ""] if names is None else names.tolist()
        frame = nw.from_numpy(values, schema, backend=self.library)  # type: ignore[arg-type]
        return frame[:, 0].to_native() if self.is_series else frame.to_native()

    def take(self, kept: Ints) -> "TableForm":
        """The form of some of the columns."""
        types = self._types()
        value_types = tuple(self.value_types[column] for column in kept)
        form = replace(self, columns=self.columns.take(kept), value_types=value_types)
        return form._with_types([types[column] for column in kept])

    def with_column_type(self, column: int, cells: Cells, model: "TableForm") -> "TableForm":
        """With a column that can hold `cells`: the one of `model`, if that is of this library."""
        types, value_types = self._types(), list(self.value_types)
        value_types[column] = model.value_types[column]
        if self.library == "numpy":
            types = [np.dtype(object)] * len(types)
        elif self.library == model.library:
            types[column] = model._types()[column]
        else:
            types[column] = _inferred_type(_with_type(cells, value_types[column]), self.library)
        return replace(self, value_types=tuple(value_types))._with_types(types)

    def _types(self) -> list[Any]:
        """Each column's type, as its library has it."""
        if self.library == "polars":
            import polars as pl

            return list(pl.read_ipc_stream(self.schema).dtypes)
        if self.library == "pyarrow":
            import pyarrow as pa

            return list(pa.ipc.read_schema(pa.py_buffer(self.schema)).types)
        return list(self.schema) if self.library == "pandas" else [self.schema] * self.columns.count

    def _with_types(self, types: list[Any]) -> "TableForm":
        if self.library in ("numpy", "pandas"):
            return replace(self, schema=tuple(types) if self.library == "pandas" else types[0])
        names = self.columns.names
        labels = [self.columns.series_name or ""] if names is None else names.tolist()
        return replace(
            self, schema=_arrow_schema(self.library, list(zip(labels, types, strict=True)))
        )

    def _pandas_table(self, series: list[Any], index: Any) -> Any:
        import pandas as pd

        if self.columns.names is None:
            table = series[0].rename(self.columns.series_name)
        else:
            table = pd.concat(series, axis=1).set_axis(pd.Index(list(self.columns.names)), axis=1)
        return table if index is None else table.set_axis(index, axis=0)


def form_of(X: Data, columns: Columns, cells: Sequence[Cells]) -> TableForm:
    """The form of an array, or of a frame or Series in memory, which was read as `cells`."""
    library, is_series = str(library_of(X)), not isinstance(X, np.ndarray) and not is_frame(X)
    schema: Any
    if library == "numpy":
        schema = X.dtype
    elif library == "polars":
        schema = _arrow_schema(library, list((X.to_frame() if is_series else X).schema.items()))
    elif library == "pyarrow":
        import pyarrow as pa

        fields = pa.schema([("", X.type)]) if is_series else X.schema.remove_metadata()
        schema = fields.serialize().to_pybytes()
    else:
        schema = tuple(map(_pandas_type, [X.dtype] if is_series else X.dtypes))
    return TableForm(library, is_series, columns, tuple(c.values.dtype for c in cells), schema)


def _arrow_schema(library: str, fields: list[tuple[str, Any]]) -> bytes:
    if library == "pyarrow":
        import pyarrow as pa

        return bytes(pa.schema(fields).serialize())
    import polars as pl

    buffer = io.BytesIO()
    pl.DataFrame(schema=fields).write_ipc_stream(buffer)
    return buffer.getvalue()


def _inferred_type(cells: Cells, library: str) -> Any:
    """The type that a library gives these cells by itself. Dates with a zone are in UTC."""
    values = cells.values.tolist() if cells.values.dtype == object else cells.values[:1]
    if library == "pandas":
        import pandas as pd

        series = pd.Series(values)
        return _pandas_type((series.dt.tz_localize("UTC") if cells.time_zone else series).dtype)
    if library == "polars":
        import polars as pl

        column = pl.Series(values)
        return (column.dt.replace_time_zone("UTC") if cells.time_zone else column).dtype
    import pyarrow as pa

    inferred = pa.array(values).type
    return pa.timestamp(inferred.unit, "UTC") if cells.time_zone else inferred


def cast_values(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Floats are rounded into integers, and times take the unit of `dtype`."""
    return _with_type(Cells("numbers", values, np.zeros(len(values), bool)), dtype).values


def _with_type(cells: Cells, dtype: np.dtype[Any]) -> Cells:
    values = cells.values
    if values.dtype.kind == "f" and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        highest = np.nextafter(limits.max + 1.0, 0)  # the largest int64 is not a float
        values = np.rint(np.where(cells.is_missing, 0, values)).clip(limits.min, highest)
        values = values.astype(dtype)
    elif values.dtype.kind == dtype.kind:
        values = values.astype(dtype, copy=False)
    return Cells(cells.holds, values, cells.is_missing, cells.time_zone)


def _objects(cells: Cells) -> NDArray[np.object_]:
    """The values, with None where missing."""
    values = cells.values
    is_exact = np.can_cast(values.dtype, "M8[us]") or np.can_cast(values.dtype, "m8[us]")
    # Python's own dates and durations have no nanoseconds, and `astype` would give integers.
    keeps_type = values.dtype.kind in "Mm" and not is_exact
    objects = as_names(values) if keeps_type else values.astype(object)
    objects[cells.is_missing] = None
    return objects


def _write_array(cells: Sequence[Cells], dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind in "iuf" and any(each.is_missing.any() for each in cells):
        dtype = dtype if dtype.kind == "f" else np.dtype(np.float64)
    table = np.empty((len(cells[0].values), len(cells)), dtype)
    for column, each in zip(table.T, cells, strict=True):
        column[:] = _objects(each) if dtype.kind == "O" else each.values
        if dtype.kind in "fMm":
            column[each.is_missing] = None
    return table


def _pandas_type(dtype: Any) -> Any:
    if hasattr(dtype, "categories"):
        return as_names(dtype.categories), bool(dtype.ordered)
    if hasattr(dtype, "pyarrow_dtype"):  # pandas cannot parse all of these names
        import pyarrow as pa

        return pa.schema([("", dtype.pyarrow_dtype)]).serialize().to_pybytes()
    return f"string[{dtype.storage}]" if str(dtype) == "string" else str(dtype)


def _pandas_column(cells: Cells, stored_type: Any) -> Any:
    import pandas as pd

    if isinstance(stored_type, tuple):
        categories, is_ordered = stored_type
        # pandas would make a value missing if it is not among the categories.
        categories = dict.fromkeys([*categories, *cells.values[~cells.is_missing]])
        dtype = pd.CategoricalDtype(list(categories), is_ordered)
        return pd.Series(_objects(cells).tolist(), dtype=dtype)
    if isinstance(stored_type, bytes):
        import pyarrow as pa

        arrow_type = pa.ipc.read_schema(pa.py_buffer(stored_type)).types[0]
        return pd.Series(pd.arrays.ArrowExtensionArray(_arrow_column(cells, arrow_type)))
    if cells.time_zone is not None:
        dates = pd.Series(cells.values).mask(cells.is_missing)
        dates = dates.dt.tz_localize("UTC").astype(stored_type)
        return dates.mask(cells.is_missing, None) if stored_type == "object" else dates
    if stored_type == "object" or cells.values.dtype == object:
        series = pd.Series(_objects(cells), dtype=object)
        if stored_type == "bool" and cells.is_missing.any():
            return series
        return series.astype(stored_type)
    return pd.Series(cells.values).astype(stored_type).mask(cells.is_missing)


def _polars_column(cells: Cells, name: str, dtype: Any) -> Any:
    import polars as pl

    if cells.values.dtype == object:
        return pl.Series(name, _objects(cells).tolist(), strict=False).cast(dtype)
    return pl.Series(name, cells.values).scatter(np.flatnonzero(cells.is_missing), None).cast(dtype)


def _arrow_column(cells: Cells, arrow_type: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_dictionary(arrow_type):
        return _arrow_column(cells, arrow_type.value_type).dictionary_encode().cast(arrow_type)
    values = _objects(cells) if cells.values.dtype == object else cells.values
    return pa.array(values, mask=cells.is_missing).cast(arrow_type)
