"""Minimizing a criterion over the logarithm of a scale, with few evaluations."""

import math
from collections.abc import Callable
from functools import cache

Criterion = Callable[[float], float]

# The square of a larger scale could overflow.
_LARGEST = 240.0
_SCAN_STEP = math.log(2) / 2


def nearest_minimum(
    criterion: Criterion, start: float, least: float, step: float
) -> tuple[float, float]:
    """Walk downhill in steps, and return the place and value of a parabola's vertex.

    The answer is `least` where the criterion falls all the way there.
    """
    criterion = cache(criterion)
    start = max(start, least + step)
    low, middle, high = start - step, start, start + step
    while criterion(high) < criterion(middle) and high < _LARGEST:
        low, middle, high = middle, high, high + step * (1 + (high - start) // (4 * step))
    while criterion(low) < criterion(middle):
        if low <= least + 1e-9:
            return least, criterion(low)
        lower = low - step * (1 + (start - low) // (4 * step))
        low, middle, high = lower if lower > least + step / 4 else least, low, middle
    if high - low > 2.5 * step and criterion(middle) <= criterion(high):
        return nearest_minimum(criterion, middle, least, step)
    return _vertex(criterion, low, middle, high)


def best_minimum(criterion: Criterion, start: float, least: float, patience: int) -> float:
    """The lowest true minimum above `least`, or `least` if there is none.

    The scan goes down from above `start`, and stops `patience` steps after its best value.
    """
    criterion = cache(criterion)
    top = max(start, least + _SCAN_STEP)
    while criterion(top + _SCAN_STEP) < criterion(top) and top < _LARGEST:
        top += _SCAN_STEP * (1 + (top - start) // 2)
    places = [top + _SCAN_STEP, top]
    while places[-1] > least:
        values = [criterion(place) for place in places]
        if values.index(min(values)) < len(values) - patience:
            break
        lower = places[-1] - _SCAN_STEP
        # A last point just above `least` shows a minimum that lies close to it.
        places += [lower] if lower > least + 0.05 else [least + 0.02, least]
    minima = [
        (criterion(middle), low, middle, high)
        for high, middle, low in zip(places, places[1:], places[2:], strict=False)
        if criterion(middle) < min(criterion(low), criterion(high))
    ]
    if not minima:
        return min(places, key=criterion)
    # Parabolas on fixed steps, unlike Brent's method, respond smoothly to rounding in the sums.
    _, low, middle, high = min(minima)
    place = _vertex(criterion, low, middle, high)[0]
    return nearest_minimum(criterion, place, least, 0.02)[0]


def _vertex(criterion: Criterion, low: float, middle: float, high: float) -> tuple[float, float]:
    falling = (criterion(middle) - criterion(low)) / (middle - low)
    rising = (criterion(high) - criterion(middle)) / (high - middle)
    curvature = (rising - falling) / (high - low)
    if not 0 < curvature < math.inf:
        return middle, criterion(middle)
    shift = (low - middle) / 2 - falling / (2 * curvature)
    return middle + shift, criterion(middle) - curvature * shift**2
