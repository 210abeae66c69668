"""A mixture in which few kernels are widened, as one sum of a single bandwidth and a small rest."""

from dataclasses import replace

import numpy as np

from densest._engine import costs
from densest._engine.caching import cached
from densest._engine.sums.adaptive import AdaptiveGridRoute
from densest._engine.sums.gradient import gradient_routes
from densest._engine.sums.grid.routes import grid_routes
from densest._engine.sums.planner import KernelSum, PartOfSum
from densest._engine.sums.route import (
    ROUNDING_ONLY,
    Answer,
    Quantity,
    Request,
    Route,
    combined_gradient,
)
from densest._types import Floats


class SplitRoute(Route):
    """The kernels of factor 1 need only be accurate beside the rest, which dominates the tails.

    Each part is within a third of the tolerance of the whole, so every query is resolved.
    """

    name = "split"

    def supports(self, quantity: Quantity) -> bool:
        factors = self.mixture.factors
        if factors is None or self.tolerance < 3 * ROUNDING_ONLY:
            return False
        return bool(self.n / 2 < np.count_nonzero(factors == 1) < self.n)

    def pays(self, request: Request) -> bool:
        return costs.grid_is_worth_planning(len(request.queries), self.n, self.d)

    def answer(self, request: Request) -> Answer:
        plain, widened = self._parts
        if request.quantity == Quantity.CDF:
            return Answer(plain.answer(request, None).values + widened.answer(request, None).values)
        if request.quantity == Quantity.GRADIENT:
            return combined_gradient(plain.answer(request, None), widened.answer(request, None))
        in_logs = request._replace(log=True, log_scale=0.0)
        # Where a grid gives the plain part, that is the other's floor, and elsewhere the reverse.
        logs, rest, _ = plain.quick_answer(in_logs)
        logs[rest] = -np.inf
        widened_logs = widened.answer(in_logs, _higher(logs, request.log_floor)).values
        if len(rest):
            remainder = in_logs if len(rest) == len(logs) else in_logs.remainder(rest)
            logs[rest] = plain.answer(
                remainder, _higher(widened_logs[rest], remainder.log_floor)
            ).values
        return Answer(request.values_from(np.logaddexp(logs, widened_logs)))

    @cached
    def _parts(self) -> tuple[PartOfSum, PartOfSum]:
        assert self.mixture.factors is not None
        is_plain, rtol = self.mixture.factors == 1, self.tolerance / 3
        plain_rows, widened_rows = np.flatnonzero(is_plain), np.flatnonzero(~is_plain)
        plain = replace(self.mixture.of_rows(plain_rows), factors=None)
        widened = self.mixture.of_rows(widened_rows)
        plain_sum = KernelSum([*gradient_routes(plain, rtol), *grid_routes(plain, rtol)])
        widened_sum = KernelSum([AdaptiveGridRoute(widened, rtol), *grid_routes(widened, rtol)])
        return PartOfSum(plain_sum, plain_rows), PartOfSum(widened_sum, widened_rows)


def _higher(logs: Floats, log_floor: Floats | None) -> Floats:
    return logs if log_floor is None else np.maximum(logs, log_floor)
