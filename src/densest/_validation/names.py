"""Labels on queries and arguments, matched to the names of the fitted columns."""

from collections.abc import Mapping
from typing import Any

from densest._types import Data
from densest._validation.columns import Columns, Names
from densest._validation.containers import is_labelled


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


def is_labelled_row(X: Data, columns: Columns) -> bool:
    """Whether queries are `{column: value}`. For one column, a Series is usually many queries."""
    if not is_labelled(X):
        return False
    if columns.count > 1 or isinstance(X, Mapping):
        return True
    name = None if columns.names is None else columns.names[0]
    return isinstance(name, str) and X.index.dtype.kind == "O" and name in X.index


def in_column_order(values: Data, argument: str, columns: Columns) -> list[Any]:
    """The entries of a dict or a Series that has one for each column."""
    is_dict = isinstance(values, Mapping)
    labels = list(values) if is_dict else values.index.tolist()
    entries = list(values.values()) if is_dict else values.tolist()
    fitted = list(range(columns.count)) if columns.names is None else columns.names.tolist()
    if labels == fitted:
        return entries
    if len(labels) == len(fitted) == len(set(labels)) and set(labels) == set(fitted):
        by_label = dict(zip(labels, entries, strict=True))
        return [by_label[name] for name in fitted]
    if not is_dict and (columns.names is None or _has_nothing_to_match(labels, fitted)):
        return entries
    known = "the data had no column names, only the positions" if columns.names is None else ""
    raise ValueError(
        f"{argument} has the labels {_brief(labels)}, but {known or 'the columns are'} "
        f"{_brief(fitted)}. Give one value for each of those."
    )


def _brief(labels: list[Any]) -> str:
    return str(labels) if len(labels) <= 30 else f"{str(labels[:30])[:-1]}, …]"
