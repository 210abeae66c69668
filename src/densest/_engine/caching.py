"""Attributes that are computed on first use."""

import os
from collections.abc import Callable
from threading import Lock
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")
_lock_suffix = " lock"


def _rename_locks() -> None:
    """A forked child needs new locks: a thread that held one of the parent's is not there."""
    global _lock_suffix
    _lock_suffix += "'"


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_rename_locks)


class cached(Generic[Value]):
    """Like `functools.cached_property`, but one thread builds the value while the others wait.

    It works on frozen dataclasses. The lock belongs to one attribute of one object, so unrelated
    models do not wait for each other.
    """

    def __init__(self, build: Callable[[Any], Value]) -> None:
        self._build, self._name = build, build.__name__
        self.__doc__ = build.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        attributes, name = instance.__dict__, self._name
        lock_name = name + _lock_suffix
        try:
            with attributes.setdefault(lock_name, Lock()):
                if name not in attributes:
                    attributes[name] = self._build(instance)
        finally:
            attributes.pop(lock_name, None)
        return attributes[name]
