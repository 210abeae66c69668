"""The routes for a sum of one bandwidth: the grid, and those that take what it leaves."""

from densest._engine.sums.grid.main_grid import GridRoute
from densest._engine.sums.grid.tilted import TiltedGridRoute
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.route import Route
from densest._engine.sums.tree_routes import DirectRoute, TreeRoute
from densest._engine.sums.underflow import UnderflowRoute


def grid_routes(mixture: KernelMixture, rtol: float) -> list[Route]:
    tree = TreeRoute(mixture, rtol)
    return [
        GridRoute(mixture, rtol),
        UnderflowRoute(mixture, rtol),
        DirectRoute(mixture, rtol),
        TiltedGridRoute(tree),
        tree,
    ]
