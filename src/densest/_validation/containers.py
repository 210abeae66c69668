"""What kind of container the user passed, told without importing its library."""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np

from densest._types import Data, Floats
from densest._validation.columns import Names, as_names
from densest._validation.numbers import holds_integers_exactly, is_missing

_TABLE_LIBRARIES = ("pandas", "polars", "pyarrow")
_SHORT = 100  # rows; on fewer, setting up narwhals takes longer than reading them
_POLARS_NUMBERS = {"Float64", "Float32", "Int64", "Int32"}


def library_of(value: Data) -> str | None:
    """The name of the package that defines its class, or a base class, if it is a known one."""
    return _library_of_class(value.__class__)


@lru_cache(maxsize=64)
def _library_of_class(kind: type) -> str | None:
    packages = [base.__module__.partition(".")[0] for base in kind.__mro__]
    known = next((name for name in packages if name in (*_TABLE_LIBRARIES, "numpy", "dask")), None)
    return known or ("pandas" if hasattr(kind, "iloc") else None)  # such as Modin and cuDF


def is_frame(value: Data) -> bool:
    # The class is asked, since a pandas Series has each of its labels as an attribute.
    # A Dask Series has `columns` too.
    return hasattr(type(value), "columns") and getattr(value, "ndim", 2) != 1


def is_series(value: Data) -> bool:
    """Whether it is one column of pandas, Polars or Arrow."""
    kind = type(value)
    is_column = hasattr(kind, "null_count") or hasattr(kind, "iloc")
    return is_column and library_of(value) in _TABLE_LIBRARIES and not is_frame(value)


def is_labelled(value: Data) -> bool:
    """Whether it is a dict or a pandas Series, each of whose entries has a label."""
    return hasattr(type(value), "keys") and (isinstance(value, Mapping) or is_series(value))


def is_dask(value: Data) -> bool:
    """Whether it is a Dask array or frame. xarray and Pint may wrap one, and are computed."""
    return library_of(value) == "dask"


def from_xarray(value: Data) -> Data:
    """A DataArray with text along its last axis as a Series or a frame; else the value itself."""
    return value.to_pandas() if xarray_labels(value) and value.ndim <= 2 else value


def unit_of(value: Data) -> str | None:
    """The unit of a Pint quantity."""
    return f"{value.units:D}" if hasattr(type(value), "m_as") else None


def in_unit(value: Data, unit: str | None) -> Data:
    """A Pint quantity as plain numbers in `unit`, if that is known; else the value itself."""
    return value if unit is None or unit_of(value) is None else value.m_as(unit)


def xarray_labels(value: Data) -> list[str] | None:
    """The text along the last axis of a DataArray."""
    if not hasattr(type(value), "coords") or not getattr(value, "ndim", 0):
        return None
    labels = getattr(value, "indexes", {}).get(value.dims[-1])
    return labels.tolist() if labels is not None and labels.inferred_type == "string" else None


def series_name(value: Data) -> str | None:
    is_named = is_series(value) or hasattr(type(value), "coords")  # xarray
    name = getattr(value, "name", None) if is_named else None
    return name if isinstance(name, str) and name else None


def frame_names(frame: Data) -> Names:
    labels = frame.column_names if library_of(frame) == "pyarrow" else frame.columns
    labels = labels.tolist() if hasattr(labels, "tolist") else labels
    # As None, a missing label equals itself.
    return as_names(
        [None if type(each) is not str and is_missing(each) else each for each in labels]
    )


def short_frame_as_floats(frame: Data) -> Floats | None:
    """A few rows of plain numbers, such as one query; None for any other frame."""
    library = library_of(frame)
    if library not in _TABLE_LIBRARIES or not hasattr(frame, "__len__") or len(frame) > _SHORT:
        return None
    array: Any
    # Polars would turn dates among floats into floats; pandas gives objects.
    if library == "pandas" or (
        library == "polars" and {type(dtype).__name__ for dtype in frame.dtypes} <= _POLARS_NUMBERS
    ):
        array = frame.to_numpy()
    elif library == "pyarrow" and _arrow_numbers().issuperset(t.id for t in frame.schema.types):
        array = np.array([column.to_pylist() for column in frame.columns], np.float64).T
    else:
        return None
    if array.dtype.kind not in "if" or array.size == 0:
        return None
    floats = np.ascontiguousarray(array, np.float64)
    return floats if holds_integers_exactly(floats) else None


@cache
def _arrow_numbers() -> frozenset[int]:
    import pyarrow as pa

    return frozenset(kind.id for kind in (pa.float64(), pa.float32(), pa.int64(), pa.int32()))
