from densest._compiled.tree import Tree
from densest._engine.sums.expansion import KernelExpansion
from densest._engine.tree import QueryBlocks
from densest._types import Floats

class TreeSum:
    def __init__(
        self,
        tree: Tree,
        samples: Floats,
        centre: Floats,
        whitening: Floats,
        shape: KernelExpansion,
        by_position: tuple[Floats | None, Floats | None, Floats | None],
        by_node: tuple[Floats, Floats | None, Floats | None, Floats],
        limits: tuple[float, ...],
        n_threads: int,
    ) -> None: ...
    def evaluate(
        self,
        queries: Floats,
        plan: QueryBlocks,
        out: Floats,
        log: bool = False,
        log_unit: float = 0.0,
        log_scale: float = 0.0,
        log_floors: Floats | None = None,
        gradients: Floats | None = None,
    ) -> None: ...
