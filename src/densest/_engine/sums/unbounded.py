"""The routes of a kernel sum with no bounds or periods, in the order that they are tried."""

from densest._engine.sums.adaptive import AdaptiveGridRoute
from densest._engine.sums.gradient import gradient_routes
from densest._engine.sums.grid.routes import grid_routes
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.planner import KernelSum
from densest._engine.sums.split import SplitRoute


def unbounded_sum(mixture: KernelMixture, rtol: float) -> KernelSum:
    if mixture.factors is None:
        return KernelSum([*gradient_routes(mixture, rtol), *grid_routes(mixture, rtol)])
    first = SplitRoute(mixture, rtol), AdaptiveGridRoute(mixture, rtol)
    return KernelSum([*first, *grid_routes(mixture, rtol)])
