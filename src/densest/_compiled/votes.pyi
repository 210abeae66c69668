from densest._compiled.records import QueryBlocks, SearchMetric
from densest._compiled.tree import Tree
from densest._types import Floats, Ints

class Voters:
    def __init__(
        self, tree: Tree, metric: SearchMetric, labels: Ints, n_classes: int, by_distance: bool
    ) -> None: ...
    def add_votes(
        self, queries: Floats, blocks: QueryBlocks, ks: Ints, votes: Floats, distances: Floats
    ) -> None: ...
