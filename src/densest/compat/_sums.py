"""What the drop-in classes share: a normalised kernel sum that is kept between calls."""

import math
from collections.abc import Callable
from typing import Any

from densest._engine.kernels import KERNELS
from densest._engine.sums.bandwidth import Bandwidth
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.unbounded import unbounded_sum
from densest._stats.samples import Samples
from densest._types import Floats

RTOL = 1e-10


class KernelDensitySum:
    """A density of the given `mass`, under a kernel with the lower-triangular `whitening`."""

    def __init__(
        self, samples: Samples, whitening: Floats, kernel: str, rtol: float, mass: float = 1.0
    ) -> None:
        mixture = KernelMixture(
            samples.points, samples.box, Bandwidth(whitening), KERNELS[kernel], samples.weights
        )
        self._sum = unbounded_sum(mixture, rtol)
        self._log_scale = mixture.log_normaliser + math.log(mass)

    def __call__(self, queries: Floats, log: bool) -> Floats:
        return self._sum.evaluate(queries, log=log, log_scale=self._log_scale)


class LastSum:
    """Keeps one sum, and so its index, until the settings change. Copies start empty.

    The parents read their attributes anew on each call, and programs rely on that. Pickles of the
    drop-in classes name this class, so it must keep its name and module.
    """

    def __init__(self) -> None:
        self.entry: tuple[object, KernelDensitySum] | None = None

    def get(self, settings: object, build: Callable[[], KernelDensitySum]) -> KernelDensitySum:
        entry = self.entry
        if entry is None or entry[0] != settings:
            entry = self.entry = (settings, build())
        return entry[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return LastSum, ()
