from densest._compiled.constants import CovarianceConstraint
from densest._compiled.records import EMResult, EMTable
from densest._types import Floats

def run_em(
    points: Floats,
    weights: Floats | None,
    states: Floats,
    least_stds: Floats,
    constraint: CovarianceConstraint,
    max_steps: int,
    tolerance: float,
    n_threads: int,
    table: EMTable | None = None,
) -> EMResult: ...
