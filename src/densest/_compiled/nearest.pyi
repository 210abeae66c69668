from densest._compiled.tree import Tree
from densest._engine.neighbours.search import SearchMetric
from densest._engine.tree import QueryBlocks
from densest._types import Floats, Ints

def nearest(
    tree: Tree,
    space: SearchMetric,
    queries: Floats,
    plan: QueryBlocks,
    distances: Floats,
    indices: Ints,
) -> None: ...
def votes(
    tree: Tree,
    space: SearchMetric,
    queries: Floats,
    plan: QueryBlocks,
    ks: Ints,
    by_distance: bool,
    labels: Ints,
    slots: Ints,
    class_weights: Floats,
    votes: Floats,
    distances: Floats,
) -> None: ...
