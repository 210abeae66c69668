"""The k-NN density over shards, in up to three rounds.

Merging each shard's nearest distances gives the radius. A shard first sends only as many as it is
likely to have among the k nearest of all, and sends more for a query where it may have had more.
The last round adds up what lies inside and on the radius, for a query with weights or ties.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from densest._base.lazy import map_rows
from densest._engine.neighbours.search import Balls, untied_measures
from densest._engine.numbers import exp_in_place
from densest._estimators.knn_density import KNNDensity, ball_log_density
from densest._types import Floats
from densest.distributed._shards import Combined, Settings, Shard, Shards, in_chunks
from densest.distributed._source import Source, with_known_chunks

# Queries are cut into chunks whose merged candidates take about this many bytes.
CANDIDATE_BYTES = 1 << 25
# Far wider than the engine's margin for a tie, which alone decides in the last round.
MAYBE_TIED = 1e-12

# The columns of a query's finding, before the coordinates of its nearest sample.
RADIUS, UNSURE, MAY_TIE, MAY_BE_COPIES, NEAREST = range(5)
# The columns of the last round. All but the last add over shards.
INSIDE, SURFACE, INSIDE_WEIGHT, SURFACE_WEIGHT, COPIES, SPACING = range(6)


class ShardedNeighbours(Combined):
    def __init__(self, estimator: KNNDensity, source: Source) -> None:
        source.load()
        state = estimator._fit(source.outline())
        del state["_samples"]
        self.attributes = {"k_": state["k_"]}
        self._shards = Shards(source.kept, Settings(source, estimator, state, source.scales))
        self._rounds = _Rounds(
            state["k_"], source.d, source.n, source.is_mixed, source.is_weighted, state["_scales"]
        )
        self._log_density = partial(
            ball_log_density,
            d=source.d,
            metric=state["_metric"],
            scales=state["_scales"],
            total_weight=source.total_weight,
        )

    def lazily(self, queries: Any, log: bool) -> Any:
        return self._density(*self._first_round(queries), self._rounds.is_mixed, True, log)

    def at_once(self, queries: Floats, log: bool) -> Floats:
        """A round that no query needs is left out, since it would read back each spilled shard."""
        lazy, findings = self._first_round(in_chunks(queries))
        findings = findings.persist()
        unsure, may_tie = findings[:, UNSURE : MAY_TIE + 1].any(axis=0).compute()
        return self._density(lazy, findings, unsure, unsure or may_tie, log).compute()

    def _first_round(self, queries: Any) -> tuple[Any, Any]:
        rounds = self._rounds
        most_bytes = CANDIDATE_BYTES * rounds.d // (rounds.k + 2 + rounds.d)
        queries = _in_small_chunks(with_known_chunks(queries), most_bytes)
        candidates = self._shards.ask(rounds.likely_candidates, rounds.merge, queries)
        return queries, map_rows(rounds.findings, rounds.example, queries, candidates)

    def _density(self, queries: Any, findings: Any, unsure: bool, may_tie: bool, log: bool) -> Any:
        rounds = self._rounds
        if unsure:
            candidates = self._shards.ask(rounds.all_candidates, rounds.merge, queries, findings)
            findings = map_rows(rounds.mended, rounds.example, queries, findings, candidates)
        tallies = [self._shards.ask(_tally, _add_tallies, queries, findings)] if may_tie else []
        density = partial(_density, rounds.k, self._log_density, log)
        return map_rows(density, np.empty(0), findings, *tallies)


@dataclass
class _Rounds:
    """The search for the radii.

    A row of candidates is a horizon, the nearest sample, and up to k + 1 increasing distances.
    Any of the k + 1 least distances that is left out is at least the horizon.
    """

    k: int
    d: int
    n: int
    is_mixed: bool
    is_weighted: bool
    scales: Floats | None

    @property
    def example(self) -> Floats:
        return np.empty((0, NEAREST + self.d))

    def likely_candidates(self, shard: Shard, queries: Floats) -> Floats:
        # Of shuffled rows, a shard holds this many of the k nearest about once in 1e8 queries.
        share = len(shard.model._samples.points) / self.n if self.is_mixed else 1
        mean = self.k * share
        return self._candidates(shard, queries, int(mean + 5.5 * math.sqrt(mean * (1 - share)) + 5))

    def all_candidates(self, shard: Shard, queries: Floats, findings: Floats) -> Floats | None:
        rows = np.flatnonzero(findings[:, UNSURE])
        if not len(rows):
            return None
        found = self._candidates(shard, queries[rows], self.k + 1)
        candidates = np.zeros((len(queries), found.shape[1]))
        candidates[rows] = found
        return candidates

    def _candidates(self, shard: Shard, queries: Floats, count: int) -> Floats:
        model = shard.model
        points = model._samples.points
        enough = min(self.k + 1, len(points))
        distances, rows = model._search.nearest(queries, min(count, enough), None, model._threads)
        horizon = distances[:, -1:] if count < enough else np.full((len(queries), 1), np.inf)
        return np.hstack([horizon, points.take(rows[:, 0], axis=0), distances])

    def merge(self, candidates: list[Floats]) -> Floats:
        first = 1 + self.d
        distances = np.hstack([each[:, first:] for each in candidates])
        distances.sort(axis=1)
        heads = np.stack([each[:, : first + 1] for each in candidates])
        nearest = heads[heads[:, :, first].argmin(axis=0), np.arange(len(distances)), 1:first]
        return np.hstack([heads[:, :, :1].min(axis=0), nearest, distances[:, : self.k + 1]])

    def findings(self, queries: Floats, candidates: Floats) -> Floats:
        horizon, nearest, distances = np.split(candidates, [1, 1 + self.d], axis=1)
        k = self.k  # the shards' likely counts add to at least k
        radius = distances[:, k - 1 : k]
        with np.errstate(over="ignore", invalid="ignore"):
            size = np.abs(queries if self.scales is None else queries / self.scales)
            margin = MAYBE_TIED * (size.sum(axis=1, keepdims=True) + self.d * radius)
            around = distances[:, max(k - 2, 0) : k + 1]
            n_tied = (~(np.abs(around - radius) > margin)).sum(axis=1, keepdims=True)
            unsure = np.isfinite(horizon) & ~(horizon - radius > margin)
            may_tie = self.is_weighted | (n_tied > 1)
            may_be_copies = may_tie & ~(radius - distances[:, :1] > margin)
        return np.hstack([radius, unsure, may_tie, may_be_copies, nearest])

    def mended(self, queries: Floats, findings: Floats, candidates: Floats | None) -> Floats:
        if candidates is None:
            return findings
        return np.where(findings[:, [UNSURE]] > 0, self.findings(queries, candidates), findings)


def _in_small_chunks(queries: Any, most_bytes: int) -> Any:
    if queries.itemsize * np.prod(queries.chunksize) <= most_bytes or queries.ndim == 1:
        return queries
    outer = ("auto",) * (queries.ndim - 1)
    return queries.rechunk((*outer, -1), block_size_limit=max(most_bytes, 8 * queries.shape[-1]))


def _tally(shard: Shard, queries: Floats, findings: Floats) -> Floats | None:
    rows = np.flatnonzero(findings[:, MAY_TIE])
    if not len(rows):
        return None
    search, threads = shard.model._search, shard.model._threads
    tallies = np.zeros((len(queries), SPACING + 1))
    balls = search.tally(queries[rows], findings[rows, RADIUS], threads)
    tallies[rows, INSIDE], tallies[rows, SURFACE] = balls.inside, balls.surface
    tallies[rows, INSIDE_WEIGHT] = balls.inside_weight * shard.factor
    tallies[rows, SURFACE_WEIGHT] = balls.surface_weight * shard.factor
    rows = np.flatnonzero(findings[:, MAY_BE_COPIES])
    spacings = search.spacing(findings[rows, NEAREST:], threads)
    tallies[rows, COPIES], tallies[rows, SPACING] = spacings
    return tallies


def _add_tallies(tallies: list[Floats]) -> Floats:
    total = np.sum(tallies, axis=0)
    total[:, SPACING] = np.min([each[:, SPACING] for each in tallies], axis=0)
    return total


def _density(
    k: int, log_density: Any, log: bool, findings: Floats, tallies: Floats | None = None
) -> Floats:
    measures: Any = untied_measures(k)
    if tallies is not None:
        *counts, copies, spacing = tallies.T
        are_copies = (counts[INSIDE] == 0) & (counts[SURFACE] > 1) & (copies == counts[SURFACE])
        spacing = np.where(are_copies & np.isfinite(spacing), spacing, 0.0)
        measures = np.where(findings[:, MAY_TIE] > 0, [*counts, spacing], np.c_[list(measures)])
    logs = log_density(Balls(findings[:, RADIUS], *measures))
    return logs if log else exp_in_place(logs)
