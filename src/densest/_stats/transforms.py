"""Increasing changes of variable for one column."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from densest._types import Floats

_TINY, _HUGE = float(np.finfo(np.float64).smallest_subnormal), float(np.finfo(np.float64).max)


class Transform(ABC):
    """t = forward(x), from the data's units x to the coordinate t in which kernels are placed."""

    least_value: float  # the lowest x that has a finite t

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
    least_value = _TINY

    def forward(self, x: Floats) -> Floats:
        return np.log(x)

    def inverse(self, t: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(t).clip(_TINY, _HUGE)

    def log_derivative(self, t: Floats) -> Floats:
        return -t

    def log_derivative_slope(self, t: Floats) -> float:
        return -1.0

    def slope_in_x(self, slope: Floats, x: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return slope / x

    def difference(self, x: Floats, origin: float) -> Floats:
        return np.log1p((x - origin) / origin)

    def even_nodes(self, low: float, high: float, count: int) -> Floats:
        with np.errstate(over="ignore"):  # in the last node, which NumPy then sets to `high`
            return np.geomspace(low, high, count)
