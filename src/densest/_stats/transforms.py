"""Increasing changes of variable for one column."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from densest._types import Floats

_TINY, _HUGE = float(np.finfo(np.float64).smallest_subnormal), float(np.finfo(np.float64).max)
_NEAR = 1.0  # within this of 0, t is computed from the difference between x and the origin


class Transform(ABC):
    """t = forward(x), from the data's units x to the coordinate t in which kernels are placed."""

    least_value: float  # the lowest x that has a finite t

    @abstractmethod
    def about(self, low: float, middle: float, high: float) -> "Transform":
        """The same but for a shift of t, rounded least on data that has these quartiles."""

    @abstractmethod
    def is_representable(self, t: Floats) -> bool:
        """Whether the x of every t is well within the range of float64."""

    @abstractmethod
    def forward(self, x: Floats) -> Floats: ...

    @abstractmethod
    def inverse(self, t: Floats) -> Floats:
        """Always a finite x that `forward` accepts."""

    @abstractmethod
    def log_derivative(self, t: Floats) -> Floats:
        """log dt/dx, which turns a log-density of t into one of x."""

    @abstractmethod
    def log_derivative_slope(self, t: Floats) -> Floats | float:
        """The derivative of `log_derivative` with respect to t."""

    @abstractmethod
    def slope_in_x(self, slope: Floats, x: Floats) -> Floats:
        """A derivative with respect to t as one with respect to x."""

    @abstractmethod
    def difference(self, x: Floats, origin: float) -> Floats:
        """forward(x) - forward(origin), without cancellation."""

    @abstractmethod
    def even_nodes(self, low: float, high: float, count: int) -> Floats:
        """Values of x from `low` to `high` that are evenly spaced in t."""


@dataclass(frozen=True)
class Log(Transform):
    """t = log(x / origin)."""

    origin: float = 1.0

    least_value = _TINY

    def about(self, low: float, middle: float, high: float) -> "Log":
        # Values that share their leading digits would lose the others beside a large logarithm.
        return Log(float(middle) if high - low < middle / 100 else 1.0)

    def is_representable(self, t: Floats) -> bool:
        return bool(np.abs(self.log_derivative(t)).max() < 700)

    def forward(self, x: Floats) -> Floats:
        t = np.log(x)
        if self.origin != 1:
            t -= math.log(self.origin)
            is_near = np.abs(t) < _NEAR
            t[is_near] = self.difference(x[is_near], self.origin)
        return t

    def inverse(self, t: Floats) -> Floats:
        with np.errstate(over="ignore"):
            x = np.exp(-self.log_derivative(t))
            if self.origin != 1:
                is_near = np.abs(t) < _NEAR
                x[is_near] = self.origin + self.origin * np.expm1(t[is_near])
        return x.clip(_TINY, _HUGE)

    def log_derivative(self, t: Floats) -> Floats:
        return -math.log(self.origin) - t

    def log_derivative_slope(self, t: Floats) -> float:
        return -1.0

    def slope_in_x(self, slope: Floats, x: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return slope / x

    def difference(self, x: Floats, origin: float) -> Floats:
        return np.log1p((x - origin) / origin)

    def even_nodes(self, low: float, high: float, count: int) -> Floats:
        start, stop = self.forward(np.array([low, high])).tolist()
        nodes = self.inverse(np.linspace(start, stop, count))
        nodes[[-1, 0]] = high, low
        return nodes
