"""Labels on queries and arguments, matched to the names of the fitted columns."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densest._types import Data
from densest._validation.columns import Columns, Names
from densest._validation.containers import from_xarray, is_labelled, library_of, xarray_labels
from densest._validation.numbers import is_missing

_REQUIRED = object()


def check_frame_names(names: Names | None, columns: Columns, model: str) -> None:
    """Refuse a frame of queries whose columns are not the fitted ones, in their order."""
    if names is None or columns.names is None:
        return
    given, fitted = names.tolist(), columns.names.tolist()
    if given != fitted and not _has_nothing_to_match(given, fitted):
        raise ValueError(
            f"X has the columns {given}, but {model} was fitted on {fitted}. "
            "Pass those columns, in that order."
        )


def _has_nothing_to_match(given: list[Any], fitted: list[Any]) -> bool:
    """Whether one side has only the numbers 0, 1, … that pandas gives to unlabelled data."""
    if _is_numbering(given):
        return set(given).isdisjoint(fitted)
    return _is_numbering(fitted) and all(isinstance(label, str) for label in given)


def _is_numbering(labels: list[Any]) -> bool:
    return labels == list(range(len(labels)))


def _with_labels(value: Data, columns: Columns) -> Data:
    """A named tuple of the columns as a dict, and xarray's labelled arrays as pandas'."""
    if not isinstance(value, tuple) or not hasattr(value, "_fields"):
        return from_xarray(value)
    if columns.names is None or set(columns.names).isdisjoint(value._fields):
        return value
    # A name that is no identifier has become "_" and its position.
    keys = [place if field == f"_{place}" else field for place, field in enumerate(value._fields)]
    return dict(zip(keys, value, strict=True))


def _is_labelled_row(X: Data, columns: Columns) -> bool:
    """Whether queries are `{column: value}`. For one column, a Series is usually many queries."""
    if not is_labelled(X):
        return False
    if columns.count > 1 or isinstance(X, Mapping):
        return True
    return X.index.dtype.kind == "O" and names_a_column(X, columns)


def query_entries(X: Data, columns: Columns) -> list[Any] | None:
    """Each column's value or values, if the queries are a labelled row or a list of such rows."""
    if type(X) in (list, tuple):
        if not X or type(X[0]) in (float, int, list):
            return None
        if not _is_labelled_row(_with_labels(X[0], columns), columns):
            return None
        rows = [_one_for_each_column(row, columns) for row in X]
        return [list(values) for values in zip(*rows, strict=True)]
    X = _with_labels(X, columns)
    if columns.names is not None and (labels := xarray_labels(X)):  # too many axes for a frame
        X = dict(zip(labels, np.moveaxis(X.values, -1, 0), strict=True))
    if not _is_labelled_row(X, columns):
        return None
    entries = _one_for_each_column(X, columns)
    if isinstance(X, Mapping):
        series = [(label, entry) for label, entry in X.items() if is_labelled(entry)]
        for label, entry in series[1:]:
            check_row_order(series[0][1], entry, f"X[{label!r}]", f"X[{series[0][0]!r}]")
    return entries


def with_labels_of(X: Data, cells: NDArray[Any], columns: Columns) -> Any:
    """Results `(..., d)` for each cell, as a dict or a Series like `X` if that is one.

    A bare array would be in the fitted order of the columns, which need not be that of `X`.
    """
    if not _is_labelled_row(X, columns):
        return cells
    labels, _ = labels_and_entries(X)
    places = label_places(labels, "X", columns, not isinstance(X, Mapping))
    by_place = dict(zip(places, np.moveaxis(cells, -1, 0), strict=True))
    entries = [by_place[place] for place in range(len(labels))]
    if isinstance(X, Mapping):
        return dict(zip(labels, entries, strict=True))
    return type(X)(entries, index=X.index, name=X.name)


def _one_for_each_column(row: Data, columns: Columns) -> list[Any]:
    entries = list(by_column(row, "X", columns))
    if len(entries) != columns.count:
        raise ValueError(
            f"A row of X has {len(entries)} features, but the model is expecting {columns.count}."
        )
    return entries


def labels_and_entries(values: Data) -> tuple[list[Any], list[Any]]:
    """Of a dict or a Series."""
    if isinstance(values, Mapping):
        return list(values), list(values.values())
    return values.index.tolist(), values.tolist()


