import numpy as np
from numpy.typing import NDArray

from densest._types import Floats

def row_hashes(table: Floats, resolution: float) -> NDArray[np.uint64]: ...
