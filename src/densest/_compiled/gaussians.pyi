from densest._types import Floats, Ints

def evaluate(
    factors: Floats,
    queries: Floats,
    n_threads: int,
    shares: Floats | None = None,
    labels: Ints | None = None,
    gradient: Floats | None = None,
) -> Floats: ...
