"""Rules for the width of a histogram's bins: NumPy's, extended to weights and to many columns."""

import math

import numpy as np

from densest._engine.caching import cached
from densest._stats.rounding import differ_only_by_rounding, lattice_step
from densest._stats.weights import effective_size, quantile, sort_with_weights
from densest._types import Floats

RULES = ("auto", "fd", "doane", "scott", "stone", "rice", "sturges", "sqrt")

# A rule gives a column at most this many even bins, or one for each row if that is more.
MOST_EVEN_BINS = 10_000
# Wider than this many interquartile ranges, an `auto` bin owes its width to outliers.
WIDEST_BIN = 16


class SortedColumn:
    """The values of one column that lie in range, with their weights."""

    def __init__(self, values: Floats, weights: Floats | None) -> None:
        if weights is not None:
            weights = None if weights.min() == weights.max() else weights / weights.max()
        self.values, self.weights = sort_with_weights(values, weights)
        self.size = effective_size(self.weights, len(values))
        self.low, self.high = float(self.values[0]), float(self.values[-1])
        self.span = self.high - self.low
        self.is_constant = differ_only_by_rounding(self.low, self.high)

    @cached
    def weight_below(self) -> Floats:
        """The weight before each value, and last the total."""
        if self.weights is None:
            return np.arange(len(self.values) + 1.0)
        return np.append(0, np.cumsum(self.weights))

    def quartiles(self) -> tuple[float, float]:
        cumulative = None if self.weights is None else self.weight_below[1:]
        low, high = (quantile(self.values, each, cumulative, self.size) for each in (0.25, 0.75))
        return low, high

    def moments(self, *powers: int) -> list[float]:
        """Central moments in units of the span, in which no power overflows."""
        scaled = (self.values - self.low) / self.span
        scaled -= np.average(scaled, weights=self.weights)
        return [float(np.average(scaled**power, weights=self.weights)) for power in powers]

    def std(self) -> float:
        return self.span * math.sqrt(self.moments(2)[0])


def rule_edges(rule: str, column: SortedColumn, d: int, ends: Floats, growth: float) -> Floats:
    """Edges for one of d columns; `ends` are the range, with ±inf where the data sets an end.

    The column may be a random part of data whose effective size is `growth` times its own.
    """
    low = column.low if ends[0] == -math.inf else float(ends[0])
    high = column.high if ends[1] == math.inf else float(ends[1])
    width = 0.0 if column.is_constant else _width(rule, column, d, low, high, growth)
    if width == 0:
        return np.array([low, high])
    # On rounded data, bins narrower than a step are often empty. Up to two steps wide, they hold
    # one value and two in turn.
    step = lattice_step(column.values, width / 2 if rule == "auto" else width)
    if step is not None:
        return _edges_around(column, step, ends)
    count = (high - low) / width
    if count > max(MOST_EVEN_BINS, len(column.values)):
        return _edges_around(column, width, ends)
    if rule == "auto":  # a whole count must not gain a bin by rounding, in some units only
        count *= 1 - 1e-12
    return _increasing(np.linspace(low, high, math.ceil(count) + 1))


def _width(
    rule: str, column: SortedColumn, d: int, low: float, high: float, growth: float
) -> float:
    n, span = column.size * growth, column.span
    lower_quartile, upper_quartile = column.quartiles()
    iqr = upper_quartile - lower_quartile
    match rule:
        case "sqrt":
            return span / math.sqrt(n)
        case "sturges":
            return span / (math.log2(n) + 1)
        case "rice":
            return span / (2 * n ** (1 / 3))
        case "scott":
            return (24 * math.sqrt(math.pi) / n) ** (1 / 3) * column.std()
        case "fd":
            return 2 * iqr * n ** (-1 / 3)
        case "doane":
            variance, third = column.moments(2, 3)
            if n <= 2 or variance < 1e-200:
                return 0.0
            skew = abs(third) / variance**1.5 / math.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
            return span / (1 + math.log2(n) + math.log2(1 + skew))
        case "stone":
            return span / (_cross_validated_count(column, low, high) * growth ** (1 / 3))
    if d == 1:
        robust = 2 * iqr * n ** (-1 / 3)
        width = min(max(robust, span / math.sqrt(n) / 2), span / (math.log2(n) + 1))
    else:
        factor = 3.5 * n ** (-1 / (d + 2))
        width, robust = factor * column.std(), factor * iqr / 1.349
    is_tied = differ_only_by_rounding(lower_quartile, upper_quartile)
    return robust if width > WIDEST_BIN * iqr and not is_tied else width


def _cross_validated_count(column: SortedColumn, low: float, high: float) -> int:
    """Stone's rule: the count with the least leave-one-out estimate of the squared error."""
    below = column.weight_below

    def error(count: int) -> float:
        cuts = np.searchsorted(column.values, np.linspace(low, high, count + 1))
        cuts[-1] = len(column.values)
        probabilities = np.diff(below[cuts]) / below[-1]
        return (2 - (column.size + 1) * np.square(probabilities).sum()) * count

    return min(range(1, max(100, int(math.sqrt(column.size))) + 1), key=error)


def _edges_around(column: SortedColumn, width: float, ends: Floats) -> Floats:
    """Bins of this width, centred on the middle value, with each run of empty ones made one."""
    middle = column.values[len(column.values) // 2]
    with np.errstate(over="ignore"):
        places = np.rint((column.values - middle) / width)
        places = places[np.append(True, places[1:] != places[:-1])]
        edges = middle + width * np.stack([places - 0.5, places + 0.5], axis=1).ravel()
    # Far enough out, a bin is narrower than the spacing of floats.
    edges = edges[np.isfinite(edges)]
    first = min(edges[0], column.low) if ends[0] == -math.inf else ends[0]
    last = max(edges[-1], column.high) if ends[1] == math.inf else ends[1]
    margin = width / 1000  # no sliver of a bin beside an end
    inner = edges[(edges > first + margin) & (edges < last - margin)]
    return _increasing(np.concatenate([[first], inner, [last]]))


def _increasing(edges: Floats) -> Floats:
    return edges[np.append(True, edges[1:] > edges[:-1])]
