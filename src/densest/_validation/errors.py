"""The errors and warnings that have a class of their own."""

import sys
import warnings
from typing import Any, Self


class DataError(ValueError):
    """A fault in one row of the data. `row`, and `column` where it is known, count from 0.

    The message is `before`, the row, and `after`, so that the row can be renumbered.
    """

    def __init__(
        self,
        before: str,
        row: int,
        after: str,
        column: int | None = None,
        chunk: tuple[int, ...] | None = None,
    ) -> None:
        self.before, self.row, self.after = before, int(row), after
        self.column, self.chunk = column, chunk
        where = f"row {row}" if chunk is None else f"row {row} of chunk {list(chunk)}"
        super().__init__(f"{before} {where}{after}")

    def relocated(self, row: int, chunk: tuple[int, ...] | None = None, context: str = "") -> Self:
        """The same fault at another row number, with `context` before its message."""
        return type(self)(context + self.before, row, self.after, self.column, chunk)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.before, self.row, self.after, self.column, self.chunk)


class DataTypeError(DataError, TypeError):
    """A row holds an object that is no kind of number."""


class NotFittedError(ValueError, AttributeError):
    """Stands in for scikit-learn's class of this name in programs that have not imported it."""


class DataConversionWarning(UserWarning):
    """Stands in for scikit-learn's class of this name in programs that have not imported it."""


class ConvergenceWarning(UserWarning):
    """Stands in for scikit-learn's class of this name in programs that have not imported it."""


def own_or_sklearn(stand_in: type[Exception]) -> Any:
    """scikit-learn's class of the same name if it is loaded: only then can anyone catch it."""
    return getattr(sys.modules.get("sklearn.exceptions"), stand_in.__name__, stand_in)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called the library, however deep within it this is."""
    level, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("densest."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
