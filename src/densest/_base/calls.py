"""What surrounds a call to a model: who watches it, and the threads that it gets by default."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import wraps
from typing import Any

# Given a call's label, returns a context that lasts as long as the call.
call_watcher: ContextVar[Callable[[str], AbstractContextManager[None]] | None] = ContextVar(
    "call_watcher", default=None
)
# Stands in for `n_threads=None`, in nested models too.
default_threads: ContextVar[int | None] = ContextVar("default_threads", default=None)


def watched(method: Callable[..., Any]) -> Callable[..., Any]:
    """Show a method's calls to the `call_watcher`."""

    @wraps(method)
    def call(self: object, *args: Any, **kwargs: Any) -> Any:
        watch = call_watcher.get()
        if watch is None:
            return method(self, *args, **kwargs)
        with watch(f"{type(self).__name__}.{method.__name__}"):
            return method(self, *args, **kwargs)

    return call
