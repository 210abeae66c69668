"""Gaussians of many widths as a few sums of one width each, which grids can compute."""

import math
from typing import NamedTuple

import numpy as np

from densest._engine import costs
from densest._engine.caching import cached
from densest._engine.sums.gradient import GradientGridRoute
from densest._engine.sums.grid.octave import BandwidthOctave
from densest._engine.sums.grid.routes import grid_routes
from densest._engine.sums.planner import KernelSum
from densest._engine.sums.route import Answer, Quantity, Request, Route
from densest._engine.sums.tree_routes import DirectRoute, TreeRoute
from densest._types import Floats

_LEAST_TOLERANCE = 1e-9
_PROBES = 256  # centres that stand in for the queries in the cost model
# Truncation loses at most this times a kernel's peak times exp(-reach² / 2).
_TRUNCATION_FACTOR = 32


class _Component(NamedTuple):
    """One of the sums that add up to S."""

    sum: KernelSum
    origin: Floats | None  # what is subtracted from the queries
    log_scale: float  # of its sum
    log_cdf_scale: float  # of its distribution function


class _Selection(NamedTuple):
    octaves: list[BandwidthOctave]
    build_ns: float
    saved_ns: float  # at each query


class AdaptiveGridRoute(Route):
    """Each octave of local factors becomes a mixture of one bandwidth on quadrature nodes.

    The tree sums the centres for which nodes do not pay. Sums are held relative to the total of all
    kernels' peaks, which none exceeds. A query is unresolved where truncation could matter.
    """

    name = "adaptive_grid"

    def supports(self, quantity: Quantity) -> bool:
        is_adaptive = self.mixture.is_gaussian and self.mixture.factors is not None
        return is_adaptive and self.d <= 2 and self.tolerance >= _LEAST_TOLERANCE

    def pays(self, request: Request) -> bool:
        m = len(request.queries)
        if not costs.grid_is_worth_planning(m, self.n, self.d):
            return False
        selection = self._selection
        return costs.amortised_queries(m, self.n) * selection.saved_ns > selection.build_ns

    def answer(self, request: Request) -> Answer:
        if not self._selection.octaves:
            return Answer.none_resolved(request)
        if request.quantity == Quantity.GRADIENT:
            return self._gradient(request.queries)
        if request.quantity == Quantity.CDF:
            return self._cdf(request.queries)
        return self._sum(request)

    def _sum(self, request: Request) -> Answer:
        queries, components, log_peaks = request.queries, self._components, self._log_peak_total
        floors: Floats | float = 0.0
        if request.log_floor is not None:
            floors = np.exp(np.minimum(request.log_floor - log_peaks, 0))
        totals, least_floors = np.zeros(len(queries)), np.maximum(floors, self._least_sum)
        for component in components:
            # Each component need only be accurate beside its part of the total so far.
            log_floor = np.maximum(totals, least_floors)
            np.log(log_floor, out=log_floor)
            log_floor += log_peaks - component.log_scale - math.log(len(components))
            totals += component.sum.evaluate(
                _relative(queries, component.origin),
                log=False,
                log_scale=component.log_scale - log_peaks,
                log_floor=log_floor,
            )
        least_sums: Floats | float = self._least_sum
        if request.leave_out is not None:
            log_left_out = self.mixture.single_terms(queries, request.leave_out, log=True)
            left_out = np.exp(log_left_out + (self.mixture.log_peak - log_peaks))
            least_sums = np.maximum(3 * left_out, self._least_sum)  # limits the cancellation
            totals = np.maximum(totals - left_out, 0)
        unresolved = np.flatnonzero(np.maximum(totals, floors) < least_sums)
        with np.errstate(divide="ignore"):
            np.log(totals, out=totals)
        totals += log_peaks
        return Answer(request.values_from(totals), unresolved)

    def _gradient(self, queries: Floats) -> Answer:
        totals, weighted = np.zeros(len(queries)), np.zeros_like(queries)
        for component in self._components:
            logs, gradients = component.sum.gradient(_relative(queries, component.origin))
            sums = np.exp(logs + (component.log_scale - self._log_peak_total))
            gradients[sums == 0] = 0
            totals += sums
            weighted += sums[:, None] * gradients
        # What truncation drops is far from its centre, where gradients are steep.
        totals[totals < 32 * self._least_sum] = np.nan
        logs = np.log(totals) + self._log_peak_total
        return Answer.except_at_nan(logs, weighted / totals[:, None])

    def _cdf(self, queries: Floats) -> Answer:
        totals = np.zeros(len(queries))
        for component in self._components:
            masses = component.sum.cdf(_relative(queries, component.origin))
            totals += masses * math.exp(component.log_cdf_scale)
        return Answer(totals, np.flatnonzero(totals < self._least_sum * self.mixture.total_weight))

    @cached
    def _reach(self) -> float:
        """Where kernels are truncated, so as to resolve sums down to 1e-3 of one typical peak."""
        return math.sqrt(2 * math.log(8 * _TRUNCATION_FACTOR * 1e3 * self.n / self.tolerance))

    @cached
    def _least_sum(self) -> float:
        """Down to this relative sum, truncation takes at most an eighth of the tolerance."""
        return 8 * _TRUNCATION_FACTOR * math.exp(-(self._reach**2) / 2) / self.tolerance

    @cached
    def _log_peak_total(self) -> float:
        weights, factors = self.mixture.weights, self.mixture.factors
        assert factors is not None
        least = factors.min()
        peaks = (1.0 if weights is None else weights) * (least / factors) ** self.d
        return math.log(peaks.sum()) - self.d * math.log(least) + self.mixture.log_peak

    @cached
    def _selection(self) -> _Selection:
        """The octaves, and the runs of centres within them, for which nodes beat the tree."""
        mixture, d = self.mixture, self.d
        assert mixture.factors is not None
        least = mixture.factors.min()
        exponents = np.frexp(mixture.factors / least)[1] - 1
        probes, m = mixture.centres[:: 1 + self.n // _PROBES], costs.lifetime_queries(self.n)
        octaves, nodes_left, build_ns, saved_ns = [], costs.most_nodes(self.n), 0.0, 0.0
        for exponent in np.flatnonzero(np.bincount(exponents) >= costs.SMALLEST_OCTAVE).tolist():
            rows = np.flatnonzero(exponents == exponent)
            octave = BandwidthOctave(
                mixture, rows, least * 2.0**exponent, self._reach, self.tolerance
            )
            nodes, nodes_ns, tree_ns = octave.run_costs(probes)
            gains_ns = m * tree_ns - nodes_ns
            runs = np.argsort(-gains_ns / nodes, kind="stable")
            runs = runs[(gains_ns[runs] > 0) & (np.cumsum(nodes[runs]) <= nodes_left)]
            if gains_ns[runs].sum() > m * costs.octave_query_ns(d) + costs.PLANNING_NS:
                octave.keep_runs(runs)
                octaves.append(octave)
                nodes_left -= nodes[runs].sum()
                build_ns += nodes_ns[runs].sum() + costs.PLANNING_NS
                saved_ns += tree_ns[runs].sum() - costs.octave_query_ns(d)
        return _Selection(octaves, build_ns, saved_ns)

    @cached
    def _components(self) -> list[_Component]:
        """The widest come first: in the tails they dominate, and give the others a floor."""
        components, rtol = [], self.tolerance / 5
        is_left = np.ones(self.n, bool)
        for octave in reversed(self._selection.octaves):
            nodes, log_scale, log_cdf_scale = octave.quadrature()
            total = KernelSum([GradientGridRoute(nodes, rtol), *grid_routes(nodes, rtol)])
            components.append(_Component(total, octave.origin, log_scale, log_cdf_scale))
            is_left[octave.rows] = False
        if is_left.any():
            rest = self.mixture.of_rows(np.flatnonzero(is_left))
            total = KernelSum([DirectRoute(rest, rtol), TreeRoute(rest, rtol)])
            components.insert(0, _Component(total, None, 0.0, 0.0))
        return components


def _relative(queries: Floats, origin: Floats | None) -> Floats:
    if origin is None:
        return queries
    moved = np.empty_like(queries)
    with np.errstate(over="ignore"):
        for column, value in enumerate(origin):
            np.subtract(queries[:, column], value, out=moved[:, column])
    return moved if np.abs(origin).max() < 1e290 else moved.clip(-1e308, 1e308)
