"""The table of kernels. Each is radial, with mass 1 and unit covariance in every dimension."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np

from densest._compiled.constants import Form as Form


@dataclass(frozen=True, eq=False)
class Kernel:
    """K(x) = exp(log_peak(d)) · profile(|x| / radius(d))."""

    name: str
    form: Form
    # The profile of a compact kernel in powers of 1 - r, lowest first. Written from the edge of
    # the support, it keeps its relative accuracy there.
    edge_polynomial: tuple[float, ...] = ()
    power: int = 0

    @property
    def is_compact(self) -> bool:
        return bool(self.edge_polynomial)

    def radius(self, d: int) -> float:
        """The profile's unit of length in standard deviations; a compact kernel ends there."""
        return _radius_and_peak(self, d)[0]

    def log_peak(self, d: int) -> float:
        """log K(0)."""
        return _radius_and_peak(self, d)[1]

    def log_moment(self, order: int) -> float:
        """log ∫ r^(order - 1) profile(r) dr."""
        if self.form == Form.GAUSSIAN:
            return math.lgamma(order / 2) - order / 2 * math.log(math.log(2)) - math.log(2)
        if self.form == Form.EXPONENTIAL:
            return math.lgamma(order) - order * math.log(math.log(2))
        beta, total = Fraction(1, order), Fraction(0)  # in floats, the terms would cancel
        for degree, coefficient in enumerate(self.edge_polynomial, start=1):
            total += Fraction(coefficient) * beta
            beta *= Fraction(degree, order + degree)
        return math.log(total)


def log_ball_volume(d: int) -> float:
    """The logarithm of the volume of the Euclidean unit ball."""
    return d / 2 * math.log(math.pi) - math.lgamma(d / 2 + 1)


@cache
def _radius_and_peak(kernel: Kernel, d: int) -> tuple[float, float]:
    if kernel.form == Form.GAUSSIAN:  # closed form: the radius multiplies every exponent
        return math.sqrt(2 * math.log(2)), -d / 2 * math.log(2 * math.pi)
    if kernel.form == Form.EXPONENTIAL:
        radius = math.log(2) / math.sqrt(d + 1)
    elif kernel.form == Form.QUADRATIC:
        radius = math.sqrt(d + 2 + 2 * kernel.power)
    else:
        radius = math.sqrt(d * math.exp(kernel.log_moment(d) - kernel.log_moment(d + 2)))
    log_mass = math.log(d) + log_ball_volume(d) + kernel.log_moment(d) + d * math.log(radius)
    return radius, -log_mass


def _power(base: list[float], exponent: int) -> tuple[float, ...]:
    product = np.ones(1)
    for _ in range(exponent):
        product = np.convolve(product, base)
    return tuple(product.tolist())


# cos(πr/2) = sin(π(1 - r)/2). Degree 19 of the series leaves a remainder below 3e-16.
_SINE = tuple(k % 2 * (-1) ** (k // 2) * (math.pi / 2) ** k / math.factorial(k) for k in range(20))

KERNELS = {
    kernel.name: kernel
    for kernel in (
        Kernel("gaussian", Form.GAUSSIAN),
        Kernel("tophat", Form.QUADRATIC, (1.0,), 0),
        Kernel("epanechnikov", Form.QUADRATIC, _power([0, 2, -1], 1), 1),
        Kernel("biweight", Form.QUADRATIC, _power([0, 2, -1], 2), 2),
        Kernel("triweight", Form.QUADRATIC, _power([0, 2, -1], 3), 3),
        Kernel("triangular", Form.RADIAL, (0.0, 1.0)),
        Kernel("tricube", Form.RADIAL, _power([0, 3, -3, 1], 3)),
        Kernel("cosine", Form.RADIAL, _SINE),
        Kernel("exponential", Form.EXPONENTIAL),
    )
}
GAUSSIAN = KERNELS["gaussian"]
