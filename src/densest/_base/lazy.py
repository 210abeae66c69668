"""Dask queries: the same answers, one chunk at a time. Imported only when Dask data arrives."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray

from densest._base.calls import call_watcher
from densest._compiled import progress_listener
from densest._engine.threads import thread_limit
from densest._types import Data, Floats
from densest._validation.arrays import as_floats, checked_box, read_queries
from densest._validation.columns import Columns, Names
from densest._validation.encoding import TableEncoding
from densest._validation.errors import DataError


@dataclass
class _Call:
    """A bound method of a fit, and so the fit itself, as it travels to the workers."""

    method: Callable[..., Any]
    arguments: tuple[Any, ...]
    n_threads: int | None


def map_queries(
    queries: Any, method: Callable[..., Any], arguments: tuple[Any, ...], n_threads: int | None
) -> Any:
    """`method(rows, *arguments)` for each chunk of `lazy_queries`, in the queries' shape."""
    example = method(np.empty((0, queries.shape[-1])), *arguments)
    return map_rows(_answer, example, queries, shared(_Call(method, arguments, n_threads), "model"))


def _answer(rows: Floats, call: _Call) -> Any:
    with as_task(call.n_threads):
        return call.method(rows, *call.arguments)


def map_rows(function: Callable[..., Any], example: NDArray[Any], *arguments: Any) -> Any:
    """`function` of the arguments' `flat` chunks. Like `example`, it gives a number or a row each.

    The first argument is an array. The others are arrays that differ from it in their last axis
    alone, or are `shared`.
    """
    # The last axis stays in the output, because Dask copies a chunk whose axis is contracted.
    axes = tuple(range(arguments[0].ndim))
    width = math.prod(example.shape[1:])
    rows = da.blockwise(
        partial(_map_chunk, function, width),
        axes,
        *(item for each in arguments for item in (each, axes if type(each) is da.Array else None)),
        adjust_chunks={axes[-1]: width},
        align_arrays=False,
        token="densest-rows",
        meta=np.empty((0,) * len(axes), example.dtype),
    )
    return rows if example.ndim > 1 else rows[..., 0]


def _map_chunk(function: Callable[..., Any], width: int, *arguments: Any) -> Any:
    with as_task():
        rows = function(*(flat(each) if type(each) is np.ndarray else each for each in arguments))
    return rows.reshape(*arguments[0].shape[:-1], width)


def flat(chunk: Floats) -> Floats:
    """A chunk as the engine takes it; one that came over the network may not be aligned."""
    return np.require(chunk, np.float64, ["C", "A"]).reshape(-1, chunk.shape[-1])


def shared(value: object, name: str) -> Any:
    """`value` as one node of a graph, which each worker fetches once, however many tasks use it."""
    return dask.delayed(value, name=f"densest-{name}-{uuid4().hex}", traverse=False)


@contextmanager
def as_task(n_threads: int | None = None) -> Iterator[None]:
    """Dask runs one task on each core, so a task takes one thread unless `n_threads` says more."""
    threads = thread_limit.set(n_threads or 1)
    # Tasks inherit the context of the thread that computes them, but must not draw on its bar.
    watcher, listener = call_watcher.set(None), progress_listener.set(None)
    try:
        yield
    finally:
        progress_listener.reset(listener)
        call_watcher.reset(watcher)
        thread_limit.reset(threads)


def lazy_table(X: Data, argument: str = "X") -> tuple[Any, Names | None]:
    """A Dask array, frame or series as a Dask array, and a frame's column names."""
    if isinstance(X, da.Array):
        as_floats(np.empty(0, X.dtype), argument)
        return X, None
    if not hasattr(X, "to_dask_array"):
        raise TypeError(f"{argument} must be a Dask array or frame, not {type(X).__name__}.")
    return X.to_dask_array(), as_floats(X._meta, argument)[1]


def lazy_queries(X: Data, columns: Columns, model: str) -> Any:
    """Queries as a Dask array of shape `(..., d)` whose chunks are whole rows of finite floats."""
    array = lazy_table(X)[0]
    if hasattr(X._meta, "columns"):
        read_queries(X._meta, columns, model)
    array = _in_whole_rows(array, columns.count, model)
    return array.map_blocks(_check_chunk, meta=np.empty((0,) * array.ndim), columns=columns)


def encoded_queries(X: Data, encoding: TableEncoding, model: str) -> Any:
    """The same for a mixed table, whose chunks are encoded."""
    d, stored = encoding.columns.count, shared(encoding, "encoding")
    if isinstance(X, da.Array):
        array = _in_whole_rows(X, d, model)
        return array.map_blocks(_encode_chunk, stored, model, meta=np.empty((0,) * array.ndim))
    encoding.read_queries(X._meta, model)
    parts = (dask.delayed(_encode_chunk)(part, stored, model) for part in X.to_delayed())
    return da.concatenate([da.from_delayed(part, (math.nan, d), np.float64) for part in parts])


def _encode_chunk(chunk: Any, encoding: TableEncoding, model: str) -> Floats:
    with as_task():
        rows, shape = encoding.read_queries(chunk, model)
    return rows.reshape(chunk.shape if isinstance(chunk, np.ndarray) else (*shape, rows.shape[1]))


def _in_whole_rows(array: Any, d: int, model: str) -> Any:
    if d == 1 and array.shape[1:] != (1,):
        array = array[..., None]
    elif array.shape[-1:] != (d,):
        raise ValueError(
            f"X has shape {array.shape}, but {model} is expecting {d} features as input. "
            f"Reshape your data so that its last axis has length {d}."
        )
    return array.rechunk({-1: -1}) if array.numblocks[-1] > 1 else array


def _check_chunk(chunk: Any, columns: Columns, block_info: Any) -> Floats:
    where = block_info[0]
    first_row = where["array-location"][0][0] if chunk.ndim == 2 else math.nan
    with as_task(), counting_rows_from(first_row, where["chunk-location"][:-1]):
        floats = as_floats(chunk, "X")[0].reshape(-1, chunk.shape[-1])
        if len(floats):
            checked_box(floats, columns)
    return floats.reshape(chunk.shape)


@contextmanager
def counting_rows_from(first_row: float, chunk: tuple[int, ...] = ()) -> Iterator[None]:
    """Make an error about a chunk's row name the row of the whole array, or else the chunk."""

    try:
        yield
    except DataError as error:
        if math.isnan(first_row):
            raise error.relocated(error.row, chunk) from None
        raise error.relocated(error.row + int(first_row)) from None
