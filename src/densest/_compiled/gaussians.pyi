from densest._types import Floats, Ints

def evaluate(
    factorised: Floats,
    queries: Floats,
    n_threads: int,
    responsibilities: Floats | None = None,
    labels: Ints | None = None,
    gradient: Floats | None = None,
) -> Floats: ...
