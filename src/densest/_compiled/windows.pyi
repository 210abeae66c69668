from densest._compiled.records import QueryBlocks
from densest._compiled.tree import Tree
from densest._types import Floats

def window_sums(
    tree: Tree,
    half_widths: Floats,
    weights: Floats | None,
    node_weights: Floats | None,
    queries: Floats,
    blocks: QueryBlocks,
    out: Floats,
) -> None: ...
