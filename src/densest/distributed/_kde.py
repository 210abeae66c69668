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
from densest._selection.kde import AbramsonFactors
from densest._stats.domain import read_domain
from densest._types import Floats
from densest.distributed._parts import Part, keep_on_workers
from densest.distributed._shards import Shard, ShardedFit, ShardMaker, Shards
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
    settings, adaptation = choose_settings(model, summary, domain)

    def maker(settings: KDESettings) -> ShardMaker:
        return ShardMaker(partial(_build, settings), summary, summary.log_fractions, n_threads)

    parts = source.kept
    if adaptation is not None:
        parts = _with_factors(adaptation, Shards(parts, maker(adaptation.pilot)), source, summary)
    return ShardedKDE(
        source.columns,
        source.n_parts,
        settings,
        Shards(parts, maker(settings)),
        n_effective=summary.effective_size,
    )


def _build(settings: KDESettings, part: Part) -> KDEFit:
    return KDEFit(part.samples.columns, part.samples, settings, part.local_factors)


def _log_density(shard: Shard, queries: Floats) -> Floats:
    return shard.fit.density(queries, True) + shard.weight


def _exp(logs: Floats) -> Floats:
    return exp_in_place(logs.flatten())


def _with_factors(
    adaptation: AbramsonFactors, pilots: Shards, source: Source, summary: ShardedSummary
) -> Any:
    """The parts with their local factors, from the pilot density of all parts at each sample."""
    centres = da.concatenate(
        [
            da.from_delayed(points, (int(n), source.columns.count), np.float64)
            for points, n in zip(source.map(_centres, pilots.maker), summary.sizes, strict=True)
        ]
    )
    logs = pilots.ask(_log_pilot, np.logaddexp.reduce, centres).persist()
    pairs = list(zip(source.parts, logs.to_delayed().ravel(), strict=True))
    means = dask.compute(*(dask.delayed(_mean)(*pair) for pair in pairs))
    mean = math.fsum(np.exp(summary.log_fractions) * means)
    return keep_on_workers(partial(_add_factors, adaptation, mean), pairs, bool)[0]


def _centres(part: Part, maker: ShardMaker) -> Floats:
    return maker.shard(part).fit.mixture.centres


def _log_pilot(shard: Shard, points: Floats) -> Floats:
    return shard.fit.kernel_density(points, True) + shard.weight


def _mean(part: Part, logs: Floats) -> float:
    return np.average(logs[:, 0], weights=part.samples.weights)


def _add_factors(adaptation: AbramsonFactors, mean: float, part: Part, logs: Floats) -> Part:
    return replace(part, local_factors=adaptation.from_pilot(logs[:, 0], mean), fits={})
