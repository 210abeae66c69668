"""The routes for a sum of one bandwidth: the grid, and those that take what it leaves."""

from densest._engine.sums.grid.main_grid import GridRoute
from densest._engine.sums.grid.outer import OuterRoute
from densest._engine.sums.grid.slices import SlicesRoute
from densest._engine.sums.grid.tilted import TiltedGridRoute
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.route import Route
from densest._engine.sums.tree_routes import DirectRoute, TreeRoute
from densest._engine.sums.underflow import UnderflowRoute


def grid_routes(mixture: KernelMixture, rtol: float) -> list[Route]:
    return around_tree(DirectRoute(mixture, rtol), TreeRoute(mixture, rtol))


def around_tree(direct: DirectRoute, tree: TreeRoute) -> list[Route]:
    grid = GridRoute(tree.mixture, tree.tolerance)
    slices, underflow = SlicesRoute(grid), UnderflowRoute(tree.mixture, tree.tolerance)
    return [slices, grid, underflow, OuterRoute(grid, slices), direct, TiltedGridRoute(tree), tree]
