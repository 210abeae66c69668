from densest._compiled.records import QueryBlocks, SearchMetric
from densest._compiled.tree import Tree
from densest._types import Floats, Ints

class Voters:
    def __init__(
        self,
        tree: Tree,
        sample_weights: Floats | None,
        labels: Ints,
        n_classes: int,
        by_distance: bool,
    ) -> None: ...
    def vote(
        self,
        metric: SearchMetric,
        queries: Floats,
        blocks: QueryBlocks,
        k: int,
        tie: float,
        winners: Ints,
        posterior: Floats | None = None,
        smoothing: float = 0.0,
        as_log: bool = False,
    ) -> None: ...
    def fractions(
        self,
        metric: SearchMetric,
        queries: Floats,
        blocks: QueryBlocks,
        ks: Ints,
        wanted: Ints,
        out: Floats,
    ) -> None: ...
