"""What kind of container the user passed, told without importing its library."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from densest._types import Data, Floats
from densest._validation.columns import Names, as_names

_TABLE_LIBRARIES = ("pandas", "polars", "pyarrow")
_SHORT = 100  # rows; on fewer, setting up narwhals takes longer than reading them
_POLARS_NUMBERS = {"Float64", "Float32", "Int64", "Int32"}
_ARROW_NUMBERS = {"double", "float", "int64", "int32"}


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
    return hasattr(type(value), "columns")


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


def series_name(value: Data) -> str | None:
    is_named = is_series(value) or hasattr(type(value), "coords")  # xarray
    name = getattr(value, "name", None) if is_named else None
    return name if isinstance(name, str) and name else None


def frame_names(frame: Data) -> Names:
    labels = frame.column_names if library_of(frame) == "pyarrow" else frame.columns
    return as_names(labels if isinstance(labels, list) else labels.tolist())


def short_frame_as_floats(frame: Data) -> Floats | None:
    """A few rows of plain numbers, such as one query; None for any other frame."""
    library = library_of(frame)
    n_rows, d = getattr(frame, "shape", (0, 0)) if library in _TABLE_LIBRARIES else (0, 0)
    if not (0 < n_rows <= _SHORT and d):
        return None
    array: Any
    # Polars and Arrow would turn dates among floats into floats; pandas gives objects.
    if library == "pandas" or (
        library == "polars" and {type(dtype).__name__ for dtype in frame.dtypes} <= _POLARS_NUMBERS
    ):
        array = frame.to_numpy()
    elif library == "pyarrow" and set(map(str, frame.schema.types)) <= _ARROW_NUMBERS:
        array = np.asarray(frame)
    else:
        return None
    if array.dtype.kind not in "if" or not float(np.abs(array).max()) < 2.0**53:
        return None
    return np.ascontiguousarray(array, np.float64)
