"""Rules that must see samples run on one worker: on all of them, or on a random part."""

from collections.abc import Callable
from typing import Any

import dask
import numpy as np

from densest._base.lazy import as_task
from densest._base.tables import NamedTable, Names, read_samples
from densest._types import Floats, Ints
from densest.distributed._source import Part, Source

MOST_ROWS = 1 << 20
MOST_VALUES = 1 << 23

Taken = tuple[Floats, Floats | None]


def on_gathered(source: Source, rule: Callable[..., Any]) -> Any:
    """`rule(samples, size)`; `size` is the whole's effective size, or None if these are all."""
    most = min(MOST_ROWS, max(MOST_VALUES // source.d, 4 * source.d))
    if source.n <= most:
        taken, size = source.map(_take_all), None
    else:
        rate = most / source.total_weight
        taken, size = (
            source.map(_take_some, source.peak, rate, source.box_rows),
            source.effective_size,
        )
    return dask.delayed(_apply)(rule, taken, source.names, size).compute()


def _take_all(part: Part) -> Taken:
    return part.samples.points, part.given_weights


def _take_some(part: Part, peak: float, rate: float, box_rows: Ints) -> Taken:
    """Rows drawn in proportion to weight, and reweighted so that sums over them are unbiased.

    The rows at the ends of each column are always taken, so the part spans the whole.
    """
    rows = part.rows
    weights = np.ones(len(rows)) if part.given_weights is None else part.given_weights / peak
    chances = np.where(np.isin(rows, box_rows), 1.0, np.minimum(rate * weights, 1))
    # Each row has its own place in one stream, so the choice does not depend on the chunks.
    stream = np.random.Generator(np.random.PCG64(0).advance(int(rows[0])))
    is_taken = stream.random(rows[-1] - rows[0] + 1)[rows - rows[0]] < chances
    return part.samples.points[is_taken], weights[is_taken] / chances[is_taken]


def _apply(
    rule: Callable[..., Any], taken: list[Taken], names: Names | None, size: float | None
) -> Any:
    points, weights = zip(*taken, strict=True)
    table = NamedTable(np.concatenate(points), names)
    with as_task():
        samples = read_samples(table, None if weights[0] is None else np.concatenate(weights), 1)
        return rule(samples, size)
