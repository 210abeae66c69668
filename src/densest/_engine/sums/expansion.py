"""A kernel in the form that the compiled sums evaluate, and how they add a whole node at once.

Where a kernel is a polynomial or an exponential over all of a node, the node's sum follows from a
few moments of its centres.
"""

import math
from collections import Counter
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from densest._compiled.constants import MAX_MOMENTS, MAX_POWER, ExpansionKind, Form
from densest._compiled.records import KernelExpansion
from densest._engine.kernels import Kernel
from densest._types import Floats, Ints

MOMENT_ROUNDING = 128 * 2.0**-53  # of an expansion, relative to the sum of its terms' sizes


@cache
def expansion_of(kernel: Kernel, d: int, cumulative: bool, may_expand: bool) -> KernelExpansion:
    """With `cumulative`, of the kernel's distribution function."""
    polynomial = _tail_polynomial(kernel) if cumulative else np.array(kernel.edge_polynomial)
    plain = KernelExpansion(
        form=kernel.form,
        power=kernel.power,
        cumulative=cumulative,
        polynomial=polynomial if len(polynomial) else None,
    )
    if not may_expand or kernel.form == Form.GAUSSIAN:
        return plain
    if kernel.form == Form.QUADRATIC and not cumulative:
        n_moments = math.comb(d + 1 + kernel.power, kernel.power)
        if not kernel.power or n_moments > MAX_MOMENTS or d + 2 > MAX_MOMENTS:
            return plain
        return plain._replace(
            kind=ExpansionKind.PRODUCT_MOMENTS,
            n_moments=n_moments,
            monomials=_monomials(d, kernel.power),
        )
    if d > 1:
        return plain
    if kernel.form == Form.EXPONENTIAL:
        return plain._replace(kind=ExpansionKind.END_SUMS, n_moments=2)
    return plain._replace(kind=ExpansionKind.POWER_MOMENTS, n_moments=len(polynomial))


def cancellation_limit(expansion: KernelExpansion, tolerance: float) -> float:
    """The largest ratio G of an expansion's terms to its result that keeps within `tolerance`.

    A polynomial that starts at degree k magnifies rounding by at most `condition * G^k`.
    """
    if expansion.kind == ExpansionKind.PRODUCT_MOMENTS:
        return max(2.0, (tolerance / MOMENT_ROUNDING) ** (1 / expansion.power))
    if expansion.kind != ExpansionKind.POWER_MOMENTS:
        return 0.0
    assert expansion.polynomial is not None
    order = max(1, int(np.flatnonzero(expansion.polynomial)[0]))
    condition = np.abs(expansion.polynomial).sum() / expansion.polynomial.sum()
    return max(2.0, float(tolerance / (MOMENT_ROUNDING * condition)) ** (1 / order))


def _monomials(d: int, power: int) -> Ints:
    """The multinomial expansion of (sum of d + 2 terms)^power: a multiplicity, then factors."""
    products = list(combinations_with_replacement(range(d + 2), power))
    table = np.zeros((len(products), MAX_POWER + 1), np.int64)
    for row, factors in zip(table, products, strict=True):
        repeats = math.prod(map(math.factorial, Counter(factors).values()))
        row[: power + 1] = math.factorial(power) // repeats, *factors
    return table


def _tail_polynomial(kernel: Kernel) -> Floats:
    """The coefficients from which the compiled sums find a kernel's mass beyond r in one column."""
    from numpy.polynomial import chebyshev, polynomial

    if kernel.is_compact:
        integral = polynomial.polyint(kernel.edge_polynomial)
        return np.asarray(integral / (2 * integral.sum()), np.float64)
    if kernel.form == Form.EXPONENTIAL:
        return np.empty(0)
    from scipy.special import erfcx

    # The Gaussian's tail is 2^(-r²) / (2 + r) times a smooth function of y = (2 - r) / (2 + r).
    y = chebyshev.chebpts1(24)
    r = 2 * (1 - y) / (1 + y)
    smooth_part = erfcx(r * math.sqrt(math.log(2))) * (2 + r) / 2
    return np.asarray(chebyshev.cheb2poly(chebyshev.chebfit(y, smooth_part, 23)), np.float64)
