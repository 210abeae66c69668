from densest._compiled.tree import Tree
from densest._engine.neighbours.search import Space
from densest._engine.tree import Plan
from densest._types import Floats

def measure_balls(
    what: str,
    tree: Tree,
    space: Space,
    queries: Floats,
    plan: Plan,
    k: int,
    radii: Floats,
    measures: Floats | None,
) -> bool: ...
