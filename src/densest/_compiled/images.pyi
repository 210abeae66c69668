import numpy as np
from numpy.typing import NDArray

from densest._types import Floats, Ints

def find(
    queries: Floats,
    values: Floats,
    is_log: bool,
    log_scale: float,
    start: int,
    table: Floats,
    columns: Ints,
    reach: tuple[float, float, float, float, float],
    capacity: int,
    limit: int,
) -> tuple[Floats, NDArray[np.int8], Ints, Floats, int, bool]: ...
def add(totals: Floats, owners: Ints, terms: Floats, is_log: bool) -> None: ...
def fold(points: Floats, table: Floats, signs: NDArray[np.int8] | None) -> None: ...
