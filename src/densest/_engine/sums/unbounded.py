"""The routes of a kernel sum with no bounds or periods, in the order that they are tried."""

from densest._engine import costs
from densest._engine.caching import cached
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.planner import KernelSum, is_tracing
from densest._engine.sums.route import Answer, Request, Route
from densest._engine.sums.tree_routes import DirectRoute, TreeRoute


def unbounded_sum(mixture: KernelMixture, rtol: float) -> KernelSum:
    return _UnboundedSum(mixture, rtol)


class _UnboundedSum(KernelSum):
    """A request that is too small for any grid goes straight to the last routes.

    So small calls neither make the other routes nor import them.
    """

    def __init__(self, mixture: KernelMixture, rtol: float) -> None:
        super().__init__([])
        self._direct, self._tree = DirectRoute(mixture, rtol), TreeRoute(mixture, rtol)
        self._few_queries = costs.too_few_for_a_grid(self._tree.n, self._tree.d)

    def answer(self, request: Request) -> Answer:
        if not 0 < len(request.queries) <= self._few_queries or is_tracing():
            return super().answer(request)
        return (self._direct if self._direct.pays(request) else self._tree).answer(request)

    def routes(self) -> list[Route]:
        return self._all_routes

    @cached
    def _all_routes(self) -> list[Route]:
        from densest._engine.sums.adaptive import AdaptiveGridRoute
        from densest._engine.sums.gradient import gradient_routes
        from densest._engine.sums.grid.routes import around_tree
        from densest._engine.sums.split import SplitRoute

        mixture, rtol = self._tree.mixture, self._tree.tolerance
        last = around_tree(self._direct, self._tree)
        if mixture.factors is None:
            return [*gradient_routes(mixture, rtol), *last]
        return [SplitRoute(mixture, rtol), AdaptiveGridRoute(mixture, rtol), *last]
