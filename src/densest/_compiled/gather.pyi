import numpy as np
from numpy.typing import NDArray

from densest._engine.sums.grid.local_grid import GridGeometry
from densest._types import Floats

class Gatherer:
    def __init__(
        self, frame: GridGeometry, grids: Floats, safe: NDArray[np.uint8], bounds: tuple[float, ...]
    ) -> None: ...
    def evaluate(
        self,
        queries: Floats,
        out: Floats,
        log: bool,
        log_unit: float,
        log_scale: float,
        own: Floats | None,
        log_floors: Floats | None,
        n_threads: int,
    ) -> int: ...
