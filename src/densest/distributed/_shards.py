"""Models of the parts that the workers keep, and the graph that asks every one and merges."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import dask.array as da
import numpy as np

from densest._base.estimator import Estimator
from densest._base.lazy import as_task, flat, shared
from densest._types import Floats
from densest.distributed._parts import Part
from densest.distributed._source import Source

MERGED_AT_ONCE = 8
QUERY_CHUNK_ROWS = 1 << 20

# A shard's answer to flat chunks has a row for each query, or is None if it has nothing to add.
Ask = Callable[..., Floats | None]
Merge = Callable[[list[Floats]], Floats]


class Combined:
    """How one kind of estimator answers from all of its shards."""

    attributes: dict[str, Any]  # the fitted attributes that users see

    def lazily(self, queries: Any, log: bool) -> Any:
        """The lazy density at checked, lazy queries of shape `(..., d)`."""
        raise NotImplementedError

    def at_once(self, queries: Floats, log: bool) -> Floats:
        """The density at checked queries `(m, d)`, of which there is at least one."""
        return self.lazily(in_chunks(queries), log).compute()


class Shard(NamedTuple):
    model: Any
    factor: float  # what multiplies the model's answer in the whole, or the logarithm of that


class Settings:
    """What makes a `Shard` of each part: an estimator, and the state that all of them share."""

    def __init__(
        self, source: Source, estimator: Estimator, state: dict[str, Any], factors: Floats
    ) -> None:
        self._estimator, self._state, self._name = estimator, state, uuid4().hex
        self._factors = dict(zip(source.first_rows.tolist(), factors.tolist(), strict=True))

    def shard(self, part: Part) -> Shard:
        state = self._state | part.own_state | {"_samples": part.samples}
        d = part.samples.points.shape[1]
        model = unfitted(self._estimator)._set_fitted(d, part.samples.names, state)
        return Shard(part.models.setdefault(self._name, model), self._factors[part.first_row])


class Shards(NamedTuple):
    parts: Any  # a Dask array with a `Part`, or None, in each chunk
    settings: Settings

    def ask(self, ask: Ask, merge: Merge, *rows: Any) -> Any:
        """The merged answers of all shards to lazy `rows`, for `map_rows` to read."""
        axes = tuple(map(str, range(rows[0].ndim)))
        answers = da.blockwise(
            partial(_ask, ask),
            ("shard", *axes),
            *(self.parts, ("shard",), shared(self.settings, "settings"), None),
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


def unfitted(estimator: Estimator) -> Any:
    """A new estimator with the same parameters."""
    return type(estimator)(**estimator.get_params(deep=False))


def in_chunks(queries: Floats) -> Any:
    return da.from_array(queries, (QUERY_CHUNK_ROWS, -1), name=False)


def _ask(ask: Ask, part: Part | None, settings: Settings, *chunks: Floats) -> Floats | None:
    with as_task():
        answer = None if part is None else ask(settings.shard(part), *map(flat, chunks))
    return None if answer is None else _like(chunks[0], answer)


def _unchanged(answer: Any, axis: Any, keepdims: bool, computing_meta: bool = False) -> Any:
    return answer


def _merge(merge: Merge, answers: Any, axis: Any, keepdims: bool) -> Floats | None:
    given = [each for each in (answers if type(answers) is list else [answers]) if each is not None]
    return _like(given[0], merge(list(map(flat, given)))) if given else None


def _like(chunk: Floats, rows: Floats) -> Floats:
    """Flat rows, or numbers, as rows in the chunk's shape."""
    return rows.reshape(*chunk.shape[:-1], rows.shape[1] if rows.ndim > 1 else 1)
