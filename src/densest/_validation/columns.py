"""The columns of a table: how many there are, and what they are called."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densest._types import Ints

Names = NDArray[np.object_]


@dataclass(frozen=True, eq=False)
class Columns:
    count: int
    names: Names | None = None  # a frame's column labels, of any type
    series_name: str | None = None  # labels a plot's axis; queries are not matched against it
    unit: str | None = None  # of a Pint array; queries that have a unit are converted to it

    @property
    def text_names(self) -> Names | None:
        """The names if all are text, which is when scikit-learn keeps them."""
        is_text = self.names is not None and all(isinstance(name, str) for name in self.names)
        return self.names if is_text else None

    def label(self, index: int) -> str:
        """How messages refer to a column."""
        return f"column {index}" if self.names is None else f"column {self.names[index]!r}"

    def take(self, positions: Sequence[int] | Ints) -> "Columns":
        names = None if self.names is None else self.names.take(positions)
        return Columns(len(positions), names, self.series_name, self.unit)


@dataclass(frozen=True)
class NamedTable:
    """Clean numbers with column names, as one estimator passes them to another's `fit`."""

    values: NDArray[Any]
    columns: Names | None


def as_names(labels: Iterable[Any]) -> Names:
    """Unlike `np.array`, this keeps a label that is a tuple whole."""
    return np.fromiter(labels, object)
