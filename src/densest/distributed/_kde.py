"""A KDE over shards: a mixture of their densities. Each is within `rtol`, so the mixture is too."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from densest._base.calls import thread_count
from densest._base.lazy import map_rows
from densest._engine.numbers import exp_in_place
from densest._estimators.kde import KDE, choose_settings
from densest._fits.kde import KDEFit, KDESettings
from densest._selection.local_factors import AbramsonFactors, TailFactors, choose_factor_rule
from densest._stats.domain import read_domain
from densest._stats.isolation import NEIGHBOURS
from densest._types import Floats
from densest.distributed._parts import Part, keep_on_workers
from densest.distributed._shards import Ask, Merge, Shard, ShardedFit, ShardMaker, Shards
from densest.distributed._source import Source
from densest.distributed._summary import ShardedSummary


@dataclass(frozen=True, eq=False)
class ShardedKDE(ShardedFit):
    settings: KDESettings
    shards: Shards

    def lazy_density(self, queries: Any, log: bool) -> Any:
        logs = self.shards.ask(_log_density, np.logaddexp.reduce, queries)
        return map_rows(np.ravel if log else _exp, np.empty(0), logs)


def fit_kde(model: KDE, source: Source) -> ShardedKDE:
    n_threads = thread_count(model)
    domain = read_domain(model.bounds, model.period, model.log, source.columns)
    summary = ShardedSummary(source, source.load(domain), n_threads)
    settings, size = choose_settings(model, summary, domain)

    def shards(parts: Any, settings: KDESettings) -> Shards:
        build = partial(_build, settings)
        return Shards(parts, ShardMaker(build, summary, summary.log_fractions, n_threads))

    parts = source.kept
    if settings.adaptive:
        rule = choose_factor_rule(settings, summary)
        if isinstance(rule, TailFactors):
            parts = _with_tail_factors(rule, shards(parts, settings), source, summary)
        else:
            parts = _with_abramson_factors(rule, shards(parts, rule.pilot), source, summary)
    return ShardedKDE(
        source.columns, source.n_parts, settings, shards(parts, settings), n_effective=size
    )


def _build(settings: KDESettings, part: Part) -> KDEFit:
    return KDEFit(part.samples.columns, part.samples, settings, part.local_factors)


def _log_density(shard: Shard, queries: Floats) -> Floats:
    return shard.fit.density(queries, True) + shard.weight


def _exp(logs: Floats) -> Floats:
    return exp_in_place(logs.flatten())


def _at_every_sample(
    shards: Shards, ask: Ask, merge: Merge, source: Source, summary: ShardedSummary
) -> list[tuple[Any, Any]]:
    """Each part, with the merged answers of all shards at its samples."""
    points = da.concatenate(
        [
            da.from_delayed(points, (int(n), source.columns.count), np.float64)
            for points, n in zip(source.map(_points), summary.row_counts, strict=True)
        ]
    )
    answers = shards.ask(ask, merge, points).persist()
    # An optimised graph holds no futures, so the cluster could forget the answers before their use.
    return list(zip(source.parts, answers.to_delayed(optimize_graph=False).ravel(), strict=True))


def _points(part: Part) -> Floats:
    return part.samples.points


def _with_abramson_factors(
    rule: AbramsonFactors, pilots: Shards, source: Source, summary: ShardedSummary
) -> Any:
    pairs = _at_every_sample(pilots, _log_pilot, np.logaddexp.reduce, source, summary)
    means = dask.compute(*(dask.delayed(_mean)(*pair) for pair in pairs))
    mean = math.fsum(np.exp(summary.log_fractions) * means)
    return keep_on_workers(partial(_add_abramson_factors, rule, mean), pairs, bool)[0]


def _log_pilot(shard: Shard, points: Floats) -> Floats:
    return shard.fit.kernel_density(shard.fit.settings.domain.forward(points), True) + shard.weight


def _mean(part: Part, logs: Floats) -> float:
    return np.average(logs[:, 0], weights=part.samples.weights)


def _add_abramson_factors(rule: AbramsonFactors, mean: float, part: Part, logs: Floats) -> Part:
    return replace(part, local_factors=rule.from_pilot(logs[:, 0], mean), fits={})


def _with_tail_factors(
    rule: TailFactors, shards: Shards, source: Source, summary: ShardedSummary
) -> Any:
    """A row of answers holds the distances to a sample's neighbours, and then their weights."""
    pairs = _at_every_sample(shards, partial(_neighbours, rule), _nearest_of_all, source, summary)
    return keep_on_workers(partial(_add_tail_factors, rule), pairs, bool)[0]


def _neighbours(rule: TailFactors, shard: Shard, points: Floats) -> Floats:
    distances, weights = rule.neighbours(shard.fit.samples, points)
    return np.hstack([distances, weights * math.exp(shard.weight)])


def _nearest_of_all(answers: list[Floats]) -> Floats:
    """Neighbours at one distance are merged, since a repeated row may be in several shards."""
    distances, weights = map(np.hstack, zip(*(np.hsplit(each, 2) for each in answers), strict=True))
    order = np.argsort(distances, axis=1)
    distances, weights = (np.take_along_axis(each, order, 1) for each in (distances, weights))
    ranks = np.cumsum(np.diff(distances, axis=1, prepend=distances[:, :1]) > 0, axis=1)
    columns = range(min(NEIGHBOURS + 1, distances.shape[1]))
    nearest = [np.where(ranks <= rank, distances, 0).max(axis=1) for rank in columns]
    return np.column_stack(
        [*nearest, *(np.sum(weights, 1, where=ranks == rank) for rank in columns)]
    )


def _add_tail_factors(rule: TailFactors, part: Part, neighbours: Floats) -> Part:
    return replace(part, local_factors=rule.from_neighbours(*np.hsplit(neighbours, 2)), fits={})
