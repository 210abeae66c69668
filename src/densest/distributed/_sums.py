"""Densities that are sums over the samples: each shard sums its own, and the sums add."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from densest._base.lazy import map_rows
from densest._engine.numbers import exp_in_place
from densest._estimators.kde import KDE, kernel_size, pilot_state
from densest._estimators.parzen import ParzenWindow
from densest._selection import smoothing
from densest._selection.bandwidth import MOMENT_RULES, RULES
from densest._stats.domain import Domain
from densest._types import Floats
from densest.distributed._gather import on_gathered
from densest.distributed._parts import Part, keep_on_workers
from densest.distributed._shards import Combined, Settings, Shard, Shards, unfitted
from densest.distributed._source import Source

# The rules that must see samples; the others' moments merge exactly.
SAMPLE_RULES = tuple(rule for rule in RULES if rule not in MOMENT_RULES)


class ShardedKernels(Combined):
    """A mixture of the shards' own densities. Each is within `rtol`, so their sum is too."""

    def __init__(self, estimator: KDE, source: Source) -> None:
        settings, domain = estimator._read_settings(source.d, source.names)
        source.load(None if domain is None else domain.admit)
        self.attributes = kernel_size(_covariance(estimator, source, domain))
        state = settings | self.attributes
        self._shards = Shards(source.kept, Settings(source, estimator, state, source.log_shares))
        if not estimator.adaptive:
            return
        least = on_gathered(
            source, lambda samples, _: smoothing.least_factor(samples, domain, state["bandwidth_"])
        )
        wider = Settings(source, estimator, pilot_state(state), source.log_shares)
        adapted = _adapted(Shards(source.kept, wider), source, least)
        self._shards = self._shards._replace(parts=adapted)

    def lazily(self, queries: Any, log: bool) -> Any:
        logs = self._shards.ask(_log_density, np.logaddexp.reduce, queries)
        return map_rows(np.ravel if log else _exp, np.empty(0), logs)


def _covariance(estimator: KDE, source: Source, domain: Domain | None) -> Floats:
    # A circle is opened where the samples are sparse, which no moment tells.
    wraps = domain is not None and domain.is_periodic.any()
    if _is_among(estimator.bandwidth, RULES if wraps else SAMPLE_RULES):
        return on_gathered(
            source, lambda samples, size: estimator._read_covariance(samples, domain, size)
        )
    outline = source.outline() if domain is None else source.outline(domain.take_logs)
    return estimator._read_covariance(outline, None)


def _is_among(bandwidth: Any, rules: tuple[str, ...]) -> bool:
    return isinstance(bandwidth, str) and bandwidth in rules


def _exp(logs: Floats) -> Floats:
    return exp_in_place(logs.flatten())


def _log_density(shard: Shard, queries: Floats) -> Floats:
    return shard.model._density(queries, True) + shard.factor


def _adapted(pilots: Shards, source: Source, least: float) -> Any:
    """The parts with Abramson's factors, from the density of all of them at each sample."""
    centres = da.concatenate(
        [
            da.from_delayed(points, (int(n), source.d), np.float64)
            for points, n in zip(source.map(_centres, pilots.settings), source.sizes, strict=True)
        ]
    )
    logs = pilots.ask(_log_pilot, np.logaddexp.reduce, centres).persist()
    pairs = list(zip(source.parts, logs.to_delayed().ravel(), strict=True))
    means = dask.compute(*(dask.delayed(_mean)(*pair) for pair in pairs))
    log_typical = math.fsum(np.exp(source.log_shares) * means)
    return keep_on_workers(partial(_adapt, log_typical, least), pairs, bool)[0]


def _centres(part: Part, settings: Settings) -> Floats:
    return settings.shard(part).model._bumps.points


def _log_pilot(shard: Shard, points: Floats) -> Floats:
    return shard.model._kernel_density(points, True) + shard.factor


def _mean(part: Part, logs: Floats) -> float:
    return np.average(logs[:, 0], weights=part.samples.weights)


def _adapt(log_typical: float, least: float, part: Part, logs: Floats) -> Part:
    factors = smoothing.local_factors(logs[:, 0], log_typical, least)
    return replace(part, own_state={"local_factors_": factors}, models={})


class ShardedWindows(Combined):
    """The shards' counts add, and the total is divided once, as on one machine."""

    def __init__(self, estimator: ParzenWindow, source: Source) -> None:
        source.load()
        if _is_among(estimator.width, SAMPLE_RULES):
            widths = on_gathered(source, estimator._read_widths)
        else:
            widths = estimator._read_widths(source.outline())
        self.attributes = {"width_": widths}
        settings = Settings(source, estimator, self.attributes, source.scales)
        self._shards = Shards(source.kept, settings)
        self._window = unfitted(estimator)._set_fitted(source.d, None, dict(self.attributes))
        self._total_weight = source.total_weight

    def lazily(self, queries: Any, log: bool) -> Any:
        weights = self._shards.ask(_weight_inside, np.add.reduce, queries)
        per_volume = partial(_per_volume, self._window, self._total_weight, log)
        return map_rows(per_volume, np.empty(0), weights)


def _weight_inside(shard: Shard, queries: Floats) -> Floats:
    return shard.model._windows.weight(queries, None, shard.model._threads) * shard.factor


def _per_volume(window: ParzenWindow, total_weight: float, log: bool, weights: Floats) -> Floats:
    return window._per_volume(weights[:, 0].copy(), total_weight, log)
