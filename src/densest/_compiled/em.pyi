from densest._types import Flags, Floats, Ints

def improve(
    points: Floats,
    weights: Floats | None,
    states: Floats,
    floor: Floats,
    constraint: int,
    max_steps: int,
    tolerance: float,
    n_threads: int,
) -> tuple[Floats, Ints, Flags, Floats]: ...
