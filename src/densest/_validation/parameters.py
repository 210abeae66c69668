"""Checks of parameters. Each returns the value in its plain form, or raises and says why."""

import math
from collections.abc import Collection, Hashable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from densest._types import Floats, Ints
from densest._validation.arrays import as_floats
from densest._validation.columns import Columns
from densest._validation.containers import frame_names, is_frame, is_labelled
from densest._validation.names import by_column, find_column, label_places, names_a_column


def choice(value: Any, name: str, known: Collection[str]) -> str:
    if isinstance(value, str) and value in known:
        return value
    error = ValueError if isinstance(value, str) else TypeError
    raise error(f"Unknown {name} {value!r}; choose from {', '.join(map(repr, known))}.")


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def integer(value: Any, name: str, least: int = 1) -> int:
    if not isinstance(value, int | Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}.")
    return int(value)


def number(value: Any, name: str) -> float:
    if type(value) is not float and (not isinstance(value, Real) or isinstance(value, bool)):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for float64.") from None


def positive(value: Any, name: str) -> float:
    if not 0 < number(value, name) < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value}.")
    return float(value)


def not_negative(value: Any, name: str) -> float:
    if not 0 <= number(value, name) < math.inf:
        raise ValueError(f"{name} must be finite and not negative, not {value}.")
    return float(value)


def fraction(value: Any, name: str) -> float:
    """A number in [0, 1)."""
    if not 0 <= number(value, name) < 1:
        raise ValueError(f"{name} must be at least 0 and below 1, not {value}.")
    return float(value)


def confidence_level(value: Any) -> float:
    if not 0 < number(value, "level") < 1:
        raise ValueError(f"level must be above 0 and below 1, such as 0.95, not {value}.")
    return float(value)


def floats_by_column(value: Any, name: str, columns: Columns) -> Floats:
    """Numbers of any shape. A dict, a Series and both axes of a frame follow the columns' order."""
    value = by_column(value, name, columns)
    values, labels = as_floats(value, name)
    if labels is None or values.shape != (columns.count,) * 2:
        return values
    # A frame without an index, such as Polars', has its rows in the order of its columns.
    rows = getattr(value, "index", labels)
    order = (np.array(label_places(axis.tolist(), name, columns)) for axis in (rows, labels))
    return values[np.ix_(*order)]


def positive_per_column(value: Any, name: str, columns: Columns) -> Floats:
    """A positive number, or one for each column, as a new `(d,)` array."""
    d = columns.count
    if isinstance(value, float | Real):
        return np.full(d, positive(value, name))
    values = floats_by_column(value, name, columns)
    if values.shape not in ((), (d,)):
        raise ValueError(
            f"{name} has shape {values.shape}; give one number, or one for each of {d} column(s)."
        )
    values = np.full(d, values)
    for index, entry in enumerate(values.tolist()):
        positive(entry, f"{name} for {columns.label(index)}")
    return values


def intervals(value: Any, name: str, columns: Columns) -> Floats:
    """None, `(low, high)` or one such pair for each column, as `(2, d)`; None becomes ±inf."""
    d = columns.count
    ends = np.array([[-np.inf] * d, [np.inf] * d])
    if value is None:
        return ends
    usage = f"{name} must be (low, high), or one such pair for each of {d} column(s), not {value!r}"
    if not is_sequence(value) and not is_labelled(value):
        raise TypeError(f"{usage}.")
    pairs = pairs_by_column(value, name, columns)
    if len(pairs) != d:
        raise ValueError(f"{usage}.")
    for column, pair in enumerate(pairs):
        if pair is None:
            continue
        if not is_sequence(pair) or len(pair) != 2:
            raise ValueError(f"{usage}.")
        label = f"{name} for {columns.label(column)}"
        for side, end in enumerate(pair):
            if end is not None:
                ends[side, column] = number(end, f"Each of the {label}")
        if not ends[0, column] < ends[1, column]:
            raise ValueError(
                f"{label} are ({pair[0]}, {pair[1]}), but low must be below high. "
                "Give (low, high), with None for an open side."
            )
    return ends


def pairs_by_column(value: Any, name: str, columns: Columns) -> list[Any]:
    if is_frame(value):  # such as X.agg(["min", "max"]), or its transpose
        if hasattr(value, "index") and names_a_column(value, columns):
            value = value.T
        table = as_floats(value, name)[0]
        value = dict(zip(frame_names(value), table.T.tolist(), strict=True))
    has_names = isinstance(value, Mapping) or (
        is_labelled(value) and names_a_column(value, columns)
    )
    if not has_names and len(value) == 2 and not any(map(is_sequence, value)):
        return [value] * columns.count
    return list(by_column(value, name, columns, None))


def per_column(value: Any, name: str, columns: Columns, default: Any = None) -> list[Any]:
    """One value, or one for each column, as a list. A dict may leave columns to the `default`."""
    d, value = columns.count, by_column(value, name, columns, default)
    if not is_sequence(value):
        return [value] * d
    if len(value) != d:
        raise ValueError(
            f"{name} has {len(value)} entries; give one value, or one for each of {d} column(s)."
        )
    return list(value)


def column_positions(given: Any, name: str, columns: Columns) -> Ints:
    """The positions of one or more distinct columns, given by position or name."""
    is_one_name = isinstance(given, tuple) and find_column(given, columns) is not None
    given = list(given) if is_sequence(given) and not is_one_name else [given]
    positions = [_column_position(column, columns) for column in given]
    if not positions or len(set(positions)) < len(positions):
        raise ValueError(f"{name} needs at least one column, and each once: got {given}.")
    return np.array(positions, np.int64)


def _column_position(column: Any, columns: Columns) -> int:
    position = find_column(column, columns) if isinstance(column, Hashable) else None
    if position is not None:
        return position
    if columns.names is not None and (isinstance(column, str) or columns.text_names is None):
        known = ", ".join(map(repr, columns.names))
        raise ValueError(f"Unknown column {column!r}; choose from {known}, or give a position.")
    if isinstance(column, str):
        raise ValueError(f"The data had no column names; give {column!r} by its position.")
    integer(column, "A column's position", -columns.count)
    raise ValueError(f"There is no column {column}; positions go up to {columns.count - 1}.")


def generator(random_state: Any) -> "np.random.Generator":
    """The generator for a `random_state`; one that the caller passes is advanced."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(1 << 32, size=4, dtype=np.uint32)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise type(error)(
            "random_state must be None, an integer that is not negative, or a NumPy Generator, "
            f"not {random_state!r}."
        ) from None


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or np.ndim(value) > 0


def thread_count(value: Any) -> int | None:
    if value is None:
        return None
    return integer(value, "n_threads (None uses every core)")
