from densest._compiled.tree import Tree
from densest._engine.tree import QueryBlocks
from densest._types import Floats

def window_sums(
    tree: Tree,
    half_widths: Floats,
    weights: Floats | None,
    masses: Floats | None,
    queries: Floats,
    plan: QueryBlocks,
    out: Floats,
) -> None: ...
