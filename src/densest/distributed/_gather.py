"""Rules that must see samples run on one worker: on all of them, or on a random part."""

from collections.abc import Callable
from typing import Any

import dask
import numpy as np

from densest._base.lazy import as_task
from densest._types import Floats, Ints
from densest._validation.arrays import NamedTable, Names, read_samples
from densest.distributed._parts import Part
from densest.distributed._source import Source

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
            source.map(_take_some, source.peak, rate, source.box_holders),
            source.effective_size,
        )
    return dask.delayed(_apply)(rule, taken, source.names, size).compute()


def _take_all(part: Part) -> Taken:
    return part.samples.points, part.given_weights


def _take_some(part: Part, peak: float, rate: float, box_holders: Ints) -> Taken:
    """Rows drawn in proportion to weight, and reweighted so that sums over them are unbiased.

    The rows at the ends of each column are always taken, so the part spans the whole.
    """
    points, rows = part.samples.points, part.rows
    # Each row has its own place in one stream, so the choice does not depend on the chunks.
    stream = np.random.Generator(np.random.PCG64(0).advance(part.first_row))
    draws = stream.random(len(points)) if rows is None else stream.random(rows[-1] + 1)[rows]
    weights = 1.0 if part.given_weights is None else part.given_weights / peak
    ends = [
        (np.argmin, np.argmax)[side](points[:, column])
        for side, column in np.argwhere(box_holders == part.first_row)
    ]
    draws[ends] = -1
    taken = np.flatnonzero(draws < rate * weights)
    taken_weights = np.broadcast_to(weights, len(points))[taken]
    probabilities = np.where(draws[taken] < 0, 1, np.minimum(rate * taken_weights, 1))
    return points[taken], taken_weights / probabilities


def _apply(
    rule: Callable[..., Any], taken: list[Taken], names: Names | None, size: float | None
) -> Any:
    points, weights = zip(*taken, strict=True)
    table = NamedTable(np.concatenate(points), names)
    with as_task():
        samples = read_samples(table, None if weights[0] is None else np.concatenate(weights), 1)
        return rule(samples, size)
