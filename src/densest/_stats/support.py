"""One column's bounds or period, as a map onto the whole line."""

import math
from dataclasses import dataclass

import numpy as np

from densest._types import Flags, Floats

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@dataclass(frozen=True)
class Support:
    """Between two bounds the map is the probit, which makes flat data normal.

    Beside one bound it is the inverse of softplus: a logarithm within `scale` of the bound, and
    linear beyond. A circle is opened at `cut`, which then acts as both bounds.
    """

    low: float = -math.inf
    high: float = math.inf
    cut: float | None = None  # None unless the column is periodic
    scale: float = 1.0
    margin: float = 0.0  # a value on a bound has the density of one this far inside
    # Nearer than this to a bound the density is constant, since a wide component has a pole there.
    flat_gap: float = 0.0

    @property
    def width(self) -> float:
        return self.high - self.low

    def excludes(self, x: Floats) -> Flags:
        """False for NaN."""
        return ((x < self.low) | (x > self.high)) & (self.cut is None)

    def wrap(self, x: Floats) -> Floats:
        """Periodic values in [low, high). Those that are there already are not changed."""
        if self.cut is None:
            return x
        wrapped = self.low + (x - self.low) % self.width
        wrapped = np.where(wrapped >= self.high, self.low, wrapped)
        return np.where((x >= self.low) & (x < self.high), x, wrapped)

    def gaps(self, x: Floats) -> tuple[Floats, Floats]:
        """The distance to the nearer bound or to the cut, and 1 above that or -1 below it."""
        with np.errstate(over="ignore"):
            above, below = x - self.low, self.high - x
        if self.cut is not None:
            above = (x - self.cut) % self.width
            below = self.width - above
        return np.minimum(above, below), np.where(above <= below, 1.0, -1.0)

    def forward(self, x: Floats, keeps_margin: bool = True) -> tuple[Floats, Floats]:
        """The image of wrapped values that are not excluded, and the log of the map's slope."""
        if self.low == -math.inf and self.high == math.inf:
            return x, np.zeros(len(x))
        gaps, signs = self.gaps(x)
        if keeps_margin:
            gaps = np.where(gaps == 0, self.margin, np.maximum(gaps, self.flat_gap))
        if self.width < math.inf:
            from scipy.special import ndtri

            images = signs * ndtri(np.maximum(gaps / self.width, 5e-324))
            return images, images**2 / 2 + (_LOG_ROOT_TWO_PI - math.log(self.width))
        with np.errstate(over="ignore"):
            log_slopes = -np.log(np.maximum(-np.expm1(-gaps / self.scale), 5e-324))
        return signs * (gaps - self.scale * log_slopes), log_slopes

    def inverse(self, images: Floats) -> Floats:
        if self.low == -math.inf and self.high == math.inf:
            return images
        if self.width == math.inf:
            end, sign = (self.low, 1) if self.low > -math.inf else (self.high, -1)
            with np.errstate(over="ignore"):
                softened = self.scale * np.log1p(np.exp(-abs(images) / self.scale))
            return end + sign * (np.maximum(sign * images, 0) + softened)
        from scipy.special import ndtr

        if self.cut is not None:
            return self.wrap(self.cut + self.width * ndtr(images))
        gaps = self.width * ndtr(-abs(images))
        return np.where(images < 0, self.low + gaps, self.high - gaps)
