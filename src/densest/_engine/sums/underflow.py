"""The route for queries so far from every centre that no sum is needed."""

import math

import numpy as np

from densest._engine.numbers import LOG_UNDERFLOW
from densest._engine.sums.route import Answer, Quantity, Request, Route
from densest._types import Floats


class UnderflowRoute(Route):
    """Gives 0 where the distance to the centres' box shows that S underflows, or is negligible
    beside its floor.
    """

    name = "underflow"

    def supports(self, quantity: Quantity) -> bool:
        mixture = self.mixture
        return quantity == Quantity.SUM and mixture.is_gaussian and mixture.factors is None

    def pays(self, request: Request) -> bool:
        return request.is_remainder and (not request.log or request.log_floor is not None)

    def answer(self, request: Request) -> Answer:
        log_least: Floats | float = -math.inf if request.log else LOG_UNDERFLOW - request.log_scale
        if request.log_floor is not None:
            log_least = np.maximum(request.log_floor + math.log(self.tolerance / 2), log_least)
        log_most = math.log(self.mixture.total_weight) + self.mixture.log_peak
        reach = np.sqrt(2 * np.maximum(log_most - log_least, 0))  # in bandwidths
        is_near = np.ones(len(request.queries), bool)
        with np.errstate(over="ignore"):
            for column, low, high, std in zip(
                request.queries.T, *self.mixture.box, self.mixture.bandwidth.stds, strict=True
            ):
                margin = reach * (1.001 * std)
                is_near &= (column >= low - margin) & (column <= high + margin)
        values = np.full(len(is_near), -np.inf if request.log else 0.0)
        return Answer(values, np.flatnonzero(is_near))
