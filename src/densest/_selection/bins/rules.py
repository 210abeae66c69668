"""Rules for the width of a histogram's bins: NumPy's, extended to weights and to many columns."""

import math

import numpy as np

from densest._engine.caching import cached
from densest._selection.bins.placement import Lattice, increasing, occupied_edges
from densest._selection.bins.ties import Ties
from densest._stats.rounding import differ_only_by_rounding
from densest._stats.samples import Samples
from densest._stats.weights import effective_size, quantile, sort_with_weights
from densest._types import Floats

RULES = ("auto", "fd", "doane", "scott", "stone", "rice", "sturges", "sqrt")

# A rule gives a column at most this many even bins, or one for each value if that is more.
MOST_EVEN_BINS = 10_000
# An `auto` bin this many times as wide as the quartiles ask for owes its width to outliers.
OUTLIER_RATIO = 2
# From further away than this many bins, edges would be rounded too coarsely.
_FARTHEST_ORIGIN = 1e6


class SortedColumn:
    """The values of one column that lie in range, with their weights and their rounding."""

    def __init__(self, samples: Samples, index: int, ties: Ties) -> None:
        self.low, self.high = samples.box[:, index].tolist()
        self.span = self.high - self.low
        self.is_constant = differ_only_by_rounding(self.low, self.high)
        self.weights: Floats | None
        is_tied, has_counts = ties.in_columns[index], samples.sampling.has_counts
        self.lattice = Lattice(ties.recording, index) if is_tied and not self.is_constant else None
        if is_tied and (samples.weights is None or has_counts):
            distinct = ties.recording.column_values[index]
            self.values, self.weights = distinct.points, distinct.counts
            self.rows = float(distinct.counts.sum())
        else:
            self.values, self.weights = sort_with_weights(samples.points[:, index], samples.weights)
            self.rows = effective_size(samples.weights, samples.n)

    @cached
    def weight_below(self) -> Floats:
        """The weight before each value, and last the total."""
        if self.weights is None:
            return np.arange(len(self.values) + 1.0)
        return np.append(0, np.cumsum(self.weights))

    def quantile(self, probability: float) -> float:
        cumulative = None if self.weights is None else self.weight_below[1:]
        return quantile(self.values, probability, cumulative, max(self.rows, 1))

    def bulk_spread(self) -> float:
        """The interquartile range, or if one value fills it, the other rows' median distance."""
        low, high = self.quantile(0.25), self.quantile(0.75)
        if not differ_only_by_rounding(low, high):
            return high - low
        is_other = (self.values < low) | (self.values > high)
        if not is_other.any():
            return self.span
        weights = None if self.weights is None else self.weights[is_other]
        distances = abs(self.values[is_other] - low)
        return float(np.quantile(distances, 0.5, weights=weights, method="inverted_cdf"))

    def moments(self, *powers: int) -> list[float]:
        """Central moments in units of the span, in which no power overflows."""
        scaled = (self.values - self.low) / self.span
        scaled -= np.average(scaled, weights=self.weights)
        return [float(np.average(scaled**power, weights=self.weights)) for power in powers]

    def std(self) -> float:
        return self.span * math.sqrt(self.moments(2)[0])


def rule_edges(
    rule: str, column: SortedColumn, d: int, ends: Floats, n: float, size_ratio: float
) -> Floats:
    """Edges for one of d columns; `ends` are the range, with ±inf where the data sets an end.

    The column may be a random part of the data, whose effective size `n` is `size_ratio` times
    its own.
    """
    low = column.low if ends[0] == -math.inf else float(ends[0])
    high = column.high if ends[1] == math.inf else float(ends[1])
    has_outliers = False
    if column.is_constant:
        width = 0.0
    elif rule == "auto":
        width, has_outliers = _automatic_width(column, d, n)
    elif rule == "stone":
        width = column.span / (
            _cross_validated_count(column, low, high, n / size_ratio) * size_ratio ** (1 / 3)
        )
    else:
        width = _named_width(rule, column, n)
    if width == 0:
        return np.array([low, high])
    count = max((high - low) / width, 1)
    if rule == "auto":  # a whole count must not gain a bin by rounding, in some units only
        count *= 1 - 1e-12
    # Equal bins fill the range, unless most of them would lie empty before an outlier.
    fills_range = not has_outliers and count <= max(MOST_EVEN_BINS, len(column.values))
    lattice = column.lattice
    # On rounded data a named rule keeps its width, unless that leaves bins empty between values.
    if lattice and lattice.step and (rule == "auto" or width < lattice.step):
        if fills_range:  # stay as close to those edges as whole steps allow
            width = (high - low + lattice.step) / math.ceil(count)
        return _within(lattice.edges(width), column, ends, lattice.step)
    if fills_range:
        return increasing(np.linspace(low, high, math.ceil(count) + 1))
    median = column.quantile(0.5)
    origin = column.low if median - column.low < _FARTHEST_ORIGIN * width else median - width / 2
    return _within(occupied_edges(column.values, origin, width), column, ends, width)


def _automatic_width(column: SortedColumn, d: int, n: float) -> tuple[float, bool]:
    """Also whether outliers had to be ignored."""
    if d == 1:
        robust = 2 * column.bulk_spread() * n ** (-1 / 3)
        least, most = _named_width("sqrt", column, n) / 2, _named_width("sturges", column, n)
        width = min(max(_named_width("fd", column, n), least), most)
    else:
        factor = 3.5 * n ** (-1 / (d + 2))
        width, robust = factor * column.std(), factor * column.bulk_spread() / 1.349
    return (robust, True) if width > OUTLIER_RATIO * robust else (width, False)


def _named_width(rule: str, column: SortedColumn, n: float) -> float:
    span = column.span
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
            return 2 * (column.quantile(0.75) - column.quantile(0.25)) * n ** (-1 / 3)
    variance, third = column.moments(2, 3)  # Doane's rule
    if n <= 2 or variance < 1e-200:
        return 0.0
    skew = abs(third) / variance**1.5 / math.sqrt(6 * (n - 2) / (n + 1) / (n + 3))
    return span / (1 + math.log2(n) + math.log2(1 + skew))


def _cross_validated_count(column: SortedColumn, low: float, high: float, n: float) -> int:
    """Stone's rule: the count with the least leave-one-out estimate of the squared error."""
    below = column.weight_below

    def error(count: int) -> float:
        cuts = np.searchsorted(column.values, np.linspace(low, high, count + 1))
        cuts[-1] = len(column.values)
        probabilities = np.diff(below[cuts]) / below[-1]
        return (2 - (n + 1) * np.square(probabilities).sum()) * count

    return min(range(1, max(100, int(math.sqrt(min(n, 1e7)))) + 1), key=error)


def _within(edges: Floats, column: SortedColumn, ends: Floats, width: float) -> Floats:
    """The edges, cut or stretched to the range, or else made to hold every value."""
    first = min(edges[0], column.low) if ends[0] == -math.inf else ends[0]
    last = max(edges[-1], column.high) if ends[1] == math.inf else ends[1]
    margin = width / 1000  # no sliver of a bin beside an end
    inner = edges[(edges > first + margin) & (edges < last - margin)]
    return increasing(np.concatenate([[first], inner, [last]]))