def names_a_column(series: Data, columns: Columns) -> bool:
    """Whether any label of a Series is a column's name, other than pandas' own numbers."""
    fitted = [] if columns.names is None else columns.names.tolist()
    return not _is_numbering(fitted) and not set(fitted).isdisjoint(series.index.tolist())


def by_column(value: Any, argument: str, columns: Columns, default: Any = _REQUIRED) -> Any:
    """A dict or a Series as a list in the columns' order. Any other value is returned as it is.

    With a `default`, a column may be left out, or be missing.
    """
    value = _with_labels(value, columns)
    if not is_labelled(value):
        return value
    labels, entries = labels_and_entries(value)
    may_be_unlabelled = not isinstance(value, Mapping)
    places = label_places(labels, argument, columns, may_be_unlabelled, default is not _REQUIRED)
    if default is not _REQUIRED:
        entries = [default if _is_blank(each) else each for each in entries]
    return [default if place is None else entries[place] for place in places]


def label_places(
    labels: list[Any],
    argument: str,
    columns: Columns,
    may_be_unlabelled: bool = True,
    may_be_partial: bool = False,
) -> Sequence[int | None]:
    """For each column, the place of its label. Labels that cannot be matched stay in order."""
    fitted = list(range(columns.count)) if columns.names is None else columns.names.tolist()
    if labels == fitted:
        return range(len(labels))
    place_of = {label: place for place, label in enumerate(labels)}
    if len(place_of) == len(labels) == len(fitted) and place_of.keys() == set(fitted):
        return [place_of[name] for name in fitted]
    if may_be_unlabelled and (columns.names is None or _has_nothing_to_match(labels, fitted)):
        return range(len(labels))
    positions = [find_column(label, columns) for label in labels]
    place_of = {position: place for place, position in enumerate(positions)}
    is_complete = may_be_partial or len(labels) == columns.count
    if None in place_of or len(place_of) < len(labels) or not is_complete:
        known = "has no column names, only the positions" if columns.names is None else "has"
        raise ValueError(
            f"{argument} has the labels {_brief(labels)}, but the data {known} {_brief(fitted)}. "
            f"Give {'at most ' * may_be_partial}one value for each of those columns."
        )
    return [place_of.get(position) for position in range(columns.count)]


def find_column(label: Any, columns: Columns) -> int | None:
    """The position of the column that has this name or position, if there is one."""
    d, names = columns.count, [] if columns.names is None else columns.names.tolist()
    is_flag = isinstance(label, bool | np.bool_)  # True equals 1, but is no position
    named = [
        position
        for position, name in enumerate(names)
        if isinstance(name, bool | np.bool_) == is_flag and name == label
    ]
    if len(named) > 1:
        raise ValueError(f"The columns at positions {named} are all named {label!r}; rename them.")
    if is_flag or not isinstance(label, Integral) or not -d <= int(label) < d:
        return named[0] if named else None
    position = int(label) % d
    if named and named[0] != position:
        raise ValueError(
            f"{label} is the name of one of the columns {_brief(names)}, and the position of "
            f"another. Count from the end: give {named[0] - d} for the column of that name, or "
            f"{position - d} for the one in that position."
        )
    return position


def check_row_order(X: Data, values: Data, argument: str, of: str = "X") -> None:
    """Refuse a Series that has the row labels of `X` in another order.

    Either order may be the intended one. An index of other labels, as after `reset_index`, says
    nothing about the order, so those rows are paired by position.
    """
    if values is None or library_of(values) != "pandas":
        return
    if library_of(X) == "pandas":
        ours = X.index
    elif library_of(X) == "dask" and hasattr(type(X), "index"):
        ours = X.index.compute()
    else:
        return
    theirs = values.index
    if len(ours) != len(theirs) or ours.equals(theirs) or ours.nlevels != theirs.nlevels:
        return
    if theirs.isin(ours).all() and ours.isin(theirs).all():
        raise ValueError(
            f"{argument} has the row labels of {of} in another order: {theirs[:5].tolist()}, … "
            f"for {ours[:5].tolist()}, …. Pass {argument}.loc[{of}.index] to pair the rows by "
            f"label, or {argument}.to_numpy() to pair them by position."
        )


def _is_blank(entry: Any) -> bool:
    return not hasattr(entry, "__len__") and is_missing(entry)


def _brief(labels: list[Any]) -> str:
    return str(labels) if len(labels) <= 30 else f"{str(labels[:30])[:-1]}, …]"
