"""The bounds and periods of a kernel sum's columns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from densest._compiled import images
from densest._compiled.records import Intervals
from densest._engine.caching import cached
from densest._types import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class Boundary:
    """An interval for each column, at whose finite ends mass is reflected, or wraps if periodic.

    The sum then runs over all *images* of a query: the points that fold onto it.
    """

    low: Floats  # (d,); -inf for an open side
    high: Floats  # (d,); inf for an open side
    period: Floats  # (d,); 0 for none

    @cached
    def columns(self) -> Ints:
        """The columns that have images."""
        return np.flatnonzero(np.isfinite(self.low) | np.isfinite(self.high))

    @cached
    def is_periodic(self) -> Flags:
        return self.period > 0

    @cached
    def widths(self) -> Floats:
        return self.high - self.low

    @cached
    def intervals(self) -> Intervals:
        """The same, as the compiled loops read it."""
        low, high, period = np.array([self.low, self.high, self.period])
        return Intervals(low=low, high=high, period=period)

    def of_columns(self, columns: Ints) -> "Boundary":
        return Boundary(self.low[columns], self.high[columns], self.period[columns])

    def opened(self, is_open: Flags) -> "Boundary":
        """Without the bounds and periods of some columns."""
        low, high = np.where(is_open, [[-np.inf], [np.inf]], [self.low, self.high])
        return Boundary(low, high, np.where(is_open, 0.0, self.period))

    def fold(self, points: Floats, signs: NDArray[np.int8] | None = None) -> Floats:
        """Reflect and wrap points into the intervals, in place. A reflection sets `signs` to -1."""
        if len(self.columns):
            images.fold(points, self.intervals, signs)
        return points
