"""The plug-in rules for one column: Sheather and Jones (1991), and Botev et al. (2010).

Each estimates the roughness of the density with a pilot bandwidth that depends on the answer h,
and so solves h = T(h). T increases with h, so moving from h to T(h) never passes a root.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from densest._engine.sums.boundary.boundary import Boundary
from densest._selection.bandwidth.roughness import Roughness
from densest._stats.duplicates import DistinctRows
from densest._stats.moments import weighted_moments
from densest._stats.weights import quantile

Equation = Callable[[float], float]

_ISJ_STAGES = 7
# Both rules tend to smooth too much. Set on the Marron–Wand densities.
_AUTO_FACTOR = 0.95
# A search moves by at least this factor, so two roots closer than that may be missed.
_LEAST_MOVE = 1.1
# In units of the column's scale. Smaller distances are lost in standardizing.
_SMALLEST = 1e-15


def plug_in_bandwidth(rule: str, rows: DistinctRows, least: float, boundary: Boundary) -> float:
    """The bandwidth of a sorted, standardized column by `sj`, `isj`, or `auto`, the smaller one."""
    distinct = replace(rows, points=rows.points[:, 0])
    size = max(distinct.size, 2.0)
    variance = weighted_moments(distinct.points[:, None], distinct.weights).covariance[0, 0]
    std = max(math.sqrt(variance * size / (size - 1)), _SMALLEST)
    roughness = Roughness(distinct.points, distinct.weights, boundary.low[0], boundary.high[0])
    least = max(least, _SMALLEST)
    # Three times the bandwidth of the smoothest density with this variance (Terrell, 1990).
    most = max(3 * 1.144 * std * size**-0.2, least)

    scale = min(std, _interquartile_range(distinct, size) / 1.349 or std)
    sj = _sheather_jones(roughness, size, max(scale, _SMALLEST), least, most)
    if rule == "sj" or (rule == "auto" and sj is None):
        return sj or least
    equation = _botev_equation(roughness, size)
    # Roots of the two rules are seldom far apart, and finer binning costs more.
    start = max((sj or least) / 32, least)
    isj = _first_root(equation, start, least, sj if sj and rule == "auto" else most)
    return max((_AUTO_FACTOR if rule == "auto" else 1) * (isj or sj or least), least)


def _interquartile_range(distinct: DistinctRows, size: float) -> float:
    cumulative = np.cumsum(distinct.weights)
    low, high = (quantile(distinct.points, each, cumulative, size) for each in (0.25, 0.75))
    return high - low


def _sheather_jones(
    roughness: Roughness, size: float, scale: float, least: float, most: float
) -> float | None:
    """The largest root above `least`."""
    a, b = 1.24 * scale * size ** (-1 / 7), 1.23 * scale * size ** (-1 / 9)
    pilot = 1.357 * b * (roughness(2, a) / roughness(3, b)) ** (1 / 7) * a ** (-5 / 7)

    def equation(h: float) -> float:
        g = pilot * h ** (5 / 7)
        # As in the paper, pairs are averaged over n (n - 1).
        return _best_bandwidth(roughness(2, g) * size / (size - 1), g, size)

    h = max(min(most, 3 * 1.144 * scale * size**-0.2), least)
    if equation(h) < h:
        return _root_towards(equation, h, least)
    return _root_towards(equation, h, most) or most


def _botev_equation(roughness: Roughness, size: float) -> Equation:
    """h ↦ √(ξ γ^[7](h²)) in the paper's terms, where a pilot's variance is 2t."""
    stages = []
    for order in range(_ISJ_STAGES - 1, 1, -1):
        at_zero = math.prod(range(1, 2 * order, 2)) / math.sqrt(2 * math.pi)
        stages.append((order, 2 * (1 + 0.5 ** (order + 0.5)) / 3 * at_zero / size))

    def equation(h: float) -> float:
        g = math.sqrt(2) * h
        for order, constant in stages:
            g *= math.sqrt(2) * (constant / roughness(order + 1, g)) ** (1 / (2 * order + 3))
        return _best_bandwidth(roughness(2, g), g, size)

    return equation


def _best_bandwidth(roughness: float, pilot: float, size: float) -> float:
    """The minimum of the asymptotic mean integrated squared error, given pilot⁵ ∫ f″²."""
    return pilot * (2 * math.sqrt(math.pi) * size * roughness) ** -0.2


def _first_root(equation: Equation, start: float, least: float, most: float) -> float | None:
    """The smallest root above `least` at which T(h) - h turns negative."""
    h = start
    if equation(h) < h:
        if root := _root_towards(equation, h, least):
            return root
        # T(h) < h all the way down, which rounding causes. Skip that range, and search above it.
        while equation(h) < h:
            h *= _LEAST_MOVE
            if h >= most:
                return None
    return _root_towards(equation, h, most)


def _root_towards(equation: Equation, h: float, limit: float) -> float | None:
    """The first root from h towards `limit`, which is the side that T(h) lies on."""
    from scipy.optimize import brentq

    rising = limit > h
    target = equation(h)
    while h != limit:
        previous = h
        if rising:
            h = min(max(target, h * _LEAST_MOVE), limit)
        else:
            h = max(min(target, h / _LEAST_MOVE), limit)
        target = equation(h)
        if (target >= h) != rising:
            return float(brentq(lambda x: equation(x) - x, previous, h, xtol=1e-10 * h))
    return None
