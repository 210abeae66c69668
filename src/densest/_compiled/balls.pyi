from densest._compiled.tree import Tree
from densest._engine.neighbours.search import SearchMetric
from densest._engine.tree import QueryBlocks
from densest._types import Floats

def measure_balls(
    what: str,
    tree: Tree,
    space: SearchMetric,
    queries: Floats,
    plan: QueryBlocks,
    k: int,
    radii: Floats,
    measures: Floats | None,
) -> bool: ...
