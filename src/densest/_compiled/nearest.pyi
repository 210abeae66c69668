from densest._compiled.records import QueryBlocks, SearchMetric
from densest._compiled.tree import Tree
from densest._types import Floats, Ints

def nearest(
    tree: Tree,
    metric: SearchMetric,
    queries: Floats,
    blocks: QueryBlocks,
    distances: Floats,
    indices: Ints,
) -> None: ...
