"""One chunk of the training data, as a worker reads and keeps it.

A *chunk* is Dask's block of rows. Its checked rows are a *part*, which does not depend on the
estimator. A part with the estimator fitted to it is a *shard*.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np

from densest._base.lazy import as_task, counting_rows_from
from densest._stats.domain import Domain
from densest._stats.samples import Samples, read_samples
from densest._types import Floats, Ints
from densest._validation.arrays import as_floats
from densest._validation.columns import Columns, NamedTable

# A part takes about this many times the memory of its samples, once it holds a shard's index.
BYTES_OVER_SAMPLES = 3


@dataclass
class Part:
    """A chunk's rows of positive weight."""

    samples: Samples
    first_row: int  # the chunk's, in the whole
    rows: Ints | None  # the samples' places in the chunk, if any row was dropped
    given_weights: Floats | None  # in the caller's units
    local_factors: Floats | None = None  # of an adaptive KDE
    fits: dict[str, Any] = field(default_factory=dict)  # with their indexes, by `ShardMaker`

    def __sizeof__(self) -> int:
        """Dask reads this to spill parts, and to send queries to them rather than the reverse."""
        weights = 0 if self.given_weights is None else self.given_weights.nbytes
        return BYTES_OVER_SAMPLES * (self.samples.points.nbytes + weights)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"fits": {}}


def read_part(
    table: Any,
    weights: Any,
    first_row: int,
    columns: Columns,
    copy: bool,
    domain: Domain | None = None,
) -> Part | None:
    """Check a chunk; None if it has no row of positive weight."""
    with as_task(), counting_rows_from(first_row):
        table = as_floats(table, "X")[0]
        if not len(table):
            return None
        weights = None if weights is None else as_floats(weights, "sample_weight")[0]
        if weights is not None and not weights.any():
            return None
        samples = read_samples(NamedTable(table, columns.names), weights, copy=copy)
        if domain is not None:
            samples = domain.validate(samples)
    if weights is not None and samples.kept is not None:
        weights = weights[samples.kept]
    return Part(replace(samples, kept=None, dropped=None), first_row, samples.kept, weights)


def keep_on_workers(
    make: Callable[..., Part | None], inputs: list[tuple[Any, ...]], report: Callable[..., Any]
) -> tuple[Any, tuple[Any, ...]]:
    """An array with `make(*input)` in each chunk, and `report` of each while it is still in memory.

    Dask remembers how each was made, and makes it again if its worker is lost.
    """
    name = f"densest-part-{uuid4().hex}"
    # The array's own chunks are what is persisted: an alias would count a part's memory twice.
    parts = [
        dask.delayed(make)(*each, dask_key_name=(name, index)) for index, each in enumerate(inputs)
    ]
    parts, reports = dask.persist(parts, [dask.delayed(report)(part) for part in parts])
    graph = {key: value for part in parts for key, value in part.dask.items()}
    kept = da.Array(graph, name, ((1,) * len(parts),), meta=np.empty(0, object))
    return kept, dask.compute(*reports)
