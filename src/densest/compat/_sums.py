"""What the drop-in classes share: a normalised kernel sum that is kept between calls."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from densest._base.pickling import PickledByName
from densest._engine.kernels import KERNELS
from densest._engine.neighbours.search import NeighbourSearch
from densest._engine.sums.bandwidth import Bandwidth
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.unbounded import unbounded_sum
from densest._stats.samples import Samples
from densest._types import Data, Floats

RTOL = 1e-10
_LOG_ROUNDING = -20.0  # over its peak, a kernel at its edge is far below this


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
        self._log_peak = self._log_scale + mixture.log_peak + math.log(mixture.total_weight)
        self._search = NeighbourSearch(samples.points, "euclidean")

    def __call__(self, queries: Floats, log: bool) -> Floats:
        return self._sum.evaluate(queries, log=log, log_scale=self._log_scale)

    def logs_within(self, queries: Floats, radius: float) -> Floats:
        """The log-density, and -inf where no sample is nearer than the kernel's `radius`.

        A term at exactly that distance would otherwise be the rounding error of a 0.
        """
        logs = self(queries, True)
        rows = np.flatnonzero((logs > -np.inf) & (logs < self._log_peak + _LOG_ROUNDING))
        logs[rows[self._search.nearest(queries[rows], 1)[0][:, 0] >= radius]] = -np.inf
        return logs


class LastSum:
    """Keeps one sum, and so its index, until the settings change.

    The parents read their attributes anew on each call, and programs rely on that. Pickles of
    format 1 name this class, so it must keep its name and module.
    """

    def __init__(self) -> None:
        self.entry: tuple[object, KernelDensitySum] | None = None

    def get(self, settings: object, build: Callable[[], KernelDensitySum]) -> KernelDensitySum:
        entry = self.entry
        if entry is None or entry[0] != settings:
            entry = self.entry = (settings, build())
        return entry[1]


class DropIn(PickledByName):
    """Copies and pickles leave out the last sum."""

    @cached_property
    def _last(self) -> LastSum:
        return LastSum()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_last"}


def refuse_masked(**arrays: Data) -> None:
    """The parents would read the values under the mask."""
    for name, array in arrays.items():
        if isinstance(array, np.ma.MaskedArray) and np.ma.is_masked(array):
            raise ValueError(f"{name} has masked values. Drop or fill them first.")
