"""Densities that are sums over the samples: each shard sums its own, and the sums add."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from densest._bandwidth import MOMENT_RULES, RULES
from densest._estimators.kde import KDE, kernel_size, pilot_state
from densest._estimators.kde_parts import smoothing
from densest._estimators.kde_parts.domain import Domain
from densest._estimators.parzen import ParzenWindow
from densest._types import Floats
from densest.distributed._gather import on_gathered
from densest.distributed._shards import (
    Shard,
    ask_all,
    changed,
    exp,
    finish,
    fitted_shards,
    keep_on_workers,
    with_state,
)
from densest.distributed._source import Source

# The rules that must see samples; the others' moments merge exactly.
SAMPLE_RULES = tuple(rule for rule in RULES if rule not in MOMENT_RULES)


class ShardedKernels:
    """A mixture of the shards' own densities. Each is within `rtol`, so their sum is too."""

    def __init__(self, estimator: KDE, source: Source) -> None:
        settings, domain = estimator._read_settings(source.d, source.names)
        source.survey(None if domain is None else domain.admit)
        self.attributes = kernel_size(_covariance(estimator, source, domain))
        state = settings | self.attributes
        if not estimator.adaptive:
            self._shards = fitted_shards(source, estimator, state, source.log_shares)
            return
        least = on_gathered(
            source, lambda samples, _: smoothing.least_factor(samples, domain, state["bandwidth_"])
        )
        pilots = fitted_shards(source, estimator, pilot_state(state), source.log_shares)
        self._shards = _adapted(pilots, source, state, least)

    def density(self, queries: Any, log: bool) -> Any:
        logs = ask_all(self._shards, _log_density, np.logaddexp.reduce, 1, queries)
        return finish(np.ravel if log else exp, logs)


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


def _log_density(shard: Shard, queries: Floats) -> Floats:
    return shard.model._density(queries, True) + shard.factor


def _adapted(pilots: Any, source: Source, state: dict[str, Any], least: float) -> Any:
    """The shards with Abramson's factors, from the density of all of them at each sample."""
    shards = pilots.to_delayed(optimize_graph=False).tolist()
    centres = da.concatenate(
        [
            da.from_delayed(dask.delayed(_centres)(shard), (int(n), source.d), np.float64)
            for shard, n in zip(shards, source.sizes, strict=True)
        ]
    )
    logs = ask_all(pilots, _log_pilot, np.logaddexp.reduce, 1, centres).persist()
    pairs = list(zip(shards, logs.to_delayed().ravel(), strict=True))
    log_typical = math.fsum(dask.compute(*(dask.delayed(_share_of_mean)(*pair) for pair in pairs)))
    adapt = dask.delayed(partial(_adapt, state, log_typical, least))
    return keep_on_workers([adapt(*pair) for pair in pairs])


def _centres(shard: Shard) -> Floats:
    return shard.model._bumps.points


def _log_pilot(shard: Shard, points: Floats) -> Floats:
    return shard.model._kernel_density(points, True) + shard.factor


def _share_of_mean(shard: Shard, logs: Floats) -> float:
    return math.exp(shard.factor) * np.average(logs[:, 0], weights=shard.model._samples.weights)


def _adapt(
    state: dict[str, Any], log_typical: float, least: float, pilot: Shard, logs: Floats
) -> Shard:
    state = state | {"local_factors_": smoothing.local_factors(logs[:, 0], log_typical, least)}
    return replace(pilot, model=with_state(pilot.model, pilot.model._samples, state))


class ShardedWindows:
    """The shards' counts add, and the total is divided once, as on one machine."""

    def __init__(self, estimator: ParzenWindow, source: Source) -> None:
        source.survey()
        if _is_among(estimator.width, SAMPLE_RULES):
            widths = on_gathered(source, estimator._read_widths)
        else:
            widths = estimator._read_widths(source.outline())
        self.attributes = {"width_": widths}
        self._shards = fitted_shards(source, estimator, self.attributes, source.scales)
        self._window = changed(estimator)._set_fitted(source.d, None, dict(self.attributes))
        self._total_weight = source.total_weight

    def density(self, queries: Any, log: bool) -> Any:
        weights = ask_all(self._shards, _weight_inside, np.add.reduce, 1, queries)
        return finish(partial(_per_volume, self._window, self._total_weight, log), weights)


def _weight_inside(shard: Shard, queries: Floats) -> Floats:
    return shard.model._windows.weight(queries, None, shard.model._threads) * shard.factor


def _per_volume(window: ParzenWindow, total_weight: float, log: bool, weights: Floats) -> Floats:
    return window._per_volume(weights[:, 0].copy(), total_weight, log)
