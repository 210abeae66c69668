"""A histogram of sharded samples: their counts add, and only the total comes to the client."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import dask
import numpy as np

from densest._base.calls import CallScope, thread_count
from densest._base.lazy import map_queries
from densest._engine.histogram import add_counts
from densest._estimators.histogram import Histogram
from densest._fits.histogram import HistogramFit
from densest._selection.bins import counting
from densest._selection.bins.edges import choose_edges, read_bins
from densest._types import Floats
from densest.distributed._parts import Part
from densest.distributed._shards import MERGED_AT_ONCE, ShardedFit
from densest.distributed._source import Source
from densest.distributed._summary import ShardedSummary


@dataclass(frozen=True, eq=False)
class ShardedHistogram(ShardedFit):
    whole: HistogramFit
    n_threads: int | None

    def lazy_density(self, queries: Any, log: bool) -> Any:
        return map_queries(queries, self.whole.density, (log,), self.n_threads)

    def density(self, queries: Floats, log: bool) -> Floats:
        with CallScope(self):
            return self.whole.density(queries, log)


class _Counted(NamedTuple):
    fit: HistogramFit
    n_parts: int


def fit_histogram(model: Histogram, source: Source) -> ShardedHistogram:
    n_threads = thread_count(model)

    @cache
    def summarise() -> ShardedSummary:
        return ShardedSummary(source, source.scan(), n_threads)

    edges, size = choose_edges(read_bins(model.bins, model.range, source.columns), summarise)
    power = counting.weight_power(summarise().largest_weight) if source.is_weighted else 0
    fits = source.map(_count, edges, power, source.sampling.has_counts)
    while len(fits) > 1:
        starts = range(0, len(fits), MERGED_AT_ONCE)
        fits = [dask.delayed(_add)(*fits[start : start + MERGED_AT_ONCE]) for start in starts]
    if (counted := fits[0].compute()) is None:
        raise source.empty_error()
    whole, n_shards = counted
    counting.check_not_empty(whole)
    whole = counting.with_size(whole, size)
    return ShardedHistogram(
        source.columns, n_shards, whole, n_threads, n_effective=whole.n_effective
    )


def _count(part: Part, edges: list[Floats], power: int, has_counts: bool) -> _Counted:
    weights = None if part.given_weights is None else np.ldexp(part.given_weights, -power)
    samples = part.samples
    fit = counting.count_rows(samples.points, samples.columns, edges, weights, power, has_counts)
    return _Counted(fit, 1)


def _add(*counted: _Counted | None) -> _Counted | None:
    """None stands for a chunk without rows."""
    if not any(counted):
        return None
    fits, n_parts = zip(*filter(None, counted), strict=True)
    counts = add_counts([fit.counts for fit in fits], fits[0].edges)
    n_outside = sum(fit.n_outside for fit in fits)
    return _Counted(replace(fits[0], counts=counts, n_outside=n_outside), sum(n_parts))
