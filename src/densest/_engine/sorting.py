"""Sorting a column."""

import numpy as np

from densest._compiled import sorting
from densest._engine import costs
from densest._engine.threads import threads_for
from densest._types import Floats


def sorted_column(table: Floats, column: int = 0) -> Floats:
    """A sorted copy of a column of finite values."""
    n = len(table)
    if n < costs.LONG_SORT:
        return np.sort(table[:, column])
    depth = min((n // costs.SORT_BUCKET).bit_length(), 8)
    return sorting.sorted_column(table, column, depth, threads_for(n * costs.SORT_NS))
