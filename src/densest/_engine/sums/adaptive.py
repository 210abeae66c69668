"""Adaptive Gaussians as a few sums of one bandwidth each, which grids can serve."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from densest._engine import costs
from densest._engine.numbers import exp_in_place
from densest._engine.sums.grid.octave import BandwidthOctave
from densest._engine.sums.mixture import Request, Terms
from densest._engine.tree import Once
from densest._types import Floats

if TYPE_CHECKING:
    from densest._engine.sums.planner import KernelSum

_PROBES = 256
# With the reach's tail, and the nodes left out, a sample's term loses at most this times its peak
# times exp(-reach² / 2).
_LOST = 32


class Part(NamedTuple):
    kernel_sum: "KernelSum"
    centre: Floats | None  # what is taken from the queries
    log_unit: float  # of its sum
    log_weight: float  # of its distribution function


class AdaptiveGridRoute:
    """The samples of each octave of factors go onto lattices, where that pays.

    As with `GridRoute`, the queries that it refuses get NaN.
    """

    def __init__(self, terms: Terms, kernel_sum: "type[KernelSum]", n_threads: int | None) -> None:
        assert terms.factors is not None
        self._terms, self._kernel_sum, (n, d) = terms, kernel_sum, terms.samples.shape
        # This accepts a sum down to a thousandth of one typical peak.
        reach = math.sqrt(2 * math.log(8 * _LOST * 1e3 * n / terms.tolerance))
        self._least = 8 * _LOST * math.exp(-(reach**2) / 2) / terms.tolerance

        least = terms.factors.min()
        octaves = np.frexp(terms.factors / least)[1] - 1
        self._bands = [
            BandwidthOctave(
                terms, np.flatnonzero(octaves == octave), least * 2.0**octave, reach, n_threads
            )
            for octave in np.flatnonzero(np.bincount(octaves) >= costs.SMALLEST_OCTAVE).tolist()
        ]
        self._fixed_ns, self._saved_ns = self._choose_runs()
        self._parts: Once[list[Part]] = Once()
        weights = 1.0 if terms.weights is None else terms.weights
        self._mass = float(np.broadcast_to(weights, n).sum())
        peaks = float((weights * (least / terms.factors) ** d).sum())
        self._log_top = math.log(peaks) - d * math.log(least) + terms.kernel.log_peak(d)

    def pays_for(self, m: int) -> bool:
        return costs.nominal_queries(m, len(self._terms.samples)) * self._saved_ns > self._fixed_ns

    def evaluate(self, request: Request) -> tuple[Floats, int]:
        """Sums are held in units of the peaks' total, which none exceeds."""
        queries, log, log_scale, leave_out, log_floor, n_threads = request
        parts = self._parts.get(self._build, n_threads)
        given = 0.0 if log_floor is None else np.exp(np.minimum(log_floor - self._log_top, 0))
        totals, least = np.zeros(len(queries)), np.maximum(given, self._least)
        for part in parts:
            floors = np.maximum(totals, least)
            np.log(floors, out=floors)
            floors += self._log_top - part.log_unit - math.log(len(parts))
            totals += part.kernel_sum.evaluate(
                _relative(queries, part.centre),
                log=False,
                log_scale=part.log_unit - self._log_top,
                log_floor=floors,
                n_threads=n_threads,
            )
        if leave_out is not None:
            log_own = self._terms.own_terms(queries, leave_out, log=True)
            own = np.exp(log_own + (self._terms.kernel.log_peak(queries.shape[1]) - self._log_top))
            least = np.maximum(3 * own, self._least)
            totals = np.maximum(totals - own, 0)
        else:
            least = self._least
        is_refused = np.maximum(totals, given) < least
        totals[is_refused] = np.nan
        with np.errstate(divide="ignore"):
            np.log(totals, out=totals)
        totals += self._log_top + log_scale
        return totals if log else exp_in_place(totals), int(np.count_nonzero(is_refused))

    def gradient(self, queries: Floats, n_threads: int | None) -> tuple[Floats, Floats]:
        """log S, or NaN where it is refused, and its gradient."""
        totals, pulls = np.zeros(len(queries)), np.zeros_like(queries)
        for part in self._parts.get(self._build, n_threads):
            logs, slopes = part.kernel_sum.gradient(_relative(queries, part.centre), n_threads)
            shares = np.exp(logs + (part.log_unit - self._log_top))
            slopes[shares == 0] = 0
            totals += shares
            pulls += shares[:, None] * slopes
        # What a lattice lacks is far from its samples, where slopes are steep.
        totals[totals < 32 * self._least] = np.nan
        return np.log(totals) + self._log_top, pulls / totals[:, None]

    def below(self, queries: Floats, n_threads: int | None) -> tuple[Floats, int]:
        totals = np.zeros(len(queries))
        for part in self._parts.get(self._build, n_threads):
            below = part.kernel_sum.below(_relative(queries, part.centre), n_threads)
            totals += below * math.exp(part.log_weight)
        is_refused = totals < self._least * self._mass
        totals[is_refused] = np.nan
        return totals, int(np.count_nonzero(is_refused))

    def _choose_runs(self) -> tuple[float, float]:
        """Keep the runs and bands that pay. Gives what they cost, and save at each query."""
        samples = self._terms.samples
        n, d = samples.shape
        probes, m = samples[:: 1 + n // _PROBES], max(n, costs.MANY_QUERIES)
        bands, room, fixed_ns, saved_ns = [], costs.most_nodes(n), 0.0, 0.0
        for band in self._bands:
            nodes, cost_ns, tree_ns = band.forecast(probes)
            gains_ns = m * tree_ns - cost_ns
            runs = np.argsort(-gains_ns / nodes, kind="stable")
            runs = runs[(gains_ns[runs] > 0) & (np.cumsum(nodes[runs]) <= room)]
            if gains_ns[runs].sum() > m * costs.octave_query_ns(d) + costs.PLANNING_NS:
                band.keep(runs)
                bands.append(band)
                room -= nodes[runs].sum()
                fixed_ns += cost_ns[runs].sum() + costs.PLANNING_NS
                saved_ns += tree_ns[runs].sum() - costs.octave_query_ns(d)
        self._bands = bands
        return fixed_ns, saved_ns

    def _build(self, n_threads: int | None) -> list[Part]:
        """The widest come first: in the tails, they give the others a floor."""
        terms, parts, rtol = self._terms, [], self._terms.tolerance / 5
        is_left = np.ones(len(terms.samples), bool)
        for band in reversed(self._bands):
            lattice, log_weight, log_unit = band.as_terms(rtol, n_threads)
            parts.append(Part(self._kernel_sum.of(lattice), band.centre, log_unit, log_weight))
            is_left[band.rows] = False
        if is_left.any():
            left = replace(terms.of_rows(np.flatnonzero(is_left)), rtol=rtol)
            parts.insert(0, Part(self._kernel_sum.of(left, by_terms=True), None, 0.0, 0.0))
        return parts


def _relative(queries: Floats, centre: Floats | None) -> Floats:
    if centre is None:
        return queries
    moved = np.empty_like(queries)
    with np.errstate(over="ignore"):
        for column, origin in enumerate(centre):
            np.subtract(queries[:, column], origin, out=moved[:, column])
    return moved if np.abs(centre).max() < 1e290 else moved.clip(-1e308, 1e308)
