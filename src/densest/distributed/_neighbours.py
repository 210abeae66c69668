"""The k-NN density over shards, in up to three rounds.

1. Each shard sends as many of its nearest distances as it is likely to have among the k nearest of
   all. Merging them gives the radius.
2. For a query where a shard may have had more, each sends k + 1.
3. For a query with weights or ties, each adds up what lies inside and on the radius.

Dask passes plain arrays between the rounds, so each kind of row below has named columns.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from densest._base.calls import thread_count
from densest._base.lazy import map_rows
from densest._engine.neighbours.search import Balls
from densest._engine.numbers import exp_in_place
from densest._estimators.knn_density import KNNDensity
from densest._fits.knn_density import KNNFit, KNNSettings
from densest._selection.neighbours import choose_density_settings
from densest._types import Floats
from densest.distributed._parts import Part
from densest.distributed._shards import Shard, ShardedFit, ShardMaker, Shards, in_chunks
from densest.distributed._source import Source, with_known_chunks
from densest.distributed._summary import ShardedSummary

# Queries are cut into chunks whose merged candidates take about this many bytes.
CANDIDATE_BYTES = 1 << 25
# Relative. Far wider than the engine's tolerance for a tie, which alone decides in round 3.
MAYBE_TIED = 1e-12
# The columns of a query's radius record. The coordinates of its nearest sample start at the last.
RADIUS, IS_UNSURE, MAY_TIE, MAY_BE_DUPLICATES, NEAREST = range(5)
# The columns of round 3. All but the last add over shards.
INSIDE, SURFACE, INSIDE_WEIGHT, SURFACE_WEIGHT, DUPLICATES, SPACING = range(6)


@dataclass
class _RadiusSearch:
    """The steps of rounds 1 and 2.

    A row of *candidates* is a cutoff, the nearest sample, and up to k + 1 increasing distances. Any
    of the k + 1 least distances that is missing from it is at least the cutoff.
    """

    k: int
    d: int
    n: int
    parts_overlap: bool
    is_weighted: bool
    scales: Floats | None

    @property
    def empty_records(self) -> Floats:
        return np.empty((0, NEAREST + self.d))

    def likely_candidates(self, shard: Shard, queries: Floats) -> Floats:
        # Of shuffled rows, a shard holds this many of the k nearest about once in 1e8 queries.
        fraction = shard.fit.samples.n / self.n if self.parts_overlap else 1
        mean = self.k * fraction
        count = int(mean + 5.5 * math.sqrt(mean * (1 - fraction)) + 5)
        return self._candidates(shard.fit, queries, count)

    def all_candidates(self, shard: Shard, queries: Floats, records: Floats) -> Floats | None:
        rows = np.flatnonzero(records[:, IS_UNSURE])
        if not len(rows):
            return None
        found = self._candidates(shard.fit, queries[rows], self.k + 1)
        candidates = np.zeros((len(queries), found.shape[1]))
        candidates[rows] = found
        return candidates

    def merge(self, candidates: list[Floats]) -> Floats:
        first = 1 + self.d  # the column of the least distance
        distances = np.hstack([each[:, first:] for each in candidates])
        distances.sort(axis=1)
        heads = np.stack([each[:, : first + 1] for each in candidates])
        nearest = heads[heads[:, :, first].argmin(axis=0), np.arange(len(distances)), 1:first]
        return np.hstack([heads[:, :, :1].min(axis=0), nearest, distances[:, : self.k + 1]])

    def records(self, queries: Floats, candidates: Floats) -> Floats:
        cutoff, nearest, distances = np.split(candidates, [1, 1 + self.d], axis=1)
        k = self.k  # the shards' likely counts add to at least k
        radius = distances[:, k - 1 : k]
        with np.errstate(over="ignore", invalid="ignore"):
            size = np.abs(queries if self.scales is None else queries / self.scales)
            margin = MAYBE_TIED * (size.sum(axis=1, keepdims=True) + self.d * radius)
            around = distances[:, max(k - 2, 0) : k + 1]
            n_tied = (~(np.abs(around - radius) > margin)).sum(axis=1, keepdims=True)
            is_unsure = np.isfinite(cutoff) & ~(cutoff - radius > margin)
            may_tie = self.is_weighted | (n_tied > 1)
            may_be_duplicates = may_tie & ~(radius - distances[:, :1] > margin)
        return np.hstack([radius, is_unsure, may_tie, may_be_duplicates, nearest])

    def revised_records(
        self, queries: Floats, records: Floats, candidates: Floats | None
    ) -> Floats:
        if candidates is None:
            return records
        return np.where(records[:, [IS_UNSURE]] > 0, self.records(queries, candidates), records)

    def _candidates(self, fit: KNNFit, queries: Floats, count: int) -> Floats:
        enough = min(self.k + 1, fit.samples.n)
        distances, rows = fit.search.nearest(queries, min(count, enough))
        cutoff = distances[:, -1:] if count < enough else np.full((len(queries), 1), np.inf)
        return np.hstack([cutoff, fit.samples.points.take(rows[:, 0], axis=0), distances])


@dataclass(frozen=True, eq=False)
class ShardedKNN(ShardedFit):
    settings: KNNSettings
    total_weight: float
    search: _RadiusSearch
    shards: Shards

    def lazy_density(self, queries: Any, log: bool) -> Any:
        return self._later_rounds(*self._first_round(queries), self.search.parts_overlap, True, log)

    def density(self, queries: Floats, log: bool) -> Floats:
        """A round that no query needs is left out, since it would read back each spilled shard."""
        if not len(queries):
            return np.empty(0)
        lazy, records = self._first_round(in_chunks(queries))
        records = records.persist()
        is_unsure, may_tie = records[:, IS_UNSURE : MAY_TIE + 1].any(axis=0).compute()
        return self._later_rounds(lazy, records, is_unsure, is_unsure or may_tie, log).compute()

    def _first_round(self, queries: Any) -> tuple[Any, Any]:
        search = self.search
        most_bytes = CANDIDATE_BYTES * search.d // (search.k + 2 + search.d)
        queries = _in_small_chunks(with_known_chunks(queries), most_bytes)
        candidates = self.shards.ask(search.likely_candidates, search.merge, queries)
        return queries, map_rows(search.records, search.empty_records, queries, candidates)

    def _later_rounds(
        self, queries: Any, records: Any, second: bool, third: bool, log: bool
    ) -> Any:
        search = self.search
        if second:
            candidates = self.shards.ask(search.all_candidates, search.merge, queries, records)
            revise = search.revised_records
            records = map_rows(revise, search.empty_records, queries, records, candidates)
        contents = (
            [self.shards.ask(_ball_contents, _add_contents, queries, records)] if third else []
        )
        density = partial(_density, self.settings, self.total_weight, log)
        return map_rows(density, np.empty(0), records, *contents)


def fit_knn(model: KNNDensity, source: Source) -> ShardedKNN:
    n_threads, columns = thread_count(model), source.columns
    summary = ShardedSummary(source, source.load(), n_threads)
    settings = choose_density_settings(model.k, model.metric, model.scale, summary)
    search = _RadiusSearch(
        settings.k,
        columns.count,
        summary.n,
        summary.parts_overlap,
        source.is_weighted,
        settings.scales,
    )
    maker = ShardMaker(partial(_build, settings), summary, summary.weight_scales, n_threads)
    shards = Shards(source.kept, maker)
    return ShardedKNN(
        columns,
        source.n_parts,
        settings,
        summary.total_weight,
        search,
        shards,
        n_effective=summary.effective_size,
    )


def _build(settings: KNNSettings, part: Part) -> KNNFit:
    return KNNFit(part.samples.columns, part.samples, settings)


def _in_small_chunks(queries: Any, most_bytes: int) -> Any:
    if queries.itemsize * np.prod(queries.chunksize) <= most_bytes or queries.ndim == 1:
        return queries
    outer = ("auto",) * (queries.ndim - 1)
    return queries.rechunk((*outer, -1), block_size_limit=max(most_bytes, 8 * queries.shape[-1]))


def _ball_contents(shard: Shard, queries: Floats, records: Floats) -> Floats | None:
    rows = np.flatnonzero(records[:, MAY_TIE])
    if not len(rows):
        return None
    search, contents = shard.fit.search, np.zeros((len(queries), SPACING + 1))
    balls = search.balls_of_radii(queries[rows], records[rows, RADIUS])
    contents[rows, INSIDE], contents[rows, SURFACE] = balls.inside, balls.surface
    contents[rows, INSIDE_WEIGHT] = balls.inside_weight * shard.weight
    contents[rows, SURFACE_WEIGHT] = balls.surface_weight * shard.weight
    rows = np.flatnonzero(records[:, MAY_BE_DUPLICATES])
    duplicates, spacing = search.duplicates_and_spacing(records[rows, NEAREST:])
    contents[rows, DUPLICATES], contents[rows, SPACING] = duplicates, spacing
    return contents


def _add_contents(contents: list[Floats]) -> Floats:
    total = np.sum(contents, axis=0)
    total[:, SPACING] = np.min([each[:, SPACING] for each in contents], axis=0)
    return total


def _density(
    settings: KNNSettings,
    total_weight: float,
    log: bool,
    records: Floats,
    contents: Floats | None = None,
) -> Floats:
    balls = Balls.untied(records[:, RADIUS], settings.k)
    if contents is not None:
        inside, surface, inside_weight, surface_weight, duplicates, spacing = contents.T
        are_duplicates = (inside == 0) & (surface > 1) & (duplicates == surface)
        spacing = np.where(are_duplicates & np.isfinite(spacing), spacing, 0.0)
        measured = Balls(balls.radius, inside, surface, inside_weight, surface_weight, spacing)
        may_tie = records[:, MAY_TIE] > 0
        balls = Balls(*(np.where(may_tie, *pair) for pair in zip(measured, balls, strict=True)))
    logs = settings.log_density(balls, total_weight)
    return logs if log else exp_in_place(logs)
