"""The columns of a table: how many there are, and what they are called."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densest._types import Ints

Names = NDArray[np.object_]


@dataclass(frozen=True, eq=False)
class Columns:
    count: int
    names: Names | None = None

    def label(self, index: int) -> str:
        """How messages refer to a column."""
        return f"column {index}" if self.names is None else f"column {self.names[index]!r}"

    def take(self, positions: Sequence[int] | Ints) -> "Columns":
        names = None if self.names is None else self.names.take(positions)
        return Columns(len(positions), names)


@dataclass(frozen=True)
class NamedTable:
    """Clean numbers with column names, as one estimator passes them to another's `fit`."""

    values: NDArray[Any]
    columns: Names | None
