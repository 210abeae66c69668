from densest._types import Floats, Ints

def evaluate(
    factorised: Floats,
    precisions: Floats,
    values: Floats,
    codes: Ints,
    n_threads: int,
    responsibilities: Floats | None = None,
    column: int = -1,
    means: Floats | None = None,
    stds: Floats | None = None,
) -> Floats: ...
def normal_tails(
    weights: Floats,
    means: Floats,
    stds: Floats,
    rows: Ints,
    points: Floats,
    signs: Floats,
    least_weight: float,
    n_threads: int,
) -> tuple[Floats, Floats]: ...
