import numpy as np
from numpy.typing import NDArray

from densest._compiled.records import GridErrorBound, GridGeometry
from densest._types import Floats

class Interpolator:
    def __init__(
        self,
        geometry: GridGeometry,
        values: Floats,
        upper_values: Floats,
        is_certified: NDArray[np.uint8],
        bound: GridErrorBound,
    ) -> None: ...
    def evaluate(
        self,
        queries: Floats,
        out: Floats,
        log: bool,
        log_unit: float,
        log_scale: float,
        own_terms: Floats | None,
        log_floors: Floats | None,
        n_threads: int,
        errors: Floats | None = None,
    ) -> int: ...

def certify_nodes(
    values: Floats, upper_values: Floats, factor: float, absolute_error: float, n_threads: int
) -> NDArray[np.uint8]: ...
