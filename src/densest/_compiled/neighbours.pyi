from densest._compiled.tree import Tree
from densest._engine.neighbours.search import Space
from densest._engine.tree import Plan
from densest._types import Floats, Ints

def nearest(
    tree: Tree, space: Space, queries: Floats, plan: Plan, distances: Floats, indices: Ints
) -> None: ...
def votes(
    tree: Tree,
    space: Space,
    queries: Floats,
    plan: Plan,
    ks: Ints,
    by_distance: bool,
    labels: Ints,
    slots: Ints,
    class_weights: Floats,
    votes: Floats,
    distances: Floats,
) -> None: ...
