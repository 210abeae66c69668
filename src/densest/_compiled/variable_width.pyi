from densest._types import Floats, Ints

def blur(
    places: Floats,
    widths: Floats,
    weights: Floats,
    runs: Ints,
    reach: float,
    lattices: Floats,
    n_threads: int,
) -> None: ...
