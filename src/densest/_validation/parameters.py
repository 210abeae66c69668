"""Checks of parameters. Each returns the value in its plain form, or raises and says why."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from densest._types import Floats, Ints
from densest._validation.arrays import as_floats
from densest._validation.columns import Columns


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


def positive_per_column(value: Any, name: str, columns: Columns) -> Floats:
    """A positive number, or one for each column, as a new `(d,)` array."""
    d = columns.count
    if isinstance(value, float | Real):
        return np.full(d, positive(value, name))
    values, _ = as_floats(value, name)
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
    if not is_sequence(value):
        raise TypeError(f"{usage}.")
    is_one_pair = len(value) == 2 and not any(map(is_sequence, value))
    pairs = [value] * d if is_one_pair else list(value)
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


def per_column(value: Any, name: str, columns: Columns) -> list[Any]:
    """One value, or one for each column, as a list."""
    d = columns.count
    if not is_sequence(value):
        return [value] * d
    if len(value) != d:
        raise ValueError(
            f"{name} has {len(value)} entries; give one value, or one for each of {d} column(s)."
        )
    return list(value)


def column_positions(given: Any, name: str, columns: Columns) -> Ints:
    """The positions of one or more distinct columns, given by position or name."""
    positions, d = [], columns.count
    given = given if is_sequence(given) else [given]
    for column in given:
        if not isinstance(column, str):
            position = integer(column, "A column's position", -d)
            if position >= d:
                raise ValueError(f"There is no column {column}; positions go up to {d - 1}.")
            positions.append(position % d)
        elif columns.names is None:
            raise ValueError(f"The data had no column names; give {column!r} by its position.")
        else:
            names = list(columns.names)
            positions.append(names.index(choice(column, "column", names)))
    if not positions or len(set(positions)) < len(positions):
        raise ValueError(f"{name} needs at least one column, and each once: got {given}.")
    return np.array(positions, np.int64)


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
