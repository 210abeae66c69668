from typing import Any

import numpy as np
from numpy.typing import NDArray

from densest._types import Floats, Ints

class Layout:
    dense: bool
    def __init__(self, edges: list[Floats], dense: bool) -> None: ...

def count_dense(
    layout: Layout, points: Floats, weights: Floats | None, n_threads: int
) -> NDArray[Any] | None: ...
def look_up(
    layout: Layout,
    points: Floats,
    values: Floats,
    n_threads: int,
    cells: NDArray[np.int32] | None = None,
    slots: Ints | None = None,
) -> Floats: ...
def list_cells(layout: Layout, points: Floats) -> tuple[NDArray[np.int32], Ints, Ints] | None: ...
