"""Kernel estimates of ∫ (f⁽ˢ⁾)² for one column, from the binned distances between its pairs."""

import math

import numpy as np

from densest._compiled import pair_lags
from densest._types import Floats

# A pilot bandwidth spans from this many cells to 4 times as many, so 256 lags reach 10 of them.
_FEWEST_CELLS = 6


class Roughness:
    """Bins a sorted column anew for each factor of 4 in the pilot, so its range does not matter.

    The samples are reflected at the bounds `low` and `high`, which may be infinite.
    """

    def __init__(self, values: Floats, weights: Floats, low: float, high: float) -> None:
        self._values, self._weights = values, weights
        self._normalizer = 1 / (float(weights.sum()) ** 2 * math.sqrt(2 * math.pi))
        self._lags: dict[int, Floats] = {}
        # Mirror images meet exactly only if the bounds are nodes of every grid. Moving the origin
        # to a distant bound would cost precision, and no pair reaches it.
        self._low = low if low > -1e4 else None
        self._high = high if high < 1e4 else None
        self._unit = 1.0
        origin = self._low if self._low is not None else self._high
        if origin is not None:
            self._values = values - origin
            if self._low is not None and self._high is not None:
                self._unit = high - low

    def __call__(self, order: int, pilot: float) -> float:
        """pilot^(2 order + 1) times the estimate for the derivative of this order. Positive."""
        level = math.floor(math.log2(pilot / (_FEWEST_CELLS * self._unit)) / 2)
        width = self._unit * 4.0**level
        if self._low is not None and self._high is not None and level > -2:
            # Under so wide a pilot the density is flat; a cap keeps the equations increasing.
            return self(order, 1.49 * self._unit)
        lags = self._lags.get(level)
        if lags is None:
            lags = self._lags[level] = self._binned_pairs(width)
        cells = pilot / width
        # Linear binning has already added a variance of 1/6 cell² to each side of a pair.
        std = math.sqrt(cells**2 - 1 / 3)
        total = (-1) ** order * pair_lags.hermite_sum(lags, std, 2 * order)
        total *= (cells / std) ** (2 * order + 1) * self._normalizer
        return max(total, 1e-14)

    def _binned_pairs(self, width: float) -> Floats:
        values, weights = self._values, self._weights
        sides = []
        if self._low is not None:
            sides.append(pair_lags.bins_from_bound(values, weights, 0.0, width))
        if self._high is not None:
            bound = self._unit if sides else 0.0
            sides.append(pair_lags.bins_from_bound(values[::-1], weights[::-1], bound, width))
        if len(sides) == 2 and (span := round(self._unit / width)) < len(sides[0]):
            return _periodic_pairs(sides[0], span)
        lags = pair_lags.lag_weights(values, weights, width)
        for nodes in sides:
            # A sample and another's image are apart by the sum of their distances to the bound.
            lags += np.convolve(nodes, nodes)[: len(lags)]
        return lags


def _periodic_pairs(nodes: Floats, span: int) -> Floats:
    """The lags between samples and all their images, where bounds are `span` cells apart."""
    period = np.concatenate((nodes[:span], nodes[span:0:-1]))
    period[[0, span]] *= 2
    lags = np.correlate(np.resize(period, 2 * span + len(nodes) - 1), period)
    lags[0] /= 2
    return lags
