from densest._compiled.records import Balls, QueryBlocks, SearchMetric, Spacing
from densest._compiled.tree import Tree
from densest._types import Floats

def untied_radii(
    tree: Tree, metric: SearchMetric, queries: Floats, blocks: QueryBlocks, k: int
) -> Floats: ...
def find_balls(
    tree: Tree, metric: SearchMetric, queries: Floats, blocks: QueryBlocks, k: int
) -> Balls: ...
def tally_balls(
    tree: Tree, metric: SearchMetric, queries: Floats, blocks: QueryBlocks, radii: Floats
) -> Balls: ...
def find_spacing(
    tree: Tree, metric: SearchMetric, queries: Floats, blocks: QueryBlocks
) -> Spacing: ...
