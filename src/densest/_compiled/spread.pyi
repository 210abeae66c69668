from densest._compiled.records import GridGeometry
from densest._types import Floats

def spread(
    geometry: GridGeometry, samples: Floats, weights: Floats | None, grids: Floats, n_threads: int
) -> Floats: ...
