"""What the drop-in classes share: a normalised kernel sum that is kept between calls."""

import math
from collections.abc import Callable
from typing import Any

from densest._engine.kernels import KERNELS
from densest._engine.sums.planner import KernelSum
from densest._types import Floats
from densest._validation.arrays import Samples

RTOL = 1e-10


class Sum:
    """The density of `samples` under a kernel with the lower-triangular `whitening`."""

    def __init__(self, samples: Samples, whitening: Floats, kernel: str, rtol: float) -> None:
        self.engine = KernelSum(
            samples.points,
            whitening,
            KERNELS[kernel],
            rtol,
            weights=samples.weights,
            box=samples.box,
        )
        log_determinant = sum(map(math.log, whitening.diagonal().tolist()))
        self.log_scale = log_determinant - math.log(samples.total_weight)

    def __call__(self, queries: Floats, log: bool) -> Floats:
        return self.engine.evaluate(queries, log=log, log_scale=self.log_scale)


class LastSum:
    """Keeps one `Sum`, and so its index, until the settings change. Copies start empty.

    The parents read their attributes anew on each call, and programs rely on that.
    """

    def __init__(self) -> None:
        self.entry: tuple[object, Sum] | None = None

    def get(self, settings: object, build: Callable[[], Sum]) -> Sum:
        entry = self.entry
        if entry is None or entry[0] != settings:
            entry = self.entry = (settings, build())
        return entry[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return LastSum, ()
