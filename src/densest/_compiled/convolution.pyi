from densest._types import Floats

def convolve(
    grids: Floats, shape: tuple[int, ...], n_copies: int, taps: Floats, n_threads: int
) -> None: ...
