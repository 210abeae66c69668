"""The training data, as chunks that are read on the workers, and what the client knows of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import dask
import dask.array as da
import numpy as np

from densest._base.lazy import as_task, counting_rows_from, lazy_table
from densest._base.tables import (
    NamedTable,
    Names,
    Samples,
    as_floats,
    column_ranges,
    read_samples,
    read_table,
    read_weights,
)
from densest._types import Data, Floats, Ints

Admit = Callable[[Samples], None]


class Part(NamedTuple):
    """One chunk's rows of positive weight, on a worker."""

    samples: Samples
    first_row: int  # the chunk's, in the whole
    rows: Ints  # the samples' places in the whole
    given_weights: Floats | None  # in the caller's units


class Summary(NamedTuple):
    n: int
    peak: float  # the largest weight, in the caller's units
    total: float  # of the weights over `peak`
    squares: float
    box: Floats
    box_rows: Ints  # (2, d): a row at each end of the box


class Chunk(NamedTuple):
    table: Any  # both are delayed
    weights: Any
    first_row: int


@dataclass
class Outline(Samples):
    """The size, box and moments of samples that are elsewhere: all that many settings need."""

    size: float = 0.0
    find_moments: Any = None

    @property
    def effective_size(self) -> float:
        return self.size

    def moments(self, n_threads: int | None = None) -> tuple[Floats, Floats]:
        return self.find_moments()


class Source:
    """Call `survey` before the other methods."""

    def __init__(self, X: Data, sample_weight: Data) -> None:
        if not dask.is_dask_collection(X):
            raise TypeError(
                f"X must be a Dask array or frame, not {type(X).__name__}. Fit the estimator "
                "itself to data that one machine holds, or use dask.array.from_array."
            )
        table, self.names = lazy_table(X)
        table = with_known_chunks(table)
        if table.ndim not in (1, 2) or table.size == 0:
            read_table(np.broadcast_to(0.0, table.shape))  # raises, and says why
        table = table[:, None] if table.ndim == 1 else table.rechunk({1: -1})
        self.d, lengths = table.shape[1], table.chunks[0]
        self.is_weighted = sample_weight is not None
        weights = (
            _weight_chunks(sample_weight, lengths) if self.is_weighted else [None] * len(lengths)
        )
        starts = np.cumsum([0, *lengths[:-1]]).tolist()
        chunks = map(Chunk, table.to_delayed().ravel(), weights, starts)
        self.chunks = [chunk for chunk, length in zip(chunks, lengths, strict=True) if length]
        self._admit: Admit | None = None

    def map(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(part, *arguments)` for each chunk, delayed; None for one without weight."""
        on_part = partial(_on_part, function, arguments, self.names, self._admit)
        task = dask.delayed(on_part, name=f"densest{function.__name__}-{uuid4().hex}")
        return [task(*chunk) for chunk in self.chunks]

    def survey(self, admit: Admit | None = None) -> None:
        """Check every row, drop the chunks without weight, and sum up the rest.

        `admit` checks or wraps a chunk's samples each time that they are read.
        """
        self._admit = admit
        found = dask.compute(*self.map(_summarise))
        self.chunks = [chunk for chunk, each in zip(self.chunks, found, strict=True) if each]
        if not self.chunks:
            read_weights(np.zeros(1), 1)  # raises, and says why
        self.sizes, peaks, totals, squares, boxes, box_rows = map(
            np.array, zip(*filter(None, found), strict=True)
        )
        self.n, self.peak = int(self.sizes.sum()), float(peaks.max())
        # What turns each chunk's weights, of which the largest is 1, into those of the whole.
        self.scales: Floats = peaks / self.peak
        self.total_weight = math.fsum(self.scales * totals)
        self.log_shares: Floats = (
            np.log(peaks) - math.log(self.peak) + np.log(totals / self.total_weight)
        )
        self.effective_size = self.total_weight**2 / math.fsum(self.scales**2 * squares)
        holders = np.array([[boxes[:, 0].argmin(axis=0), boxes[:, 1].argmax(axis=0)]])
        self.box: Floats = np.take_along_axis(boxes, holders, 0)[0]
        self.box_rows: Ints = np.take_along_axis(box_rows, holders, 0)[0]

    def outline(self, coordinates: Callable[[Floats], Floats] = np.asarray) -> Outline:
        """The whole, after an increasing change of each column."""
        unread = np.broadcast_to(np.nan, (self.n, self.d))
        return Outline(
            unread,
            None,
            coordinates(self.box),
            self.names,
            size=self.effective_size,
            find_moments=partial(self._moments, coordinates),
        )

    def _moments(self, coordinates: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        found = dask.compute(*self.map(_local_moments, coordinates))
        origins, means, covariances = map(np.array, zip(*found, strict=True))
        shares = np.exp(self.log_shares)
        origin = origins[shares.argmax()]
        with np.errstate(over="ignore", invalid="ignore"):  # the rules refuse such a spread
            means += origins - origin
            mean = np.einsum("s,si->i", shares, means)
            covariances += np.einsum("si,sj->sij", means - mean, means - mean)
            return origin + mean, np.einsum("s,sij->ij", shares, covariances)


def with_known_chunks(array: Any) -> Any:
    """The array, after one pass over it if the lengths of its chunks are not known."""
    return array.copy().compute_chunk_sizes() if math.isnan(array.size) else array


def _weight_chunks(sample_weight: Data, lengths: tuple[int, ...]) -> list[Any]:
    if dask.is_dask_collection(sample_weight):
        weights = with_known_chunks(lazy_table(sample_weight, "sample_weight")[0])
    else:
        weights = da.from_array(as_floats(sample_weight, "sample_weight")[0], -1, name=False)
    if weights.shape != (sum(lengths),):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; give one weight for each row, "
            f"({sum(lengths)},)."
        )
    return list(weights.rechunk((lengths,)).to_delayed())


def _on_part(
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    names: Names | None,
    admit: Admit | None,
    table: Any,
    weights: Any,
    first_row: int,
) -> Any:
    with as_task():
        with counting_rows_from(first_row):
            table = as_floats(table, "X")[0]
            weights = None if weights is None else as_floats(weights, "sample_weight")[0]
            if weights is not None and not weights.any():
                column_ranges(table, names, 1)
                return None
            samples = read_samples(NamedTable(table, names), weights, 1)
            if admit is not None:
                admit(samples)
        rows = np.arange(first_row, first_row + len(table))
        if samples.kept is not None and weights is not None:
            rows, weights = rows[samples.kept], weights[samples.kept]
        samples = replace(samples, kept=None, dropped=None)
        return function(Part(samples, first_row, rows, weights), *arguments)


def _summarise(part: Part) -> Summary:
    samples = part.samples
    ends = [(column.argmin(), column.argmax()) for column in samples.points.T]
    return Summary(
        len(samples.points),
        1.0 if part.given_weights is None else float(part.given_weights.max()),
        samples.total_weight,
        samples.total_weight**2 / samples.effective_size,
        samples.box,
        part.rows[np.transpose(ends)],
    )


def _local_moments(
    part: Part, coordinates: Callable[[Floats], Floats]
) -> tuple[Floats, Floats, Floats]:
    """Moments about the rounded mean, so that a large offset costs no digits when they merge."""
    samples = replace(part.samples, points=coordinates(part.samples.points))
    origin = samples.moments(1)[0]
    with np.errstate(over="ignore"):
        samples.points -= origin
    return origin, *samples.moments(1)
