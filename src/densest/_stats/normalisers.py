"""Increasing maps of the line that bring a column nearer to a standard normal."""

import math
from dataclasses import dataclass

import numpy as np

from densest._types import Floats, Ints

_HUGE = 1e300


@dataclass(frozen=True, eq=False)
class Normaliser:
    """asinh((x - centre) / scale), followed by a spline that is linear beyond its knots.

    The spline is the rational quadratic of Gregory and Delbourgo (1982), which increases, has a
    continuous slope, and has an inverse in closed form. With one knot it is a straight line.
    """

    centre: float
    scale: float
    knots: Floats
    heights: Floats  # the spline's values at the knots
    slopes: Floats

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        """The images, and the log of the map's slope. Both are finite unless x is NaN."""
        with np.errstate(over="ignore"):
            scaled = ((x - self.centre) / self.scale).clip(-_HUGE, _HUGE)
        bent = np.arcsinh(scaled)
        inner = bent.clip(self.knots[0], self.knots[-1])
        heights, slopes = (
            self._spline(inner) if len(self.knots) > 1 else (self.heights, self.slopes)
        )
        log_slopes = np.log(slopes / np.hypot(scaled, 1)) - math.log(self.scale)
        return heights + (bent - inner) * slopes, log_slopes

    def inverse(self, images: Floats) -> Floats:
        inner = images.clip(self.heights[0], self.heights[-1])
        bent = self._inverse_spline(inner) if len(self.knots) > 1 else self.knots
        bent = bent + (images - inner) / np.where(images < inner, *self.slopes[[0, -1]])
        with np.errstate(over="ignore"):
            return (self.centre + self.scale * np.sinh(bent)).clip(-_HUGE, _HUGE)

    def _spline(self, x: Floats) -> tuple[Floats, Floats]:
        piece = self.knots[1:-1].searchsorted(x)
        width, secant, left, right = self._pieces(piece)
        along = (x - self.knots[piece]) / width
        both = along * (1 - along)
        denominator = secant + (left + right - 2 * secant) * both
        rise = width * secant * (secant * along**2 + left * both) / denominator
        numerator = right * along**2 + 2 * secant * both + left * (1 - along) ** 2
        return self.heights[piece] + rise, (secant / denominator) ** 2 * numerator

    def _inverse_spline(self, heights: Floats) -> Floats:
        piece = self.heights[1:-1].searchsorted(heights)
        width, secant, left, right = self._pieces(piece)
        risen = (heights - self.heights[piece]) / (width * secant)
        linear = left - risen * (left + right - 2 * secant)
        discriminant = np.maximum(linear**2 + 4 * (secant - linear) * secant * risen, 0)
        return self.knots[piece] + width * 2 * secant * risen / (linear + np.sqrt(discriminant))

    def _pieces(self, piece: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        """Each piece's width, its mean slope, and its slopes at either end."""
        widths = np.diff(self.knots)
        secants = np.diff(self.heights) / widths
        return widths[piece], secants[piece], self.slopes[piece], self.slopes[piece + 1]
