"""Checks of parameters. Each returns the value in its plain form, or raises and says why."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from densest._base.tables import Names, as_floats, column_label
from densest._types import Floats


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
    return float(value)


def positive(value: Any, name: str) -> float:
    if not 0 < number(value, name) < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value}.")
    return float(value)


def share(value: Any, name: str) -> float:
    """A number in [0, 1)."""
    if not 0 <= number(value, name) < 1:
        raise ValueError(f"{name} must be at least 0 and below 1, not {value}.")
    return float(value)


def positive_per_column(value: Any, name: str, d: int, names: Names | None = None) -> Floats:
    """A positive number, or one for each column, as a new `(d,)` array."""
    if isinstance(value, float | Real):
        return np.full(d, positive(value, name))
    values, _ = as_floats(value, name)
    if values.shape not in ((), (d,)):
        raise ValueError(
            f"{name} has shape {values.shape}; give one number, or one for each of {d} column(s)."
        )
    values = np.full(d, values)
    for index, entry in enumerate(values.tolist()):
        positive(entry, f"{name} for {column_label(index, names)}")
    return values


def thread_count(value: Any) -> int | None:
    if value is None:
        return None
    return integer(value, "n_threads (None uses every core)")
