"""The training data, as chunks that are read on the workers, and what the client knows of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple
from uuid import uuid4

import dask
import dask.array as da
import numpy as np

from densest._base.lazy import as_task, lazy_table
from densest._types import Data, Floats, Ints
from densest._validation.arrays import Samples, as_floats, read_table, read_weights
from densest.distributed._parts import Part, keep_on_workers, read_part


class Summary(NamedTuple):
    first_row: int
    n: int
    peak: float  # the largest weight, in the caller's units
    least: float
    total: float  # of the weights over `peak`
    squares: float
    box: Floats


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
    """What describes the whole is known after `survey` or `load`."""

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
        chunks = zip(table.to_delayed().ravel(), weights, starts, strict=True)
        # Each part is `_open(*input)`.
        self._open: Callable[..., Part | None] = partial(read_part, names=self.names, copy=False)
        self._inputs = [chunk for chunk, length in zip(chunks, lengths, strict=True) if length]

    @property
    def n_parts(self) -> int:
        return len(self._inputs)

    def map(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(part, *arguments)` for each part, delayed; None for one without weight."""
        on_part = partial(_on_part, function, arguments, self._open)
        task = dask.delayed(on_part, name=f"densest{function.__name__}-{uuid4().hex}")
        return [task(*each) for each in self._inputs]

    def survey(self) -> None:
        """Check every row, drop the chunks without weight, and sum up the rest."""
        found = dask.compute(*self.map(_summarise))
        if self._drop_negligible(found):
            return self.survey()
        self._inputs = list(compress(self._inputs, found))
        self._sum_up(found)

    def load(self, admit: Callable[[Samples], None] | None = None) -> None:
        """`survey`, and in the same pass keep the parts on the workers, as `kept` and `parts`.

        `admit` checks or wraps a chunk's samples.
        """
        read = partial(read_part, names=self.names, copy=True, admit=admit)
        summarise = partial(_on_part, _summarise, (), _same)
        self.kept, found = keep_on_workers(read, self._inputs, summarise)
        if self._drop_negligible(found):
            return self.load(admit)
        self._open = _same
        self.parts = list(compress(self.kept.to_delayed(optimize_graph=False), found))
        self._inputs = [(part,) for part in self.parts]
        self._sum_up(found)

    def _drop_negligible(self, found: tuple[Summary | None, ...]) -> bool:
        """As on one machine, drop the rows whose weight underflows beside the largest, if any."""
        peak = max((each.peak for each in found if each), default=1.0)
        if all(each.least / peak for each in found if each):
            return False
        drop = dask.delayed(_zero_negligible)
        self._inputs = [(table, drop(weights, peak), row) for table, weights, row in self._inputs]
        return True

    def _sum_up(self, found: tuple[Summary | None, ...]) -> None:
        if not any(found):
            read_weights(np.zeros(1), 1)  # raises, and says why
        self.first_rows, self.sizes, peaks, _, totals, squares, boxes = map(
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
        holders = np.array([boxes[:, 0].argmin(axis=0), boxes[:, 1].argmax(axis=0)])
        self.box: Floats = np.take_along_axis(boxes, holders[None], 0)[0]
        self.box_holders: Ints = self.first_rows[holders]  # the first part to reach each end
        # False where the rows are sorted, so that a query's neighbours are in few parts.
        self.is_mixed = bool((boxes[:, 0].max(axis=0) <= boxes[:, 1].min(axis=0)).all())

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


def _zero_negligible(weights: Any, peak: float) -> Floats:
    weights = as_floats(weights, "sample_weight")[0]
    return np.where(weights / peak > 0, weights, 0.0)


def _on_part(
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    open_part: Callable[..., Part | None],
    *inputs: Any,
) -> Any:
    with as_task():
        part = open_part(*inputs)
        return None if part is None else function(part, *arguments)


def _same(part: Part | None) -> Part | None:
    return part


def _summarise(part: Part) -> Summary:
    samples = part.samples
    return Summary(
        part.first_row,
        len(samples.points),
        1.0 if part.given_weights is None else float(part.given_weights.max()),
        1.0 if part.given_weights is None else float(part.given_weights.min()),
        samples.total_weight,
        samples.total_weight**2 / samples.effective_size,
        samples.box,
    )


def _local_moments(
    part: Part, coordinates: Callable[[Floats], Floats]
) -> tuple[Floats, Floats, Floats]:
    """Moments about the rounded mean, so that a large offset costs no digits when they merge."""
    samples = replace(part.samples, points=coordinates(part.samples.points))
    origin = samples.moments(1)[0]
    with np.errstate(over="ignore"):
        samples.points = samples.points - origin
    return origin, *samples.moments(1)
