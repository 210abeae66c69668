"""The gradient of a Gaussian sum at many queries, as ratios of sums that grids can compute."""

from dataclasses import replace

import numpy as np

from densest._engine import costs
from densest._engine.caching import cached
from densest._engine.sums.grid.main_grid import grid_is_valid
from densest._engine.sums.grid.routes import grid_routes
from densest._engine.sums.planner import KernelSum
from densest._engine.sums.route import Answer, Quantity, Request, Route
from densest._types import Floats

# Below this, the difference of two logarithms has lost the digits that the ratio needs.
_LEAST_LOG_SUM = -1e4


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
        queries, whitening = request.queries, self.mixture.bandwidth.whitening
        logs, *log_moments = (each.evaluate(queries) for each in self._sums)
        with np.errstate(all="ignore"):
            means = np.exp(np.array(log_moments) - logs).T / whitening.diagonal()
            whitened = np.einsum("qk,jk->qj", means - (queries - self._origin), whitening)
            gradients = np.einsum("qj,jk->qk", whitened, whitening, order="C")
        return Answer(logs, np.flatnonzero(~(logs > _LEAST_LOG_SUM)), gradients)

    @cached
    def _origin(self) -> Floats:
        with np.errstate(over="ignore"):
            return self.mixture.box[0] - 1 / self.mixture.bandwidth.whitening.diagonal()

    @cached
    def _moment_tolerance(self) -> float:
        whitening = self.mixture.bandwidth.whitening
        with np.errstate(over="ignore", invalid="ignore"):
            extent = (np.abs(whitening) * (self.mixture.box[1] - self._origin)).sum()
            return self.tolerance / (2 * extent)

    @cached
    def _sums(self) -> list[KernelSum]:
        """S, and its first moment in each column, in bandwidths so that no weight underflows."""
        mixture = self.mixture
        offsets = (mixture.centres - self._origin) * mixture.bandwidth.whitening.diagonal()
        weights = np.ones(self.n) if mixture.weights is None else mixture.weights
        moments = [replace(mixture, weights=weights * column) for column in offsets.T]
        return [
            KernelSum(grid_routes(each, self._moment_tolerance)) for each in (mixture, *moments)
        ]
