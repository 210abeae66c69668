"""A mixture in which few kernels are widened, as one sum of a single bandwidth and a small rest."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from densest._engine import costs
from densest._engine.caching import cached
from densest._engine.sums.adaptive import AdaptiveGridRoute
from densest._engine.sums.gradient import gradient_routes
from densest._engine.sums.grid.routes import grid_routes
from densest._engine.sums.planner import KernelSum
from densest._engine.sums.route import (
    ROUNDING_ONLY,
    Answer,
    Quantity,
    Request,
    Route,
    combined_gradient,
)
from densest._types import Flags, Floats, Ints


class _Part(NamedTuple):
    sum: KernelSum
    rows: Ints  # for each row of the whole, and last for -1: its row in this part, or -1

    def answer(self, request: Request, log_floor: Floats | None) -> Answer:
        leave_out = None if request.leave_out is None else self.rows[request.leave_out]
        return self.sum.answer(request._replace(leave_out=leave_out, log_floor=log_floor))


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
        logs = widened.answer(in_logs, request.log_floor).values
        log_floor = logs if request.log_floor is None else np.maximum(logs, request.log_floor)
        return Answer(
            request.values_from(np.logaddexp(logs, plain.answer(in_logs, log_floor).values))
        )

    @cached
    def _parts(self) -> tuple[_Part, _Part]:
        assert self.mixture.factors is not None
        is_plain, rtol = self.mixture.factors == 1, self.tolerance / 3
        plain = replace(self.mixture.of_rows(np.flatnonzero(is_plain)), factors=None)
        widened = self.mixture.of_rows(np.flatnonzero(~is_plain))
        plain_sum = KernelSum([*gradient_routes(plain, rtol), *grid_routes(plain, rtol)])
        widened_sum = KernelSum([AdaptiveGridRoute(widened, rtol), *grid_routes(widened, rtol)])
        return _Part(plain_sum, _rows_among(is_plain)), _Part(widened_sum, _rows_among(~is_plain))


def _rows_among(is_member: Flags) -> Ints:
    return np.append(np.where(is_member, np.cumsum(is_member) - 1, -1), -1)
