from densest._compiled.constants import Precision
from densest._compiled.tree import Tree
from densest._types import Floats

class PackedSamples:
    def __init__(
        self,
        tree: Tree,
        precision: Precision,
        multipliers: Floats,
        offsets: Floats | None,
        n_threads: int,
    ) -> None: ...
