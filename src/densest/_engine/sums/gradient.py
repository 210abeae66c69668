"""The gradient of a Gaussian sum at many queries, as ratios of sums that grids can compute."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from densest._engine import costs
from densest._engine.caching import cached
from densest._engine.numbers import rough_median
from densest._engine.sums.grid.main_grid import grid_is_valid
from densest._engine.sums.grid.routes import grid_routes
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.planner import KernelSum
from densest._engine.sums.route import Answer, Quantity, Request, Route, combined_gradient
from densest._types import Flags, Floats

# Below this, the difference of two logarithms has lost the digits that the ratio needs.
_LEAST_LOG_SUM = -1e4
# A part this far below the other moves the gradient by under 1e-40 of their distance.
_NEGLIGIBLE_NATS = 100.0


def gradient_routes(mixture: KernelMixture, rtol: float) -> list[Route]:
    return [GradientSplitRoute(mixture, rtol), GradientGridRoute(mixture, rtol)]


class GradientSplitRoute(Route):
    """Distant centres would leave `GradientGridRoute` no tolerance, so they are summed apart."""

    name = "gradient_split"

    def supports(self, quantity: Quantity) -> bool:
        return quantity == Quantity.GRADIENT and grid_is_valid(self.mixture, self.tolerance)

    def pays(self, request: Request) -> bool:
        m = len(request.queries)
        return costs.gradient_pays_on_grids(m, self.n, self.d) and self._parts is not None

    def answer(self, request: Request) -> Answer:
        if self._parts is None:
            return Answer.none_resolved(request)
        queries = request.queries
        ceilings = np.array([part.log_ceilings(queries) for part in self._parts])
        likeliest = ceilings.argmax(axis=0)
        first, second = (
            Answer(np.full(len(queries), -np.inf), gradients=np.zeros(queries.shape))
            for _ in range(2)
        )
        for index, part in enumerate(self._parts):
            part.fill(first, request, likeliest == index)
        for index, part in enumerate(self._parts):
            matters = ceilings[index] >= first.values - _NEGLIGIBLE_NATS
            part.fill(second, request, matters & (likeliest != index))
        return combined_gradient(first, second)

    @cached
    def _parts(self) -> list["_Part"] | None:
        is_bulk = self._bulk()
        if not self.n / 2 < np.count_nonzero(is_bulk) < self.n:
            return None
        parts = (self.mixture.of_rows(np.flatnonzero(each)) for each in (is_bulk, ~is_bulk))
        rtol = self.tolerance / 2
        return [
            _Part(part, KernelSum([GradientGridRoute(part, rtol), *grid_routes(part, rtol)]))
            for part in parts
        ]

    def _bulk(self) -> Flags:
        """The centres in the widest box that one grid covers, at the tolerance that it leaves."""
        mixture = self.mixture
        width = math.sqrt(mixture.bandwidth.widest_grid(self.tolerance / (4 * self.d)))
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = np.abs(mixture.centres - rough_median(mixture.centres))
            return (offsets * mixture.bandwidth.diagonal).max(axis=1) <= width / 2


class _Part(NamedTuple):
    mixture: KernelMixture
    sum: KernelSum

    def log_ceilings(self, queries: Floats) -> Floats:
        """At least log S: no centre is nearer than the centres' box is in any one column."""
        mixture, gaps = self.mixture, np.zeros(len(queries))
        with np.errstate(over="ignore"):
            for x, low, high, std in zip(
                queries.T, *mixture.box, mixture.bandwidth.stds, strict=True
            ):
                np.maximum(gaps, np.maximum(low - x, x - high) / std, out=gaps)
            return math.log(mixture.total_weight) + mixture.log_peak - gaps**2 / 2

    def fill(self, answer: Answer, request: Request, is_asked: Flags) -> None:
        assert answer.gradients is not None
        rows = np.flatnonzero(is_asked)
        answer.values[rows], answer.gradients[rows] = self.sum.gradient(request.queries[rows])


class GradientGridRoute(Route):
    """The gradient of log S is AᵀA (μ - q), where μ is the centres' mean weighted by their terms.

    Measured from an origin below all centres, each column of μ is a ratio of two sums with positive
    weights. Their tolerance is divided by the centres' extent, so μ is within `rtol` bandwidths.
    """

    name = "gradient_grid"

    def supports(self, quantity: Quantity) -> bool:
        return (
            quantity == Quantity.GRADIENT
            and grid_is_valid(self.mixture, self.tolerance)
            and grid_is_valid(self.mixture, self._moment_tolerance)
            and bool((self._origin < self.mixture.box[0]).all())
        )

    def pays(self, request: Request) -> bool:
        return costs.gradient_pays_on_grids(len(request.queries), self.n, self.d)

    def answer(self, request: Request) -> Answer:
        queries, bandwidth = request.queries, self.mixture.bandwidth
        logs, *log_moments = (each.evaluate(queries) for each in self._sums)
        with np.errstate(all="ignore"):
            means = np.exp(np.array(log_moments) - logs).T / bandwidth.diagonal
            whitened = bandwidth.whiten(means - (queries - self._origin))
        gradients = bandwidth.unwhiten_gradients(whitened)
        return Answer(logs, np.flatnonzero(~(logs > _LEAST_LOG_SUM)), gradients)

    @cached
    def _origin(self) -> Floats:
        with np.errstate(over="ignore"):
            return self.mixture.box[0] - 1 / self.mixture.bandwidth.diagonal

    @cached
    def _moment_tolerance(self) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            extent = self.mixture.bandwidth.whitened_extent(
                self.mixture.box[1] - self._origin
            ).sum()
            return self.tolerance / (2 * extent)

    @cached
    def _sums(self) -> list[KernelSum]:
        """S, and its first moment in each column, in bandwidths so that no weight underflows."""
        mixture = self.mixture
        offsets = (mixture.centres - self._origin) * mixture.bandwidth.diagonal
        weights = np.ones(self.n) if mixture.weights is None else mixture.weights
        moments = [replace(mixture, weights=weights * column) for column in offsets.T]
        return [
            KernelSum(grid_routes(each, self._moment_tolerance)) for each in (mixture, *moments)
        ]
