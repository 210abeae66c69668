from densest._compiled.records import Intervals
from densest._types import Floats, Ints

class ProductSum:
    def __init__(
        self,
        samples: Floats,
        log2_weights: Floats,
        inverse_sq_scales: Floats,
        whitening: Floats,
        intervals: Intervals,
        cycles: Ints,
    ) -> None: ...
    def log_sums(
        self,
        queries: Floats,
        leave_out: Ints | None,
        mean_differences: Floats | None,
        task_size: int,
        n_threads: int,
    ) -> Floats: ...
