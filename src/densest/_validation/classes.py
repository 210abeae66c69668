"""Checks of the parameters that have a value for each class."""

from typing import Any

import numpy as np

from densest._types import Data, Floats
from densest._validation.arrays import as_floats
from densest._validation.containers import from_xarray, is_labelled
from densest._validation.labels import Labels
from densest._validation.names import labels_and_entries


def by_class(value: Any, argument: str, classes: Labels, item: str) -> Any:
    """A dict or a Series as a list in the order of `classes`. Any other value is returned as is."""
    value = from_xarray(value)
    if not is_labelled(value):
        return value
    keys, entries = labels_and_entries(value)
    return [entries[place] for place in _places(keys, classes, f"{argument} has the keys", item)]


def read_priors(priors: Data, classes: Labels, class_weights: Floats) -> Floats:
    """The priors in the order of `classes`; for None, in proportion to `class_weights`."""
    if priors is None:
        return class_weights / class_weights.sum()
    labels = classes.tolist()
    values, _ = as_floats(by_class(priors, "priors", classes, "prior"), "priors")
    if values.shape != (len(labels),):
        raise ValueError(
            f"priors has shape {values.shape}; give one prior for each of the classes {labels}."
        )
    if not (values >= 0).all() or not abs(values.sum() - 1) <= 1e-5:
        raise ValueError(f"priors must not be negative and must sum to 1, not {values.tolist()}.")
    return values / values.sum()


def read_loss(loss: Data, classes: Labels) -> Floats | None:
    if loss is None:
        return None
    loss = by_class(loss, "loss", classes, "row")
    if isinstance(loss, list | tuple):
        loss = [by_class(row, "A row of loss", classes, "cost") for row in loss]
    values, names = as_floats(loss, "loss")
    if names is not None:
        # A frame without an index, such as Polars', has its rows in the order of its columns.
        columns = names.tolist()
        rows = list(getattr(loss, "index", columns))
        if values.shape == (len(rows), len(columns)):
            values = values[np.ix_(_axis(rows, classes, "row"), _axis(columns, classes, "column"))]
    if values.shape != (len(classes),) * 2:
        raise ValueError(
            f"loss has shape {values.shape}, but must be {(len(classes),) * 2}: a row for each "
            f"true class and a column for each decision, in the order {classes.tolist()}."
        )
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise ValueError(f"loss[{row}][{column}] is {values[row, column]}; costs must be finite.")
    return values.copy()


def _axis(keys: list[Any], classes: Labels, what: str) -> list[int]:
    """The order of a frame's rows or columns. Those that were never labelled are in order."""
    in_order = list(range(len(classes)))
    if keys == in_order and set(keys) != set(classes.tolist()):
        return in_order
    return _places(keys, classes, f"loss has the {what}s", what)


def _places(keys: list[Any], classes: Labels, subject: str, item: str) -> list[int]:
    """The position in `keys` of each class."""
    labels, position = classes.tolist(), {key: place for place, key in enumerate(keys)}
    # pandas' dates and durations do not hash as NumPy's do.
    position |= {getattr(key, "asm8", key): place for place, key in enumerate(keys)}
    # A date in nanoseconds has no Python value but an integer, and some frames have only text.
    for names in (labels, list(classes), list(map(str, labels))):
        if len(keys) == len(labels) and all(name in position for name in names):
            return [position[name] for name in names]
    raise ValueError(
        f"{subject} {keys}, but the classes are {labels}. Give one {item} for each class."
    )
