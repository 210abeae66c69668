import numpy as np
from numpy.typing import NDArray

from densest._engine.sums.grid.local_grid import GridGeometry
from densest._types import Floats

def spread(
    frame: GridGeometry, samples: Floats, weights: Floats | None, grids: Floats, n_threads: int
) -> Floats: ...
def convolve(
    grids: Floats, shape: tuple[int, ...], n_copies: int, taps: Floats, n_threads: int
) -> None: ...
def compare(
    grids: Floats, factor: float, margin: float, safe: NDArray[np.uint8], n_threads: int
) -> None: ...
