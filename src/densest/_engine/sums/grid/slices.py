"""A Gaussian sum in three or four columns, as a quadrature over grids in one column fewer.

On one whitened axis, exp(-(q - x)² / 2) is √(2/π) times the integral over z of
exp(-(q - z)²) exp(-(x - z)²), and the trapezoid rule keeps its relative accuracy. Each node z is
a *slice*: a sum in the other columns over the centres near z, weighted by the second factor.
"""

import math

import numpy as np

from densest._engine import costs
from densest._engine.caching import cached
from densest._engine.numbers import box_of, rough_median
from densest._engine.sums.bandwidth import Bandwidth
from densest._engine.sums.grid.layout import Probes, probe
from densest._engine.sums.grid.main_grid import GridRoute
from densest._engine.sums.grid.resolution import choose_resolution
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.route import Answer, Quantity, Request, Route
from densest._types import Floats, Ints

_LEAST_TOLERANCE = 1e-9
_TRUNCATION_FACTOR = 5  # truncation loses at most this times exp(-reach²) of each kernel's peak
_NEGLIGIBLE_DISTANCE = 40  # in bandwidths; a kernel underflows there


class SlicesRoute(Route):
    """A slice's grid is dropped once it is used, so slices cover what one grid cannot hold."""

    name = "slices"
    is_grid = True

    def __init__(self, grid: GridRoute) -> None:
        super().__init__(grid.mixture, grid.tolerance)
        self._grid = grid

    def supports(self, quantity: Quantity) -> bool:
        is_plain = self.mixture.is_gaussian and self.mixture.factors is None
        is_sum = quantity == Quantity.SUM
        return is_sum and is_plain and self.d in (3, 4) and self.tolerance >= _LEAST_TOLERANCE

    def pays(self, request: Request) -> bool:
        return self.pays_for(len(request.queries))

    def pays_for(self, m: int) -> bool:
        d = self.d
        points_ns = costs.slice_point_ns(d, 2 * self._reach / self._spacing) * (self.n + m)
        if m * self.n * costs.pair_ns(d) < 2 * points_ns:
            return False
        others_ns = self._grid.total_ns(m) if d == 3 else m * self._probes.saved_ns.sum()
        if others_ns * costs.SLICES_MARGIN[d] < points_ns:
            return False
        box = np.quantile(self._probes.whitened, [0.002, 0.998], axis=0) + np.array([[-5], [5]])
        resolution = choose_resolution(self.tolerance / 2, d - 1, self.n)
        slice_ns = resolution.cost_ns(np.delete(box, self._axis, axis=1)) + costs.PLANNING_NS
        slices_ns = slice_ns * np.ptp(box[:, self._axis]) / self._spacing
        return bool(others_ns * costs.SLICES_MARGIN[d] > points_ns + slices_ns)

    def answer(self, request: Request) -> Answer:
        rows, places, queries = self._sorted(request.queries, self._farthest)
        sums, errors = np.zeros(len(request.queries)), np.full(len(request.queries), np.inf)
        sums[rows], errors[rows] = self._sum_slices(places, queries)
        # These shares of the tolerance are for the grids, the quadrature and rounding.
        errors += (1 / 2 + 1 / 8 + 1 / 16) * self.tolerance * sums
        errors += _TRUNCATION_FACTOR * math.exp(-(self._reach**2)) * self.mixture.total_weight
        if request.leave_out is not None:
            sums -= self.mixture.single_terms(request.queries, request.leave_out)
        least = sums - errors
        if request.log_floor is not None:
            least = np.fmax(
                least, np.exp(np.minimum(request.log_floor - self.mixture.log_peak, 700))
            )
        with np.errstate(divide="ignore"):
            logs = np.log(np.fmax(sums, 0)) + self.mixture.log_peak
        return Answer(
            request.values_from(logs), np.flatnonzero(~(errors <= self.tolerance * least))
        )

    def _sum_slices(self, places: Floats, queries: Floats) -> tuple[Floats, Floats]:
        """Sums in units of K(0), and their errors beyond the grids' tolerance; NaN if unknown."""
        sums, errors = np.zeros(len(places)), np.zeros(len(places))
        steps = math.ceil(self._reach / self._spacing) + 1
        nearest = np.unique(np.rint(places / self._spacing))
        for node in np.unique(nearest[:, None] + np.arange(-steps, steps + 1)) * self._spacing:
            near, factors = self._near(places, node)
            if len(factors) and (mixture := self._slice(node)):
                values, extra = self._sum_slice(mixture, queries[near])
                sums[near] += np.multiply(values, factors, out=values)
                errors[near] += np.multiply(extra, factors, out=extra)
        weight = math.sqrt(2 / math.pi) * self._spacing
        return weight * sums, weight * errors

    def _sum_slice(self, mixture: KernelMixture, queries: Floats) -> tuple[Floats, Floats]:
        grid = GridRoute(mixture, self.tolerance / 2)
        if costs.slice_is_dense(len(queries), grid.n):
            return grid.values_and_errors(queries)
        # No term exceeds its weight. That is close enough for queries that are far from the slice.
        return np.zeros(len(queries)), np.full(len(queries), mixture.total_weight)

    def _slice(self, node: float) -> KernelMixture | None:
        rows, places, centres = self._centres
        near, weights = self._near(places, node)
        if not len(weights):
            return None
        if self.mixture.weights is not None:
            weights *= self.mixture.weights.take(rows[near])
        return KernelMixture(
            centres[near], box_of(centres[near]), Bandwidth(np.ones(self.d - 1)), weights=weights
        )

    def _near(self, places: Floats, node: float) -> tuple[slice, Floats]:
        """The sorted places within reach of a node, and their factors there."""
        near = slice(*places.searchsorted([node - self._reach, node + self._reach]))
        factors = places[near] - node
        factors *= -factors
        return near, np.exp(factors, out=factors)

    def _sorted(self, points: Floats, farthest: float) -> tuple[Ints, Floats, Floats]:
        """Sort the points within `farthest` bandwidths of the origin along the slicing axis.

        Return their rows, their coordinates on that axis, and their other coordinates.
        """
        with np.errstate(all="ignore"):
            whitened = self.mixture.bandwidth.whiten(points - self._origin)
        rows = np.flatnonzero(np.logical_and.reduce([abs(each) <= farthest for each in whitened.T]))
        rows = rows[whitened[rows, self._axis].argsort()]
        whitened = whitened.take(rows, axis=0)
        return rows, whitened[:, self._axis].copy(), np.delete(whitened, self._axis, axis=1)

    @cached
    def _centres(self) -> tuple[Ints, Floats, Floats]:
        return self._sorted(self.mixture.centres, self._farthest + _NEGLIGIBLE_DISTANCE)

    @cached
    def _origin(self) -> Floats:
        return rough_median(self.mixture.centres)

    @cached
    def _probes(self) -> Probes:
        return probe(self.mixture, self._origin, self.tolerance)

    @cached
    def _axis(self) -> int:
        """The longest, which leaves the smallest grids."""
        return int(abs(self._probes.whitened).sum(axis=0).argmax())

    @cached
    def _farthest(self) -> float:
        """Up to this, the rounding of whitened coordinates fits in its share of the tolerance."""
        return self.mixture.bandwidth.widest_grid(self.tolerance / 8) - _NEGLIGIBLE_DISTANCE

    @cached
    def _spacing(self) -> float:
        """The trapezoid rule's relative error is then an eighth of the tolerance."""
        return math.pi / math.sqrt(2 * math.log(17 / self.tolerance))

    @cached
    def _reach(self) -> float:
        """Truncation then takes an eighth of the tolerance of a sum of one typical peak."""
        return math.sqrt(math.log(8 * _TRUNCATION_FACTOR * self.n / self.tolerance))
