"""A Parzen window over shards: their counts add, and the total is divided once."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from densest._base.calls import thread_count
from densest._base.lazy import map_rows
from densest._estimators.parzen import ParzenWindow, choose_widths
from densest._fits.parzen import ParzenFit, WindowVolume
from densest._types import Floats
from densest.distributed._parts import Part
from densest.distributed._shards import Shard, ShardedFit, ShardMaker, Shards
from densest.distributed._source import Source
from densest.distributed._summary import ShardedSummary


@dataclass(frozen=True, eq=False)
class ShardedParzen(ShardedFit):
    widths: Floats
    total_weight: float
    shards: Shards

    def lazy_density(self, queries: Any, log: bool) -> Any:
        weights = self.shards.ask(_weight_inside, np.add.reduce, queries)
        density = partial(_density, WindowVolume(self.widths), self.total_weight, log)
        return map_rows(density, np.empty(0), weights)


def fit_parzen(model: ParzenWindow, source: Source) -> ShardedParzen:
    n_threads = thread_count(model)
    summary = ShardedSummary(source, source.load(), n_threads)
    widths, size = choose_widths(model, summary)
    maker = ShardMaker(partial(_build, widths), summary, summary.weight_scales, n_threads)
    shards = Shards(source.kept, maker)
    return ShardedParzen(
        source.columns,
        source.n_parts,
        widths,
        summary.total_weight,
        shards,
        n_effective=size,
    )


def _build(widths: Floats, part: Part) -> ParzenFit:
    return ParzenFit(part.samples.columns, part.samples, widths)


def _weight_inside(shard: Shard, queries: Floats) -> Floats:
    return shard.fit.windows.weight(queries) * shard.weight


def _density(volume: WindowVolume, total_weight: float, log: bool, weights: Floats) -> Floats:
    return volume.density(weights[:, 0].copy(), total_weight, log)
