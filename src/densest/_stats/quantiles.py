"""Inverting a distribution function, with as much relative accuracy in either tail."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from densest._engine.threads import threads_for
from densest._types import Flags, Floats, Ints

Function = Callable[[Floats], Floats]

# Newton's method has this many tries; 64 halvings of the floats in a bracket then close any.
NEWTON_STEPS = 24
TOLERANCE = 1e-13
_LARGEST = float(np.finfo(np.float64).max)
_BETA_BATCH = 10_000
_BETA_QUANTILE_NS = 2000


def invert_tails(
    probabilities: Floats,
    tail: Callable[[Floats, bool], Floats],
    pdf: Function,
    nodes: Floats,
    support: tuple[float, float],
) -> Floats:
    """The x with `tail(x, False) = probability`, for probabilities strictly between 0 and 1.

    `nodes` increase and span the bulk. The functions are only called inside the `support`.
    """
    low, high = max(support[0], -_LARGEST), min(support[1], _LARGEST)
    with np.errstate(over="ignore"):
        beyond = (nodes[-1] - nodes[0]) * 4.0 ** np.arange(-2, 6)
        nodes = np.concatenate([nodes[0] - beyond[::-1], nodes, nodes[-1] + beyond])
    nodes = np.concatenate([[low], nodes[(nodes > low) & (nodes < high)], [high]])
    result = np.empty_like(probabilities)
    lower = probabilities <= 0.5
    if lower.any():
        result[lower] = _invert(probabilities[lower], lambda x: tail(x, False), pdf, nodes)
    if not lower.all():  # the upper tail is the lower tail of -x
        mirrored = partial(_invert, 1 - probabilities[~lower], lambda x: tail(-x, True))
        result[~lower] = -mirrored(lambda x: pdf(-x), -nodes[::-1])
    return result


def _invert(probabilities: Floats, cdf: Function, pdf: Function, nodes: Floats) -> Floats:
    """The brackets start between two `nodes`."""
    table = np.maximum.accumulate(np.concatenate([[0], np.minimum(cdf(nodes[1:-1]), 1), [1]]))
    cell = np.searchsorted(table, probabilities)
    low, high = nodes[cell - 1], nodes[cell]
    fraction = (probabilities - table[cell - 1]) / (table[cell] - table[cell - 1])
    x = low * (1 - fraction) + high * fraction
    return invert_in_brackets(probabilities, lambda x, _: (cdf(x), pdf(x)), x, low, high, TOLERANCE)


def invert_in_brackets(
    probabilities: Floats,
    evaluate: Callable[[Floats, Ints], tuple[Floats, Floats]],
    x: Floats,
    low: Floats,
    high: Floats,
    tolerance: float,
) -> Floats:
    """Newton's method on log cdf, from the starts `x`.

    `evaluate(x, places)` gives the cdf and the pdf for the problems at those places.
    """
    result, rows = np.empty_like(probabilities), np.arange(len(probabilities))
    for step in range(NEWTON_STEPS + 66):
        middle = _middle_float(low, high)
        is_open = (middle > low) & (middle < high)
        result[rows[~is_open]] = high[~is_open]
        if step < NEWTON_STEPS:
            halved = low / 2 + high / 2
            middle = np.where((halved > low) & (halved < high), halved, middle)
            middle = np.where((x > low) & (x < high), x, middle)
        x, low, high, probabilities = (
            array[is_open] for array in (middle, low, high, probabilities)
        )
        rows = rows[is_open]
        if rows.size == 0:
            break
        mass, density = evaluate(x, rows)
        with np.errstate(all="ignore"):  # a step that is not finite leaves its bracket
            excess = np.log(mass / probabilities)
            following = x - excess * (mass / density)
        is_root = (np.abs(excess) <= tolerance) | ((following == x) & (density < np.inf))
        low = np.where((excess < 0) | is_root, x, low)
        high = np.where((excess >= 0) | is_root, x, high)
        x = following
    return result


def beta_quantiles(a: Any, b: Any, tail: Any, upper: bool = False) -> Floats:
    """The points that have the mass `tail` of a beta distribution below them, or else above."""
    from concurrent.futures import ThreadPoolExecutor

    a, b, tail = np.broadcast_arrays(a, b, tail)
    n = a.size
    if n <= _BETA_BATCH:
        return _checked_beta_quantiles(a, b, tail, upper)
    # SciPy releases the GIL, so batches share the cores, and Ctrl-C is heard between them.
    batches = [np.array_split(each, n // _BETA_BATCH + 1) for each in (a, b, tail)]
    with ThreadPoolExecutor(threads_for(_BETA_QUANTILE_NS * n)) as pool:
        parts = pool.map(partial(_checked_beta_quantiles, upper=upper), *batches)
        return np.concatenate(list(parts))


def _checked_beta_quantiles(a: Floats, b: Floats, tail: Floats, upper: bool) -> Floats:
    from scipy.special import betainc, betaincc, betainccinv, betaincinv

    x: Any = (betainccinv if upper else betaincinv)(a, b, tail)
    # SciPy's inverses are far off for a few arguments, such as a = 1000 in 1.17. The check avoids
    # betaincc, which is seven times as slow; a tail too small for it goes to the bisection.
    below = betainc(a, b, x)
    is_wrong = ~(np.abs((1 - below if upper else below) - tail) <= 1e-6 * tail)
    if is_wrong.any():
        a, b, tail = a[is_wrong], b[is_wrong], tail[is_wrong]
        mass, start = betaincc if upper else betainc, np.full(len(a), float(upper))
        x[is_wrong] = last_inside(lambda x: mass(a, b, x) <= tail, start, 1 - start)
    return x


def last_inside(is_inside: Callable[[Floats], Flags], inside: Floats, outside: Floats) -> Floats:
    """By bisection, the last float on the way from each point `inside` to the one `outside`."""
    for _ in range(64):
        middle = _middle_float(inside, outside)
        if ((middle == inside) | (middle == outside)).all():
            break
        holds = is_inside(middle)
        inside, outside = np.where(holds, middle, inside), np.where(holds, outside, middle)
    return inside


def _middle_float(low: Floats, high: Floats) -> Floats:
    """The float that has as many floats between it and either end."""
    a, b = (np.where(x < 0, -1, 1) * np.abs(x).view(np.int64) for x in (low, high))
    middle = (a >> 1) + (b >> 1) + (a & b & 1)
    return np.copysign(np.abs(middle).view(np.float64), middle)
