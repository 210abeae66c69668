import numpy as np
from numpy.typing import NDArray

from densest._types import Floats, Ints

def row_hashes(
    table: Floats,
    origins: Floats,
    cells: Floats,
    salts: Ints,
    is_signed: bool = True,
    n_threads: int = 1,
) -> NDArray[np.uint64]: ...
def clipped_means(table: Floats, origins: Floats, units: Floats) -> Floats: ...
