"""Models that stay on the workers, and the graph that asks every one of them and merges."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np

from densest._base.estimator import Estimator
from densest._base.lazy import as_task, flat
from densest._base.tables import Samples
from densest._types import Floats
from densest.distributed._source import Part, Source

# A shard takes about this many times the memory of its samples, once it has its index.
BYTES_OVER_SAMPLES = 3
MERGED_AT_ONCE = 8


@dataclass
class Shard:
    model: Any
    # What multiplies the model's answer in the whole, or the logarithm of that.
    factor: float

    def __sizeof__(self) -> int:
        """Dask reads this to spill shards, and to send queries to them rather than the reverse."""
        samples = self.model._samples
        weights = 0 if samples.weights is None else samples.weights.nbytes
        return BYTES_OVER_SAMPLES * (samples.points.nbytes + weights)


def changed(estimator: Estimator, **params: Any) -> Any:
    """A new, unfitted estimator with some parameters changed."""
    return type(estimator)(**estimator.get_params(deep=False) | params)


def with_state(estimator: Estimator, samples: Samples, state: dict[str, Any]) -> Any:
    """A new estimator of these samples, whose settings were chosen elsewhere."""
    d = samples.points.shape[1]
    return changed(estimator)._set_fitted(d, samples.names, state | {"_samples": samples})


def fitted_shards(
    source: Source, estimator: Estimator, state: dict[str, Any], factors: Floats
) -> Any:
    """Give each chunk's samples the same settings, and keep the result where it was read."""
    by_chunk = dict(
        zip((chunk.first_row for chunk in source.chunks), factors.tolist(), strict=True)
    )
    return keep_on_workers(source.map(_fit_shard, changed(estimator), state, by_chunk))


def _fit_shard(
    part: Part, estimator: Estimator, state: dict[str, Any], factors: dict[int, float]
) -> Shard:
    return Shard(with_state(estimator, part.samples, state), factors[part.first_row])


def keep_on_workers(shards: list[Any]) -> Any:
    """Build delayed shards, wait for them, and return an array with one in each chunk.

    Dask remembers how each was made, and makes it again if its worker is lost.
    """
    name = f"densest-shard-{uuid4().hex}"
    # The array's own chunks are what is persisted: an alias would count a shard's memory twice.
    named = (
        dask.delayed(_same)(shard, dask_key_name=(name, index))
        for index, shard in enumerate(shards)
    )
    graph = {key: value for shard in dask.persist(*named) for key, value in shard.dask.items()}
    kept = da.Array(graph, name, ((1,) * len(shards),), meta=np.empty(0, object))
    kept.map_blocks(_is_ready, meta=np.empty(0, bool)).compute()
    return kept


def _same(shard: Shard) -> Shard:
    return shard


def _is_ready(shard: Shard) -> Any:
    return np.ones(1, bool)


def ask_all(
    shards: Any,
    ask: Callable[..., Floats],
    merge: Callable[[Floats], Floats],
    width: int,
    *rows: Any,
) -> Any:
    """The merged answers `(..., width)` of all shards to lazy `rows`, each `(..., any width)`.

    `ask(shard, *rows)` maps flat chunks to `(m, width)`, and `merge` maps `(s, m, width)` to that.
    """
    outer, indexed = _indexed(rows)
    answers = da.blockwise(
        partial(_ask, ask, width),
        ("shard", *outer, "answer"),
        shards,
        ("shard",),
        *indexed,
        new_axes={"answer": width},
        concatenate=True,
        align_arrays=False,
        token="densest-ask",
        meta=np.empty((0,) * (len(outer) + 2)),
    )
    return da.reduction(
        answers,
        _unchanged,
        partial(_merge, merge),
        axis=0,
        split_every=MERGED_AT_ONCE,
        name="densest-merge",
        dtype=np.float64,
        meta=np.empty((0,) * (len(outer) + 1)),
    )


def finish(function: Callable[..., Floats], *rows: Any) -> Any:
    """`function(*flat chunks)`, one number for each row, as a lazy array of shape `(...)`."""
    outer, indexed = _indexed(rows)
    return da.blockwise(
        partial(_finish, function),
        outer,
        *indexed,
        concatenate=True,
        align_arrays=False,
        token="densest-density",
        meta=np.empty((0,) * len(outer)),
    )


def _indexed(rows: tuple[Any, ...]) -> tuple[tuple[str, ...], list[Any]]:
    """`blockwise`'s arguments for arrays that share all axes but the last."""
    outer = tuple(f"axis {axis}" for axis in range(rows[0].ndim - 1))
    return outer, [
        item for place, array in enumerate(rows) for item in (array, (*outer, f"row {place}"))
    ]


def exp(logs: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(logs)


def _ask(ask: Callable[..., Floats], width: int, shard: Shard, *chunks: Floats) -> Floats:
    with as_task():
        return ask(shard, *map(flat, chunks)).reshape(1, *chunks[0].shape[:-1], width)


def _unchanged(answers: Floats, axis: Any, keepdims: bool, computing_meta: bool = False) -> Floats:
    return answers


def _merge(merge: Callable[[Floats], Floats], answers: Floats, axis: Any, keepdims: bool) -> Floats:
    merged = merge(answers.reshape(len(answers), answers[0, ..., 0].size, answers.shape[-1]))
    return merged.reshape((1,) * keepdims + answers.shape[1:])


def _finish(function: Callable[..., Floats], *chunks: Floats) -> Floats:
    return function(*map(flat, chunks)).reshape(chunks[0].shape[:-1])
