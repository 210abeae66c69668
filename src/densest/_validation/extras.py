"""The error for a feature whose optional dependency is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Wrap imports, so that a missing package is reported with the extra that brings it."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or extra).partition(".")[0]
        raise ModuleNotFoundError(
            f"{feature} needs {package}, which is not installed. It comes with the extra "
            f'{extra!r}: pip install "densest[{extra}]"',
            name=error.name,
        ) from error
