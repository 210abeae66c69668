"""The grid route: local grids over the regions where a model's centres are dense."""

import math

import numpy as np

from densest._compiled.constants import MAX_AXES
from densest._engine import costs
from densest._engine.caching import cached
from densest._engine.sums.grid.layout import Layout
from densest._engine.sums.grid.local_grid import Core, GridRegion, LocalGrid
from densest._engine.sums.grid.stencil import design_stencil
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.route import Answer, Quantity, Request, Route
from densest._types import Floats, Ints

MOST_COLUMNS = MAX_AXES
LEAST_TOLERANCE = 3e-11  # below this, rounding would use up the error bound
_LARGEST_LOG_SCALE = 500  # a larger scale is applied in logarithms


def grid_is_valid(mixture: KernelMixture, tolerance: float) -> bool:
    return (
        mixture.is_gaussian
        and mixture.factors is None
        and mixture.centres.shape[1] <= MOST_COLUMNS
        and tolerance >= LEAST_TOLERANCE
    )


class GridRoute(Route):
    """Resolves the queries at which the error bound of one of its local grids is small enough."""

    name = "grid"
    is_grid = True

    def supports(self, quantity: Quantity) -> bool:
        return quantity != Quantity.GRADIENT and grid_is_valid(self.mixture, self.tolerance)

    def pays(self, request: Request) -> bool:
        return not request.is_remainder and self.pays_for(len(request.queries))

    def pays_for(self, m: int) -> bool:
        return costs.grid_is_worth_planning(m, self.n, self.d) and self._layout.pays_for(m)

    def answer(self, request: Request) -> Answer:
        if not request.log and abs(request.log_scale) >= _LARGEST_LOG_SCALE:
            logs, unresolved, _ = self.answer(request._replace(log=True, log_scale=0.0))
            return Answer(request.values_from(logs), unresolved)
        grids = self._cdf_grids if request.quantity == Quantity.CDF else self._grids
        if not grids:
            return Answer.none_resolved(request)
        left_out = None
        if request.leave_out is not None:
            left_out = self.mixture.single_terms(request.queries, request.leave_out)
        values, n_unresolved = grids[0].evaluate(request, self._log_peak, left_out)
        for grid in grids[1:]:
            if n_unresolved:
                more, _ = grid.evaluate(request, self._log_peak, left_out)
                n_unresolved = int(np.isnan(np.fmin(values, more, out=values)).sum())
        return Answer.except_at_nan(values) if n_unresolved else Answer(values)

    def total_ns(self, m: int) -> float:
        """About the time of the grids, and of the tree at those of m queries that they leave."""
        return self._layout.total_ns(m)

    def core(self) -> Core | None:
        """The core of the largest local grid."""
        return self._grids[0].core(self.mixture.centres) if self._grids else None

    def values_and_errors(self, queries: Floats) -> tuple[Floats, Floats]:
        """S / K(0), and what its error may be beyond the tolerance; NaN outside the grids."""
        values, errors = np.full(len(queries), np.nan), np.zeros(len(queries))
        rows: Ints | slice = slice(None)
        for grid in self._grids:
            values[rows], errors[rows] = grid.values_and_errors(queries[rows])
            rows = np.flatnonzero(np.isnan(values))
        return values, errors

    @cached
    def _log_peak(self) -> float:
        return self.mixture.log_peak

    @cached
    def _layout(self) -> Layout:
        return Layout(self.mixture, self.tolerance)

    @cached
    def _grids(self) -> list[LocalGrid]:
        return [LocalGrid(self.mixture, region, self.tolerance) for region in self._layout.regions]

    @cached
    def _cdf_grids(self) -> list[LocalGrid]:
        return [self._cdf_grid(region) for region in self._layout.regions]

    def _cdf_grid(self, region: GridRegion) -> LocalGrid:
        mixture, spacing = self.mixture, region.stencil.spacing
        scale = mixture.bandwidth.whitening[0, 0]
        reach = math.floor(region.stencil.reach * spacing + 1e-9)
        # A centre beyond an end adds all its weight or none, and does so too if moved to that end.
        ends = region.origin + region.box / scale
        clipped = mixture.with_centres(np.clip(mixture.centres, *ends))
        box, outwards = (ends - region.origin) * scale, np.array([[-1.0], [1.0]]) * (reach + 1)
        # That holds only for queries out of the reach of such an end.
        query_range = box + np.where(clipped.box != mixture.box, -outwards, outwards)
        stencil = design_stencil(spacing, reach, cell_mean=True)
        wider = GridRegion(region.origin, box + 2 * outwards, stencil)
        return LocalGrid(clipped, wider, self.tolerance, cdf_range=query_range)
