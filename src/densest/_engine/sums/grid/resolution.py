"""How fine a grid must be for a tolerance. Lengths are in bandwidths."""

import math
from typing import NamedTuple

from densest._engine import costs
from densest._engine.sums.grid.stencil import Stencil, design_stencil
from densest._types import Floats


class GridResolution(NamedTuple):
    spacing: float
    resolved_distance: float  # how far from the nearest centres a query is likely to be resolved
    reach: int  # where the stencil is truncated

    def cells(self, box: Floats) -> float:
        ends = zip(*box.tolist(), strict=True)
        return math.prod(min(high - low, 1e30) / self.spacing + 12 for low, high in ends)

    def cost_ns(self, box: Floats) -> float:
        return self.cells(box) * costs.grid_cell_ns(box.shape[1], self.reach / self.spacing)

    def stencil(self) -> Stencil:
        return design_stencil(self.spacing, self.reach)


def choose_resolution(tolerance: float, d: int, n: int, refinement: int = 0) -> GridResolution:
    """The coarsest spacing that resolves the bulk of the data, halved every four refinements.

    A stencil's error at distance D is about (spacing / 2π)⁸ (2000 + 4 D⁸) on each axis. That is
    only an estimate: the proved bound decides which queries are resolved.
    """
    coarsest = 2 * math.pi * (tolerance / (d * 1e4)) ** (1 / 8)
    # Spacings are rounded to eighths of an octave, and sizes up to powers of 1000, so that few
    # stencils are ever designed.
    eighths = max(0, math.ceil(8 * math.log2(0.6 / coarsest))) + 2 * refinement
    spacing = 0.6 * 2 ** (-eighths / 8)
    log_size = math.ceil(math.log(n + 1, 1000) - 0.1) * math.log(1000)
    distance = min(2 * math.pi / spacing * (tolerance / 4) ** (1 / 8), 20.0)
    reach = math.ceil(math.sqrt(distance**2 + 2 * (log_size - math.log(tolerance))))
    return GridResolution(spacing, distance, reach)
