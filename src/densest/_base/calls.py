"""What surrounds a public call: its limit on threads, and its progress bar."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from densest._engine.threads import thread_limit
from densest._validation import parameters

# Given a call's label, returns a context that lasts as long as the call. `progress` sets it.
call_watcher: ContextVar[Callable[[str], AbstractContextManager[None]] | None] = ContextVar(
    "call_watcher", default=None
)


def thread_count(model: object) -> int | None:
    """The model's checked `n_threads`. Unlike other parameters, it is read at every call."""
    value = getattr(model, "n_threads", None)
    if value is None:
        return None
    return parameters.integer(value, "n_threads (None uses every core)")


def needs_no_scope(model: object) -> bool:
    """Whether a `CallScope` would do nothing. It is a tenth of the time of a single query."""
    return getattr(model, "n_threads", None) is None and call_watcher.get() is None


class CallScope:
    """The context of one call. With `n_threads=None`, an enclosing call's limit holds."""

    __slots__ = ("_bar", "_method", "_model", "_token")

    def __init__(self, model: object, method: str | None = None) -> None:
        self._model, self._method = model, method
        self._bar: AbstractContextManager[None] | None = None

    def __enter__(self) -> "CallScope":
        n_threads = thread_count(self._model)
        if self._method is not None:
            self.show_progress(".{}", self._method)
        self._token = None if n_threads is None else thread_limit.set(n_threads)
        return self

    def show_progress(self, template: str, value: object) -> None:
        """Open the call's bar, if one is wanted. Its label starts with the model's class."""
        watch = call_watcher.get()
        if watch is not None:
            self._bar = watch(type(self._model).__name__ + template.format(value))
            self._bar.__enter__()

    def __exit__(self, *error: Any) -> None:
        if self._token is not None:
            thread_limit.reset(self._token)
        if self._bar is not None:
            self._bar.__exit__(*error)
