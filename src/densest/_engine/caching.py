"""Attributes that are computed on first use."""

import os
from collections.abc import Callable
from threading import Lock
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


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
        attributes = vars(instance)
        # A forked child needs a new lock: the thread that held the parent's does not exist there.
        lock_name = f"{self._name} lock {os.getpid()}"
        try:
            with attributes.setdefault(lock_name, Lock()):
                if self._name not in attributes:
                    attributes[self._name] = self._build(instance)
        finally:
            attributes.pop(lock_name, None)
        return attributes[self._name]
