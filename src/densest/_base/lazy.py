"""Dask queries: the same answers, one chunk at a time. Imported only when Dask data arrives."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import MethodType
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray

from densest._base.calls import call_watcher, default_threads
from densest._compiled import progress_listener
from densest._types import Data, Floats
from densest._validation.arrays import Names, as_floats, column_ranges, read_queries

if TYPE_CHECKING:
    from densest._base.estimator import Estimator


def answer_lazily(
    model: "Estimator", X: Data, method: Callable[..., Any], arguments: tuple[Any, ...]
) -> Any:
    """`Estimator._answer` for a Dask array or frame."""
    queries = lazy_queries(X, model.n_features_in_, model._names, type(model).__name__)
    # A later `fit` must not change an answer that is yet to be computed.
    frozen = object.__new__(type(model))
    vars(frozen).update(vars(model))
    if isinstance(method, MethodType) and method.__self__ is model:
        method = MethodType(method.__func__, frozen)
    return map_queries(queries, method, arguments)


def map_queries(queries: Any, method: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """`method(rows, *arguments)` for each chunk of `lazy_queries`, in the queries' shape."""
    example = method(np.empty((0, queries.shape[-1])), *arguments)
    question = shared(_Question(method, arguments), "model")
    return map_rows(_answer, example, queries, question)


@dataclass
class _Question:
    method: Callable[..., Any]
    arguments: tuple[Any, ...]


def _answer(rows: Floats, question: _Question) -> Any:
    return question.method(rows, *question.arguments)


def map_rows(function: Callable[..., Any], example: NDArray[Any], *arguments: Any) -> Any:
    """`function` of the arguments' `flat` chunks. Like `example`, it gives a number or a row each.

    The first argument is an array. The others are arrays that differ from it in their last axis
    alone, or are `shared`.
    """
    # Were the last axis summed over, as it is in effect, Dask would copy each chunk.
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
def as_task() -> Iterator[None]:
    """Dask runs one task on each core, so a task takes one thread unless `n_threads` says more."""
    threads = default_threads.set(1)
    # Tasks inherit the context of the thread that computes them, but must not draw on its bar.
    watcher, listener = call_watcher.set(None), progress_listener.set(None)
    try:
        yield
    finally:
        progress_listener.reset(listener)
        call_watcher.reset(watcher)
        default_threads.reset(threads)


def lazy_table(X: Data, argument: str = "X") -> tuple[Any, Names | None]:
    """A Dask array, frame or series as a Dask array, and a frame's column names."""
    if isinstance(X, da.Array):
        as_floats(np.empty(0, X.dtype), argument)
        return X, None
    if not hasattr(X, "to_dask_array"):
        raise TypeError(f"{argument} must be a Dask array or frame, not {type(X).__name__}.")
    return X.to_dask_array(), as_floats(X._meta, argument)[1]


def lazy_queries(X: Data, d: int, names: Names | None, model: str) -> Any:
    """Queries as a Dask array of shape `(..., d)` whose chunks are whole rows of finite floats."""
    array, _ = lazy_table(X)
    if hasattr(X._meta, "columns"):
        read_queries(X._meta, d, names, model)
    elif d == 1 and array.shape[1:] != (1,):
        array = array[..., None]
    elif array.shape[-1:] != (d,):
        raise ValueError(
            f"X has shape {array.shape}, but {model} is expecting {d} features as input. "
            f"Reshape your data so that its last axis has length {d}."
        )
    if array.numblocks[-1] > 1:
        array = array.rechunk({-1: -1})
    return array.map_blocks(_check_chunk, meta=np.empty((0,) * array.ndim), columns=names)


def _check_chunk(chunk: Any, columns: Names | None, block_info: Any) -> Floats:
    where = block_info[0]
    first_row = where["array-location"][0][0] if chunk.ndim == 2 else math.nan
    with counting_rows_from(first_row, where["chunk-location"][:-1]):
        floats = as_floats(chunk, "X")[0].reshape(-1, chunk.shape[-1])
        if len(floats):
            column_ranges(floats, columns, 1)
    return floats.reshape(chunk.shape)


@contextmanager
def counting_rows_from(first_row: float, chunk: tuple[int, ...] = ()) -> Iterator[None]:
    """Make an error about a chunk's row name the row of the whole array, or else the chunk."""

    def relocated(match: re.Match[str]) -> str:
        if math.isnan(first_row):
            return f"{match[0]} of chunk {list(chunk)}"
        return f"row {int(match[1]) + int(first_row)}"

    try:
        yield
    except (TypeError, ValueError) as error:
        error.args = (re.sub(r"\brow (\d+)", relocated, str(error), count=1),)
        raise
