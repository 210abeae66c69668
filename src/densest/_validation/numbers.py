"""Whatever NumPy can read becomes float64, unless that would change its meaning."""

import sys
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densest._compiled import tables
from densest._types import Data, Floats
from densest._validation.errors import DataError, DataTypeError

# `float` accepts some values of each of these types, and would drop their meaning.
_NOT_REAL = (str, bytes, complex, np.complexfloating, np.datetime64, np.timedelta64)
_FEW = 16  # values that Python checks in less time than a compiled call takes
_EXACT_INTEGERS = 2.0**53  # float64 holds every integer up to this


def array_as_floats(values: Data, what: str) -> Floats:
    """Real numbers as a contiguous float64 array. `what` names them in messages."""
    if type(values) in (list, tuple) and values and _has_mask(values[0]):
        values = np.ma.stack(values)  # np.asarray would drop the rows' masks
    if _has_mask(values) and np.ma.is_masked(values):
        row = np.argwhere(np.atleast_1d(values.mask))[0, 0]
        after = f"; drop or fill such rows.{mixed_table_hint(what)}"
        raise DataError(f"{what} has a masked entry in", row, after)
    array = as_array(values, what)
    kind = array.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: split {what} into real and imaginary parts.")
    if kind not in "biufO":
        holds = {"M": "dates", "m": "durations", "V": "records"}.get(kind, "text")
        remedy = f"convert it to numbers or drop it.{mixed_table_hint(what) * (kind != 'V')}"
        raise ValueError(f"{what} holds {holds} ({array.dtype}); {remedy}")
    if kind == "O":
        floats = _objects_as_floats(array, what)
    elif array.dtype.char == "g":  # a long double; where it has 8 bytes, only a copy converts it
        with np.errstate(over="ignore"):  # too large a long double is refused as infinite
            floats = array.astype(np.float64, "C")
    else:
        floats = array.astype(np.float64, "C", copy=not array.flags.aligned)
    # Large integers can come in a list, as objects or as int64. One alone can merge with no other.
    is_list_of_rows = type(values) in (list, tuple) and array.ndim > 1 and len(array) > 1
    may_be_rounded = is_list_of_rows or (kind in "iuO" and array.itemsize == 8 and array.size > 1)
    if may_be_rounded and not holds_integers_exactly(floats):
        # NumPy has already rounded a list's integers if there are floats among them.
        exact = np.array(values, object) if kind == "f" else array
        _check_integers_stay_distinct(exact, floats, what)
    return floats


def mixed_table_hint(what: str = "X") -> str:
    """A sentence to end the refusal of a cell, if `what` is the table or one of its columns."""
    is_table = what.rpartition(" ")[2] == "X"
    return " AutoDensity can be fitted to text, dates and missing cells." * is_table


def _has_mask(values: Data) -> bool:
    """Told without importing `numpy.ma`."""
    return isinstance(values, np.ndarray) and hasattr(values, "mask")


def as_array(values: Data, what: str, dtype: Any = None) -> NDArray[Any]:
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(values):
        raise TypeError(f"{what} is a sparse matrix; pass a dense array, such as X.toarray().")
    try:
        return np.asarray(values, dtype)
    except ValueError as error:
        raise ValueError(f"{what} must have rows of equal length: {error}") from None


def is_missing(value: object) -> bool:
    """Whether an object is None, NaN, NaT or pandas' NA."""
    pandas_missing = getattr(sys.modules.get("pandas"), "NA", None)
    return value is None or value is pandas_missing or value != value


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
            raise DataError(
                f"{what} holds {value!r} in", row, f": {remedy}.{mixed_table_hint(what)}"
            )
        try:
            result[index] = float(value)
        except (TypeError, OverflowError) as error:
            kind = DataTypeError if isinstance(error, TypeError) else DataError
            raise kind(f"{what} holds no usable number in", row, f": {error}") from None
    return result


def holds_integers_exactly(floats: Floats) -> bool:
    """Whether all lie strictly within ±2⁵³, so that none is NaN, infinite or a rounded integer."""
    if floats.size <= _FEW:
        return all(abs(value) < _EXACT_INTEGERS for value in floats.ravel().tolist())
    box = tables.scan(floats.reshape(-1, 1), None, 1)
    return box is not None and box[0, 0] > -_EXACT_INTEGERS and box[1, 0] < _EXACT_INTEGERS


def _check_integers_stay_distinct(given: NDArray[Any], floats: Floats, what: str) -> None:
    """Refuse a column in which two different integers have become the same float."""
    width = given.shape[-1] if given.ndim > 1 else 1
    is_large = np.abs(floats.reshape(-1, width)) >= _EXACT_INTEGERS
    for column, rows in zip(given.reshape(-1, width).T, is_large.T, strict=True):
        large = np.sort(column[rows])
        large_rounded = large.astype(np.float64)
        is_merged = (large[1:] != large[:-1]) & (large_rounded[1:] == large_rounded[:-1])
        for first in np.flatnonzero(is_merged):
            low, high = large[first : first + 2]
            if isinstance(low, Integral) or isinstance(high, Integral):
                raise ValueError(
                    f"{what} holds {low} and {high}, which float64 cannot tell apart, as they are "
                    "beyond 2**53. Subtract an offset, such as the least value, from the integers "
                    "first; or convert them to floats, if the difference does not matter."
                )
