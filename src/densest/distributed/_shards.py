"""The fits of the parts that the workers keep, and the graph that asks every one and merges."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import dask.array as da
import numpy as np
from distributed import futures_of

from densest._base.lazy import as_task, flat, shared
from densest._fits.base import Fit
from densest._types import Floats
from densest.distributed._parts import Part
from densest.distributed._summary import ShardedSummary

MERGED_AT_ONCE = 8
QUERY_CHUNK_ROWS = 1 << 20

# A shard's answer to flat chunks has a row for each query, or is None if it has nothing to add.
Ask = Callable[..., Floats | None]
Merge = Callable[[list[Floats]], Floats]


@dataclass(frozen=True, eq=False)
class ShardedFit(Fit, ABC):
    """How one kind of estimator answers from all of its shards."""

    n_shards: int

    @abstractmethod
    def lazy_density(self, queries: Any, log: bool) -> Any:
        """The lazy density at checked, lazy queries of shape `(..., d)`."""

    def density(self, queries: Floats, log: bool) -> Floats:
        return self.lazy_density(in_chunks(queries), log).compute() if len(queries) else np.empty(0)


class Shard(NamedTuple):
    fit: Any  # to the part's own samples, with the settings of the whole
    weight: float  # what multiplies the fit's answer in the whole, or the logarithm of that


class ShardMaker:
    """Makes the `Shard` of a part on its worker, and keeps the fit, with its index, on the part."""

    def __init__(
        self,
        build: Callable[[Part], Fit],
        summary: ShardedSummary,
        weights: Floats,
        n_threads: int | None,
    ) -> None:
        self._build, self._name, self.n_threads = build, uuid4().hex, n_threads
        self._weights = dict(zip(summary.first_rows.tolist(), weights.tolist(), strict=True))

    def shard(self, part: Part) -> Shard:
        fit = part.fits.setdefault(self._name, self._build(part))
        return Shard(fit, self._weights[part.first_row])


class Shards(NamedTuple):
    parts: Any  # a Dask array with a `Part`, or None, in each chunk
    maker: ShardMaker

    def ask(self, ask: Ask, merge: Merge, *rows: Any) -> Any:
        """The merged answers of all shards to lazy `rows`, for `map_rows` to read."""
        self._check_reachable()
        axes = tuple(map(str, range(rows[0].ndim)))
        answers = da.blockwise(
            partial(_ask, ask),
            ("shard", *axes),
            *(self.parts, ("shard",), shared(self.maker, "settings"), None),
            *(item for array in rows for item in (array, axes)),
            align_arrays=False,
            token="densest-ask",
            meta=np.empty((0,) * (len(axes) + 1)),
        )
        return da.reduction(
            answers,
            _unchanged,
            partial(_merge, merge),
            axis=0,
            split_every=MERGED_AT_ONCE,
            concatenate=False,
            name="densest-merge",
            dtype=np.float64,
            meta=np.empty((0,) * len(axes)),
        )

    def _check_reachable(self) -> None:
        """Dask's own errors for shards that are gone speak only of missing or cancelled keys."""
        for future in futures_of(self.parts):
            if future.client is None or future.client.status != "running" or future.cancelled():
                raise RuntimeError(
                    "The shards of this model are gone: the Dask client that fitted it has closed "
                    "or restarted, or the model was copied by pickling. Fit it again."
                )


def in_chunks(queries: Floats) -> Any:
    return da.from_array(queries, (QUERY_CHUNK_ROWS, -1), name=False)


def _ask(ask: Ask, part: Part | None, maker: ShardMaker, *chunks: Floats) -> Floats | None:
    with as_task(maker.n_threads):
        answer = None if part is None else ask(maker.shard(part), *map(flat, chunks))
    return None if answer is None else _like(chunks[0], answer)


def _unchanged(answer: Any, axis: Any, keepdims: bool, computing_meta: bool = False) -> Any:
    return answer


def _merge(merge: Merge, answers: Any, axis: Any, keepdims: bool) -> Floats | None:
    given = [each for each in (answers if type(answers) is list else [answers]) if each is not None]
    return _like(given[0], merge(list(map(flat, given)))) if given else None


def _like(chunk: Floats, rows: Floats) -> Floats:
    """Flat rows, or numbers, as rows in the chunk's shape."""
    return rows.reshape(*chunk.shape[:-1], rows.shape[1] if rows.ndim > 1 else 1)
