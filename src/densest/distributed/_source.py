"""The training data, as chunks that are read on the workers."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from itertools import accumulate, compress
from typing import Any, NamedTuple
from uuid import uuid4

import dask
import dask.array as da
import numpy as np

from densest._base.lazy import as_task, lazy_table
from densest._stats.domain import Domain
from densest._stats.sampling import Sampling
from densest._types import Data, Floats
from densest._validation.arrays import as_floats, check_table_shape
from densest._validation.columns import Columns
from densest._validation.weights import check_weight_shape, no_weight_error
from densest.distributed._parts import Part, keep_on_workers, read_part


class PartTotals(NamedTuple):
    """What a worker reports of one part."""

    first_row: int
    n: int
    largest_weight: float  # in the caller's units
    least_weight: float
    total_weight: float  # of the weights over their largest
    effective_size: float
    box: Floats


class Source:
    """The chunks of `X` and their weights. Nothing is read until `scan`, `load` or `map`."""

    def __init__(self, X: Data, sample_weight: Data, sampling: Sampling) -> None:
        if sampling.is_serial:
            raise ValueError(
                "Sharded cannot take dependence='serial'. Choose the smoothing on a stretch of the "
                "chain that one machine holds, and give it to the estimator as numbers."
            )
        self.sampling = sampling
        if not dask.is_dask_collection(X):
            raise TypeError(
                f"X must be a Dask array or frame, not {type(X).__name__}. Fit the estimator "
                "itself to data that one machine holds, or use dask.array.from_array."
            )
        table, names = lazy_table(X)
        check_table_shape(table.shape)
        self.columns = Columns(1 if table.ndim == 1 else table.shape[1], names)
        self.is_weighted = sample_weight is not None
        self._given = X, sample_weight
        # Each part is `_open(*input)`.
        self._open: Callable[..., Part | None] = partial(
            read_part, columns=self.columns, copy=False
        )

    @cached_property
    def _inputs(self) -> list[tuple[Any, ...]]:
        return _chunks(*self._given)

    @property
    def n_parts(self) -> int:
        return len(self._inputs)

    def map(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(part, *arguments)` for each part, delayed; None for one without weight."""
        on_part = partial(_on_part, function, arguments, self._open)
        task = dask.delayed(on_part, name=f"densest{function.__name__}-{uuid4().hex}")
        return [task(*each) for each in self._inputs]

    def scan(self) -> list[PartTotals]:
        """Check every row, drop the chunks without weight, and give the others' totals."""
        totals = dask.compute(*self.map(_totals))
        if self._drop_negligible_weights(totals):
            return self.scan()
        self._inputs = [
            (table, weights, each.first_row)
            for (table, weights, _), each in zip(self._inputs, totals, strict=True)
            if each
        ]
        return list(filter(None, totals))

    def load(self, domain: Domain | None = None) -> list[PartTotals]:
        """`scan`, and in the same pass keep the parts on the workers.

        They are then in `kept`, a Dask array, and in `parts`, a list of delayed values.
        """
        if self.is_weighted and math.isnan(lazy_table(self._given[0])[0].size):
            # Matching the weights takes a pass for the chunks' lengths, so make that the only read.
            self._given = dask.persist(*self._given, traverse=False)
        return self._load(domain)

    def _load(self, domain: Domain | None) -> list[PartTotals]:
        read = partial(read_part, columns=self.columns, copy=True, domain=domain)
        report = partial(_on_part, _totals, (), _unchanged)
        self.kept, totals = keep_on_workers(read, self._inputs, report)
        if self._drop_negligible_weights(totals):
            return self._load(domain)
        self._open = _unchanged
        self.parts = list(compress(self.kept.to_delayed(optimize_graph=False), totals))
        self._inputs = [(part,) for part in self.parts]
        return list(filter(None, totals))

    def empty_error(self) -> ValueError:
        """For a source in which no chunk gave a part."""
        if self.is_weighted:
            return no_weight_error()
        return ValueError("X has no rows; at least 1 sample is required.")

    def _drop_negligible_weights(self, totals: tuple[PartTotals | None, ...]) -> bool:
        """As on one machine, drop the rows whose weight underflows beside the largest, if any."""
        if not any(totals):
            raise self.empty_error()
        largest = max(each.largest_weight for each in totals if each)
        if all(each.least_weight / largest for each in totals if each):
            return False
        drop = dask.delayed(_zero_negligible)
        self._inputs = [
            (table, drop(weights, largest), row) for table, weights, row in self._inputs
        ]
        return True


def with_known_chunks(array: Any) -> Any:
    """The array, after one pass over it if the lengths of its chunks are not known."""
    return array.copy().compute_chunk_sizes() if math.isnan(array.size) else array


def _chunks(X: Data, sample_weight: Data) -> list[tuple[Any, ...]]:
    """Each chunk of whole rows, with its weights and the number of its first row."""
    table = lazy_table(X)[0]
    if sample_weight is not None:
        table = with_known_chunks(table)
        check_table_shape(table.shape)
    table = table[:, None] if table.ndim == 1 else table.rechunk({1: -1})
    chunks, lengths = table.to_delayed().ravel(), table.chunks[0]
    weights = (
        [None] * len(chunks) if sample_weight is None else _weight_chunks(sample_weight, lengths)
    )
    if math.isnan(table.size):  # as for a frame; the rows are counted in the pass that reads them
        starts = list(accumulate(chunks[:-1], dask.delayed(_next_start), initial=0))
    else:
        starts = list(accumulate(lengths[:-1], initial=0))
    return list(compress(zip(chunks, weights, starts, strict=True), lengths))


def _next_start(start: int, chunk: Any) -> int:
    return start + len(chunk)


def _weight_chunks(sample_weight: Data, lengths: tuple[int, ...]) -> list[Any]:
    if dask.is_dask_collection(sample_weight):
        weights = with_known_chunks(lazy_table(sample_weight, "sample_weight")[0])
    else:
        weights = da.from_array(as_floats(sample_weight, "sample_weight")[0], -1, name=False)
    check_weight_shape(weights.shape, sum(lengths))
    return list(weights.rechunk((lengths,)).to_delayed())


def _zero_negligible(weights: Any, largest: float) -> Floats:
    weights = as_floats(weights, "sample_weight")[0]
    return np.where(weights / largest > 0, weights, 0.0)


def _on_part(
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    open_part: Callable[..., Part | None],
    *inputs: Any,
) -> Any:
    with as_task():
        part = open_part(*inputs)
        return None if part is None else function(part, *arguments)


def _unchanged(part: Part | None) -> Part | None:
    return part


def _totals(part: Part) -> PartTotals:
    samples, weights = part.samples, part.given_weights
    return PartTotals(
        part.first_row,
        samples.n,
        1.0 if weights is None else float(weights.max()),
        1.0 if weights is None else float(weights.min()),
        samples.total_weight,
        samples.effective_size,
        samples.box,
    )
