from densest._compiled.packing import PackedSamples
from densest._compiled.records import (
    KernelExpansion,
    NodeTerms,
    QueryBlocks,
    SampleTerms,
    SumLimits,
)
from densest._compiled.tree import Tree
from densest._types import Floats

class TreeSum:
    def __init__(
        self,
        tree: Tree,
        samples: Floats,
        centre: Floats,
        whitening: Floats,
        expansion: KernelExpansion,
        by_position: SampleTerms,
        by_node: NodeTerms,
        limits: SumLimits,
        n_threads: int,
    ) -> None: ...
    def evaluate(
        self,
        queries: Floats,
        blocks: QueryBlocks,
        out: Floats,
        log: bool = False,
        log_unit: float = 0.0,
        log_scale: float = 0.0,
        log_floors: Floats | None = None,
        mean_shift: Floats | None = None,
        packed: PackedSamples | None = None,
        screen: PackedSamples | None = None,
    ) -> None: ...
