import numpy as np
from numpy.typing import NDArray

from densest._compiled.records import ImageBatch, ImageCutoff, Intervals
from densest._types import Floats, Ints

class ImageFinder:
    def __init__(
        self,
        intervals: Intervals,
        columns: Ints,
        box: Floats,
        inverse_stds: Floats,
        cutoff: ImageCutoff,
    ) -> None: ...
    def find(
        self,
        queries: Floats,
        values: Floats,
        is_log: bool,
        log_scale: float,
        start: int,
        capacity: int,
        limit: int,
    ) -> ImageBatch: ...

def add_terms(totals: Floats, query_rows: Ints, terms: Floats, is_log: bool) -> None: ...
def fold(points: Floats, intervals: Intervals, signs: NDArray[np.int8] | None) -> None: ...
