"""The gradient of a Gaussian sum at many queries, from sums that grids can serve."""

from typing import TYPE_CHECKING

import numpy as np

from densest._engine import costs
from densest._engine.sums.mixture import Terms, box_of
from densest._types import Floats

if TYPE_CHECKING:
    from densest._engine.sums.planner import KernelSum


class FirstMoments:
    """The gradient of log S is AᵀA (μ - q), with μ the samples' mean weighted by their terms.

    Each column of μ is a ratio of two sums with positive weights, which grids can serve. Their
    tolerance is tightened by the samples' extent, so that μ is within `rtol` bandwidths.
    """

    def __init__(self, terms: Terms, kernel_sum: "type[KernelSum]") -> None:
        self._whitening = terms.whitening
        low, high = box_of(terms.samples)
        with np.errstate(over="ignore", invalid="ignore"):
            self._low = low - 1 / terms.whitening.diagonal()  # keeps every weight above 0
            rtol = terms.tolerance / (2 * (np.abs(terms.whitening) * (high - self._low)).sum())
        self.can_serve = costs.grid_is_possible(len(terms.samples), len(low), rtol) and all(
            self._low < low
        )
        weights = np.ones(len(terms.samples)) if terms.weights is None else terms.weights
        self._units = terms.whitening.diagonal()  # so that no weight underflows
        heights = ((terms.samples - self._low) * self._units).T if self.can_serve else []
        self._sums = [
            kernel_sum(terms.samples, terms.whitening, terms.kernel, rtol, weights=each)
            for each in (terms.weights, *(weights * column for column in heights))
        ]

    def gradient(self, queries: Floats, n_threads: int | None) -> tuple[Floats, Floats]:
        logs, *moments = (each.evaluate(queries, n_threads=n_threads) for each in self._sums)
        with np.errstate(all="ignore"):
            pulls = np.exp(np.array(moments) - logs).T / self._units - (queries - self._low)
            whitened = np.einsum("qk,jk->qj", pulls, self._whitening)
            return logs, np.einsum("qj,jk->qk", whitened, self._whitening, order="C")
