"""The k-NN density over shards, in two rounds.

The first merges each shard's nearest distances, which gives the radius. The second adds up what
lies inside and on that radius, and is skipped for a query without weights or ties.
"""

from functools import partial
from typing import Any

import numpy as np

from densest._engine.neighbours import Balls
from densest._estimators.knn_density import KNNDensity, ball_log_density
from densest._types import Floats
from densest.distributed._shards import Shard, ask_all, exp, finish, fitted_shards
from densest.distributed._source import Source, with_known_chunks

# Queries are cut into chunks whose candidates take about this many bytes for each shard.
CANDIDATE_BYTES = 1 << 24
# Far wider than the engine's margin for a tie, which alone decides in the second round.
MAYBE_TIED = 1e-12

# The columns that the first round leaves, before the coordinates of the nearest sample.
RADIUS, MAY_TIE, MAY_BE_COPIES, NEAREST = range(4)
# The columns of the second round. All but the last add over shards.
INSIDE, SURFACE, INSIDE_WEIGHT, SURFACE_WEIGHT, COPIES, SPACING = range(6)


class ShardedNeighbours:
    def __init__(self, estimator: KNNDensity, source: Source) -> None:
        source.survey()
        state = estimator._fit(source.outline())
        del state["_samples"]
        self.attributes = {"k_": state["k_"]}
        self._shards = fitted_shards(source, estimator, state, source.scales)
        self._k, self._scales, self._is_weighted = state["k_"], state["_scales"], source.is_weighted
        self._log_density = partial(
            ball_log_density,
            d=source.d,
            metric=state["_metric"],
            scales=state["_scales"],
            total_weight=source.total_weight,
        )

    def density(self, queries: Any, log: bool) -> Any:
        k, d = self._k, queries.shape[-1]
        queries = _in_small_chunks(with_known_chunks(queries), CANDIDATE_BYTES * d // (k + 1 + d))
        candidates = ask_all(self._shards, _candidates, partial(_nearest_of, k), k + 1 + d, queries)
        radii = queries.map_blocks(
            partial(_radii, k, self._scales, self._is_weighted),
            candidates,
            chunks=(*queries.chunks[:-1], (NEAREST + d,)),
            meta=queries._meta,
        )
        tallies = ask_all(self._shards, _tally, _add_tallies, SPACING + 1, queries, radii)
        return finish(partial(_density, k, self._log_density, log), radii, tallies)


def _in_small_chunks(queries: Any, most_bytes: int) -> Any:
    if queries.itemsize * np.prod(queries.chunksize) <= most_bytes or queries.ndim == 1:
        return queries
    outer = ("auto",) * (queries.ndim - 1)
    return queries.rechunk((*outer, -1), block_size_limit=max(most_bytes, 8 * queries.shape[-1]))


def _candidates(shard: Shard, queries: Floats) -> Floats:
    """For each query, the k + 1 least distances (inf for none), and then the nearest sample."""
    model = shard.model
    points, k = model._samples.points, model.k_
    distances, rows = model._search.nearest(queries, min(k + 1, len(points)), None, model._threads)
    missing = np.full((len(queries), k + 1 - distances.shape[1]), np.inf)
    return np.hstack([distances, missing, points[rows[:, 0]]])


def _nearest_of(k: int, candidates: Floats) -> Floats:
    distances = np.concatenate(list(candidates[:, :, : k + 1]), axis=1)
    distances.partition(k, axis=1)
    nearest = candidates[candidates[:, :, 0].argmin(axis=0), np.arange(len(distances)), k + 1 :]
    return np.hstack([np.sort(distances[:, : k + 1], axis=1), nearest])


def _radii(
    k: int, scales: Floats | None, is_weighted: bool, queries: Floats, candidates: Floats
) -> Floats:
    radius, d = candidates[..., k - 1 : k], queries.shape[-1]
    with np.errstate(over="ignore", invalid="ignore"):
        size = np.abs(queries if scales is None else queries / scales).sum(axis=-1, keepdims=True)
        margin = MAYBE_TIED * (size + d * radius)
        is_apart = np.abs(candidates[..., : k + 1] - radius) > margin
    may_tie = is_weighted | (is_apart.sum(axis=-1, keepdims=True) < k)
    may_be_copies = may_tie & ~is_apart[..., :1]
    return np.concatenate([radius, may_tie, may_be_copies, candidates[..., k + 1 :]], axis=-1)


def _tally(shard: Shard, queries: Floats, radii: Floats) -> Floats:
    search, threads = shard.model._search, shard.model._threads
    tallies = np.zeros((len(queries), SPACING + 1))
    rows = np.flatnonzero(radii[:, MAY_TIE])
    balls = search.tally(queries[rows], radii[rows, RADIUS], threads)
    tallies[rows, INSIDE], tallies[rows, SURFACE] = balls.inside, balls.surface
    tallies[rows, INSIDE_WEIGHT] = balls.inside_weight * shard.factor
    tallies[rows, SURFACE_WEIGHT] = balls.surface_weight * shard.factor
    rows = np.flatnonzero(radii[:, MAY_BE_COPIES])
    tallies[rows, COPIES], tallies[rows, SPACING] = search.spacing(radii[rows, NEAREST:], threads)
    return tallies


def _add_tallies(tallies: Floats) -> Floats:
    total = tallies.sum(axis=0)
    total[:, SPACING] = tallies[:, :, SPACING].min(axis=0)
    return total


def _density(k: int, log_density: Any, log: bool, radii: Floats, tallies: Floats) -> Floats:
    plain = [k - 1, 1, k - 1, 1, 0, 0]
    inside, surface, inside_weight, surface_weight, copies, spacing = np.where(
        radii[:, [MAY_TIE]] > 0, tallies, plain
    ).T
    are_copies = (inside == 0) & (surface > 1) & (copies == surface) & np.isfinite(spacing)
    spacing = np.where(are_copies, spacing, 0.0)
    logs = log_density(
        Balls(radii[:, RADIUS], inside, surface, inside_weight, surface_weight, spacing)
    )
    return logs if log else exp(logs)
