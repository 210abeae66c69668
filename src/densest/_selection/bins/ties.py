"""Whether a table has equal values or rows, asked of a subsample first.

To sort a whole table and read its recording takes far longer than to count it into cells.
"""

import math
from collections.abc import Callable

import numpy as np

from densest._engine.caching import cached
from densest._stats.recording import Recording
from densest._stats.rounding import LAST_BITS
from densest._stats.samples import Samples
from densest._types import Flags, Floats

_SUBSAMPLE_ROWS = 4096
_FEW_TIES = 0.01  # so small a fraction of the rows shows in no bin; float32 has some by chance
_NEAR = 1e-9  # of the interquartile range


class Ties:
    def __init__(self, points: Floats, has_counts: bool, summarise: Callable[[], Samples]) -> None:
        self.points, self._has_counts, self._summarise = points, has_counts, summarise

    @cached
    def recording(self) -> Recording:
        return Recording(self._summarise())

    @cached
    def in_columns(self) -> Flags:
        """For each column, whether more than a few of its values are equal."""
        if self._has_counts:
            return np.array([each.counts.max() > 1 for each in self.recording.column_values])
        ordered = np.sort(self._subsample.T)
        m = ordered.shape[1]
        low, high = ordered[:, m // 4, None], ordered[:, 3 * m // 4, None]
        with np.errstate(over="ignore"):
            # Values that differ only by arithmetic are tied too.
            tolerance = _NEAR * (high - low) + LAST_BITS * abs(high)
            return (ordered[:, 1:] - ordered[:, :-1] <= tolerance).sum(axis=1) > _FEW_TIES * m

    @cached
    def may_be_repeats(self) -> bool:
        """False if the rows are worth about as many observations as their number."""
        if not self.in_columns.all():
            return False
        part = self._subsample
        if self._has_counts or part is self.points:
            return True
        return Recording(Samples.of(part)).effective_size < (1 - _FEW_TIES) * len(part)

    @cached
    def _subsample(self) -> Floats:
        """The first rows and evenly spaced others, so that some pair lies at every lag."""
        points = self.points
        if len(points) <= _SUBSAMPLE_ROWS:
            return points
        first = max(_SUBSAMPLE_ROWS // 2, 4 * math.isqrt(len(points)))
        return np.concatenate([points[:first], points[first :: len(points) // first]])
