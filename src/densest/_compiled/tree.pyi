from densest._types import Flags, Floats, Ints

class Tree:
    order: Ints
    def __init__(
        self,
        points: Floats,
        leaf_size: int,
        n_threads: int,
        scales: Floats | None = None,
        centre: Floats | None = None,
        whitening: Floats | None = None,
    ) -> None: ...
    def cuts(self, longest: int) -> Ints: ...
    def box(self) -> Floats: ...
    def reduce(self, values: Floats | None, least: bool = False) -> Floats: ...
    def ranges(self) -> tuple[Ints, Ints, Flags]: ...
