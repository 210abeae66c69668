"""A kernel in the form that the compiled sums evaluate, and how they add a whole node of it."""

import math
from collections import Counter
from enum import IntEnum
from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from densest._engine.kernels import Form, Kernel
from densest._types import Floats, Ints

MAX_MOMENTS, MAX_POWER = 40, 3  # as in `sum_state.pxd`
MOMENT_ROUNDING = 128 * 2.0**-53  # of a summary, relative to the sum of its parts' sizes


class Summary(IntEnum):
    """Mirrors `sum_state.pxd`."""

    NONE = 0
    PRODUCTS = 1
    POWERS = 2
    EDGES = 3


class KernelExpansion(NamedTuple):
    """`sums.pyx` reads it by position."""

    form: Form
    power: int
    cumulative: bool
    polynomial: Floats | None
    summary: Summary = Summary.NONE
    n_moments: int = 0
    factors: Ints | None = None


@cache
def expansion_of(kernel: Kernel, d: int, cumulative: bool, summarise: bool) -> KernelExpansion:
    polynomial = _tail_polynomial(kernel) if cumulative else np.array(kernel.edge_polynomial)
    plain = KernelExpansion(
        kernel.form, kernel.power, cumulative, polynomial if len(polynomial) else None
    )
    if not summarise or kernel.form == Form.GAUSSIAN:
        return plain
    if kernel.form == Form.QUADRATIC and not cumulative:
        n_moments = math.comb(d + 1 + kernel.power, kernel.power)
        if not kernel.power or n_moments > MAX_MOMENTS or d + 2 > MAX_MOMENTS:
            return plain
        factors = _product_table(d, kernel.power)
        return plain._replace(summary=Summary.PRODUCTS, n_moments=n_moments, factors=factors)
    if d > 1:
        return plain
    if kernel.form == Form.EXPONENTIAL:
        return plain._replace(summary=Summary.EDGES, n_moments=2)
    return plain._replace(summary=Summary.POWERS, n_moments=len(polynomial))


def cancellation_limit(shape: KernelExpansion, allowed: float) -> float:
    """The ratio G of a summary's parts to its least term that keeps its error within `allowed`.

    A polynomial that starts at degree k magnifies rounding by at most `condition * G^k`.
    """
    if shape.summary == Summary.PRODUCTS:
        return max(2.0, (allowed / MOMENT_ROUNDING) ** (1 / shape.power))
    if shape.summary != Summary.POWERS:
        return 0.0
    assert shape.polynomial is not None
    order = max(1, int(np.flatnonzero(shape.polynomial)[0]))
    condition = np.abs(shape.polynomial).sum() / shape.polynomial.sum()
    return max(2.0, float(allowed / (MOMENT_ROUNDING * condition)) ** (1 / order))


def _product_table(d: int, power: int) -> Ints:
    """The multinomial expansion of (sum of d + 2 terms)^power: a multiplicity, then factors."""
    products = list(combinations_with_replacement(range(d + 2), power))
    table = np.zeros((len(products), MAX_POWER + 1), np.int64)
    for row, factors in zip(table, products, strict=True):
        repeats = math.prod(map(math.factorial, Counter(factors).values()))
        row[: power + 1] = math.factorial(power) // repeats, *factors
    return table


def _tail_polynomial(kernel: Kernel) -> Floats:
    """The polynomial of `profile` in `terms.pxd`, for the kernel's mass beyond r in one column."""
    from numpy.polynomial import chebyshev, polynomial

    if kernel.is_compact:
        integral = polynomial.polyint(kernel.edge_polynomial)
        return np.asarray(integral / (2 * integral.sum()), np.float64)
    if kernel.form == Form.EXPONENTIAL:
        return np.empty(0)
    from scipy.special import erfcx

    y = chebyshev.chebpts1(24)
    r = 2 * (1 - y) / (1 + y)
    smooth_part = erfcx(r * math.sqrt(math.log(2))) * (2 + r) / 2
    return np.asarray(chebyshev.cheb2poly(chebyshev.chebfit(y, smooth_part, 23)), np.float64)
