from densest._compiled.records import Keys, QueryBlocks
from densest._compiled.tree import Tree
from densest._types import Floats

def sample_keys(tree: Tree, n_threads: int) -> Keys: ...
def window_sums(
    tree: Tree,
    half_widths: Floats,
    weights: Floats | None,
    node_weights: Floats | None,
    keys: Keys | None,
    queries: Floats,
    blocks: QueryBlocks,
    out: Floats,
) -> None: ...
