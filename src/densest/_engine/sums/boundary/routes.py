"""The routes of a kernel sum with bounds or periods."""

import math

import numpy as np

from densest._engine.sums.boundary.boundary import Boundary
from densest._engine.sums.boundary.conditional import ConditionalMixture
from densest._engine.sums.boundary.image_sum import ImageRoute
from densest._engine.sums.boundary.images import too_many_images_error
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.planner import KernelSum
from densest._engine.sums.route import Answer, Quantity, Request, Route
from densest._engine.sums.unbounded import unbounded_sum
from densest._types import Floats


def bounded_sum(mixture: KernelMixture, boundary: Boundary, rtol: float) -> KernelSum:
    """The sum over all images of queries that lie inside the boundary, which may be wholly open."""
    if not len(boundary.columns):
        return unbounded_sum(mixture, rtol)
    images = ImageRoute(mixture, boundary, rtol)
    return KernelSum([images, images.product, ConditionedRoute(mixture, boundary, rtol)])


class ConditionedRoute(Route):
    """For a query far out in an open column. The bound on omitted images does not see that
    distance, and so asks for too many; conditioning the kernels on those columns removes it.

    This is the last route, so it raises the error for any other query with too many images.
    """

    name = "conditioned"

    def __init__(self, mixture: KernelMixture, boundary: Boundary, rtol: float) -> None:
        super().__init__(mixture, rtol)
        self._boundary, self._rtol = boundary, rtol

    def supports(self, quantity: Quantity) -> bool:
        return quantity != Quantity.CDF

    def pays(self, request: Request) -> bool:
        return True

    def answer(self, request: Request) -> Answer:
        n_closed = np.count_nonzero(self._boundary.widths < np.inf)
        is_gaussian_sum = self.mixture.is_gaussian and request.quantity == Quantity.SUM
        if not is_gaussian_sum or n_closed in (0, self.d):
            raise too_many_images_error()
        queries = request.queries
        leave_out = np.full(len(queries), -1) if request.leave_out is None else request.leave_out
        logs = [self._log_sum(*each) for each in zip(queries, leave_out.tolist(), strict=True)]
        return Answer(request.values_from(np.array(logs)))

    def _log_sum(self, query: Floats, left_out: int) -> float:
        is_closed = self._boundary.widths < np.inf
        kept, given = np.flatnonzero(is_closed), np.flatnonzero(~is_closed)
        conditional = ConditionalMixture(self.mixture, self._boundary, kept, given, query[given])
        total, remaining = -math.inf, np.flatnonzero(conditional.rows != left_out)
        # Kernels of weight 1 add at most this: e^40 covers the images and factors of one column.
        log_most = math.log(len(remaining) + 1) + 40 * len(kept)
        log_negligible = math.log(1e-15) - log_most
        while len(remaining) and conditional.log_weights[remaining].max() - total > log_negligible:
            mixture, log_unit, remaining = conditional.heaviest(remaining)
            part = bounded_sum(mixture, conditional.boundary, self._rtol)
            total = np.logaddexp(total, log_unit + part.evaluate(query[None, kept].copy())[0])
        return total
