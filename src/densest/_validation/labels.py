"""Class labels: any sortable values become `classes_` and int64 positions in it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from densest._types import Data, Ints
from densest._validation.containers import library_of
from densest._validation.errors import DataConversionWarning, DataError, own_or_sklearn, warn
from densest._validation.numbers import is_missing

Labels = NDArray[Any]


def read_labels(y: Data, n_rows: int, kept: Ints | None = None) -> Labels:
    """The labels of all `n_rows`, or of those `kept`, none missing. It may be the caller's own."""
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    if library_of(y) in ("polars", "pyarrow"):
        from densest._validation import frames

        y = frames.exact_labels(y)
    try:
        labels = np.asarray(y)
    except ValueError:
        raise ValueError("y must hold one label for each row, not rows of its own.") from None
    # NumPy turns a list such as ["a", nan] or ["a", 1] into text, which would hide the fault.
    is_text_list = labels.dtype.kind in "US" and isinstance(y, list | tuple)
    if is_text_list and not all(issubclass(kind, str | bytes) for kind in set(map(type, y))):
        labels = np.array(y, object)
    if labels.shape == (n_rows, 1):
        warn(
            "A column-vector y was passed when a 1d array was expected; pass y.ravel().",
            own_or_sklearn(DataConversionWarning),
        )
        labels = labels[:, 0]
    if labels.shape != (n_rows,):
        raise ValueError(
            f"y has shape {labels.shape}, but X has {n_rows} row(s); give one label for each row."
        )
    if labels.dtype.kind == "c":
        raise ValueError("Complex data not supported: the labels in y must be sortable.")
    rows = slice(None) if kept is None else kept
    labels = labels[rows]
    has_mask = isinstance(y, np.ndarray) and hasattr(y, "mask")
    is_masked = has_mask and (mask := np.ma.getmaskarray(y).ravel()[rows]).any()
    row = int(mask.argmax()) if is_masked else _first_missing(labels)
    if row is not None:
        before = f"y has a missing label ({'masked' if is_masked else labels[row]}) in"
        row = row if kept is None else kept[row]
        raise DataError(before, row, ". Drop such rows, or give them a class.")
    return labels


def _first_missing(labels: Labels) -> int | None:
    if labels.dtype.kind in "fMm":
        is_present = np.isfinite(labels)
        return None if is_present.all() else int(is_present.argmin())
    if labels.dtype.kind not in "OT":
        return None
    values = labels.tolist()
    if not any(map(is_missing, _distinct(values))):
        return None
    return next(row for row, value in enumerate(values) if is_missing(value))


def _distinct(values: list[Any]) -> set[Any]:
    try:
        return set(values)
    except TypeError as error:
        raise TypeError(f"Unknown label type in y ({error}); use numbers or text.") from None


def encode(labels: Labels) -> tuple[Labels, Ints]:
    """The sorted classes, of which there must be two, and each label's position among them."""
    classes, codes = _unique(labels)
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class ({classes.tolist()[0]!r}) in the rows of positive weight; "
            "a classifier needs at least two."
        )
    # A few non-integers, such as doses, can be classes. A new one in most rows is a measurement.
    if (
        classes.dtype.kind == "f"
        and len(classes) > max(20, len(labels) / 2)
        and np.any(classes % 1)
    ):
        raise ValueError(
            f"y looks continuous: it has {len(classes)} different fractions in {len(labels)} rows. "
            "Bin it into classes, or pass the labels as text."
        )
    return classes, codes.astype(np.int64, copy=False)


def _unique(labels: Labels) -> tuple[Labels, Ints]:
    """`np.unique` with its inverse, without sorting every row where that can be avoided."""
    if labels.dtype.kind in "biu" and labels.min() >= 0 and labels.max() <= len(labels):
        positions = labels.astype(np.intp, copy=False)
        is_present = np.bincount(positions) > 0
        classes = np.flatnonzero(is_present).astype(labels.dtype)
        return classes, (is_present.cumsum() - 1).take(positions)
    if labels.dtype.kind == "T":  # up to NumPy 2.4, `searchsorted` misplaces long strings
        return np.unique(labels, return_inverse=True)
    if labels.dtype.kind != "O":
        classes = np.unique(labels)
        return classes, classes.searchsorted(labels)
    values = labels.tolist()
    distinct = _distinct(values)
    try:
        position = {label: index for index, label in enumerate(sorted(distinct))}
    except TypeError as error:
        raise TypeError(f"The labels in y cannot be sorted ({error}); use one type.") from None
    return np.fromiter(position, object), np.fromiter(map(position.get, values), np.int64)
