"""The rows from which `auto` chooses the kernel of a long table, without sorting it."""

from collections.abc import Iterator

import numpy as np

from densest._compiled import row_hashes
from densest._engine.numbers import is_beyond
from densest._engine.sorting import sorted_column
from densest._engine.threads import threads_for
from densest._stats.samples import Samples
from densest._stats.weights import quartiles
from densest._types import Floats, Ints

ROWS = 30_000
_CELLS_FOR_EACH_ROW = 2**16
_SHARED_KEYS = 0.1  # of the drawn rows; with more, the table's ties must be read from all of it


def random_part(samples: Samples) -> Samples | None:
    """About `ROWS` rows; None if there are not many more, or if many are equal.

    Rows are drawn by a hash of their cell in a fine grid, so the part does not depend on their
    order, nor on the columns' units, signs or order.
    """
    points, (n, d) = samples.points, samples.points.shape
    probability = ROWS / samples.effective_rows
    if probability > 1 / 4:
        return None
    for centres, spreads in _centres_and_spreads(samples):
        # Irrational, so that rounded values do not lie on the cells' edges.
        cells = np.maximum(spreads * (n * _CELLS_FOR_EACH_ROW) ** (-1 / d) * np.e, 1e-300)
        salts, threads = np.zeros(d, np.int64), threads_for(points.size)
        keys = row_hashes.row_hashes(points, centres, cells, salts, False, threads)
        rows = np.flatnonzero(keys < np.uint64(probability * 2**64))
        n_keys = np.count_nonzero(np.diff(np.sort(keys.take(rows))))
        if n_keys > (1 - _SHARED_KEYS) * max(len(rows), probability * n):
            part = _with_outliers(samples, rows, probability)
            return None if part.constant_columns().any() else part
    return None


def _centres_and_spreads(samples: Samples) -> Iterator[tuple[Floats, Floats]]:
    """The range, which is known; and then the quartiles, which far values do not stretch."""
    low, high = samples.box / 2
    yield low + high, high - low
    ordered = (sorted_column(samples.points, column) for column in range(len(low)))
    low, high = np.array([quartiles(each)[::2] for each in ordered]).T / 2
    yield low + high, high - low


def _with_outliers(samples: Samples, rows: Ints, probability: float) -> Samples:
    """Where a tail reaches far past the drawn rows, all rows beyond them join at a lower weight."""
    part = samples.of_rows(rows)
    (low, high), (lowest, highest) = part.box / 2, samples.box / 2
    if (highest - lowest <= 2 * (high - low)).all():
        return part
    outliers = np.flatnonzero(is_beyond(samples.points, part.box))
    rows = np.append(rows, outliers)
    weights = np.ones(len(rows)) if samples.weights is None else samples.weights.take(rows)
    weights[part.n :] *= probability
    return Samples.of(samples.points.take(rows, axis=0), weights, samples.columns, samples.sampling)
