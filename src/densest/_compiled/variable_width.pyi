from densest._compiled.records import SampleRuns
from densest._types import Floats

def spread_variable_width(
    coordinates: Floats,
    stds: Floats,
    weights: Floats,
    runs: SampleRuns,
    reach: float,
    grids: Floats,
    n_threads: int,
) -> None: ...
