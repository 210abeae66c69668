"""The route for the few queries that a grid leaves, which lie where the centres thin out."""

import math
from typing import NamedTuple

import numpy as np

from densest._engine import costs
from densest._engine.caching import cached
from densest._engine.neighbours.search import NeighbourSearch
from densest._engine.sums.grid.local_grid import Core
from densest._engine.sums.grid.main_grid import GridRoute
from densest._engine.sums.grid.slices import SlicesRoute
from densest._engine.sums.planner import KernelSum, PartOfSum
from densest._engine.sums.route import Answer, Quantity, Request, Route
from densest._engine.sums.tree_routes import DirectRoute, TreeRoute

_CORE_SHARE = 0.1  # of the tolerance


class _Parts(NamedTuple):
    core: Core
    blocks: NeighbourSearch  # of the middles of the core's blocks
    outer: PartOfSum


class OuterRoute(Route):
    """Sums only the centres outside the grid's core, and so spares the tree of all centres.

    A query is resolved if the core is so far from it that even its whole weight would not matter.
    """

    name = "outer"

    def __init__(self, grid: GridRoute, slices: SlicesRoute) -> None:
        super().__init__(grid.mixture, grid.tolerance)
        self._grid, self._slices = grid, slices

    def supports(self, quantity: Quantity) -> bool:
        return quantity == Quantity.SUM and self._grid.supports(quantity)

    def pays(self, request: Request) -> bool:
        is_few = request.is_remainder and costs.outer_tree_pays(len(request.queries), self.n)
        if not (is_few and self._grid.pays_for(self.n)):
            return False
        return not (self._slices.supports(request.quantity) and self._slices.pays_for(self.n))

    def answer(self, request: Request) -> Answer:
        if self._parts is None:
            return Answer.none_resolved(request)
        core, blocks, outer = self._parts
        logs = outer.answer(request._replace(log=True, log_scale=0.0), request.log_floor).values
        with np.errstate(all="ignore"):
            differences = request.queries - core.origin
            whitened = self.mixture.bandwidth.whiten(differences)
        is_known = (np.isfinite(differences) & ~np.isnan(whitened)).all(axis=1)
        distances = blocks.nearest(np.nan_to_num(whitened).clip(-1e12, 1e12), 1)[0][:, 0]
        gaps = np.maximum(distances * (1 - 1e-6) - core.block_radius, 0) * is_known
        log_core = math.log(self.mixture.total_weight) + self.mixture.log_peak - gaps**2 / 2
        least = logs if request.log_floor is None else np.maximum(logs, request.log_floor)
        is_resolved = log_core <= least + math.log(_CORE_SHARE * self.tolerance / 2)
        return Answer(request.values_from(logs), np.flatnonzero(~is_resolved))

    @cached
    def _parts(self) -> _Parts | None:
        core = self._grid.core()
        if core is None or not len(core.blocks):
            return None
        rows = np.flatnonzero(~core.holds)
        if not 0 < len(rows) <= costs.most_outer_centres(self.n):
            return None
        outer, rtol = self.mixture.of_rows(rows), (1 - _CORE_SHARE) * self.tolerance
        total = KernelSum([DirectRoute(outer, rtol), TreeRoute(outer, rtol)])
        return _Parts(core, NeighbourSearch(core.blocks, "euclidean"), PartOfSum(total, rows))
