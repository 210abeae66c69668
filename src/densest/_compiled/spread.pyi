import numpy as np
from numpy.typing import NDArray

from densest._compiled.records import GridGeometry
from densest._types import Flags, Floats

def is_in_cells(
    geometry: GridGeometry, samples: Floats, is_chosen: NDArray[np.uint8], n_threads: int
) -> Flags: ...
def spread(
    geometry: GridGeometry, samples: Floats, weights: Floats | None, grids: Floats, n_threads: int
) -> Floats: ...
