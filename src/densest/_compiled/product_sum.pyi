from densest._types import Floats, Ints

def log_sums(
    columns: Floats,
    n: int,
    table: Floats,
    to_keys: Floats,
    cycles: Ints,
    queries: Floats,
    skips: Ints | None,
    pulls: Floats | None,
    task_size: int,
    n_threads: int,
) -> Floats: ...
