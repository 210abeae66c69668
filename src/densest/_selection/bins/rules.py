"""Rules for the width of a histogram's bins: NumPy's, extended to weights and to many columns."""

import math

import numpy as np

from densest._engine.caching import cached
from densest._stats.recording import Recording
from densest._stats.rounding import differ_only_by_rounding
from densest._stats.weights import effective_size, quantile, sort_with_weights
from densest._types import Floats

RULES = ("auto", "fd", "doane", "scott", "stone", "rice", "sturges", "sqrt")

# A rule gives a column at most this many even bins, or one for each value if that is more.
MOST_EVEN_BINS = 10_000
# An `auto` bin this many times as wide as the quartiles ask for owes its width to outliers.
OUTLIER_RATIO = 2
# With more values a bin holds so many steps that one more does not show, as in float32.
MOST_ROUNDED_VALUES = 1 << 17


class SortedColumn:
    """The values of one column that lie in range, with their weights and their rounding."""

    def __init__(self, recording: Recording, index: int) -> None:
        samples = recording.samples
        self.distinct = recording.column_values[index]
        is_fine = len(self.distinct.points) > MOST_ROUNDED_VALUES
        self.step = 0.0 if is_fine else float(recording.steps[index])
        if self.step and len(self.distinct.points) > 1:
            # Heaps may set the recording's step, but a histogram shows a lattice that is filled.
            usual_gap = float(np.median(self.gaps))
            self.step = usual_gap if self.lies_on_lattice(usual_gap) else self.step
        self.low, self.high = samples.box[:, index].tolist()
        self.span = self.high - self.low
        self.is_constant = differ_only_by_rounding(self.low, self.high)
        self.weights: Floats | None
        if samples.weights is None or samples.sampling.has_counts:
            self.values, counts = self.distinct.points, self.distinct.counts
            self.rows = float(counts.sum())
            self.weights = None if counts.min() == counts.max() == 1 else counts
        else:
            self.values, self.weights = sort_with_weights(samples.points[:, index], samples.weights)
            self.rows = effective_size(samples.weights, samples.n)

    @cached
    def gaps(self) -> Floats:
        return np.diff(self.distinct.points)

    def lies_on_lattice(self, step: float) -> bool:
        multiples = np.minimum(self.gaps, 1000 * step) / step  # a wider gap may be any multiple
        return bool((abs(multiples - np.maximum(np.rint(multiples), 1)) < 0.01).all())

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
    rule: str, column: SortedColumn, d: int, ends: Floats, n: float, growth: float
) -> Floats:
    """Edges for one of d columns; `ends` are the range, with ±inf where the data sets an end.

    The column may be a random part of the data, whose effective size `n` is `growth` times its own.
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
            _cross_validated_count(column, low, high, n / growth) * growth ** (1 / 3)
        )
    else:
        width = _named_width(rule, column, n)
    if width == 0:
        return np.array([low, high])
    # On rounded data, bins of 2.3 steps would hold two values and three in turn. A named rule keeps
    # its width, unless that leaves bins empty between the values.
    if column.step and (rule == "auto" or width < column.step):
        return _edges_of_whole_steps(column, width, ends)
    count = (high - low) / width
    if has_outliers or count > max(MOST_EVEN_BINS, len(column.distinct.points)):
        edges = _occupied_edges(column, column.quantile(0.5) - width / 2, width)
        return _within(edges, column, ends, width)
    if rule == "auto":  # a whole count must not gain a bin by rounding, in some units only
        count *= 1 - 1e-12
    return _increasing(np.linspace(low, high, math.ceil(count) + 1))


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


def _edges_of_whole_steps(column: SortedColumn, widest: float, ends: Floats) -> Floats:
    """Bins of as many whole rounding steps as fit in `widest`, and at least one."""
    values, counts, step = column.distinct.points, column.distinct.counts, column.step
    steps = max(float(np.floor(min(widest / step, 1e300) + 1e-6)), 1)
    # The commonest value is on the lattice. The lowest may be a stray, or too far out to add to.
    commonest = float(values[counts.argmax()])
    steps_below = np.rint(min((commonest - column.low) / step, 1e300)) % steps
    edges = _increasing(
        _occupied_edges(column, commonest - (steps_below + 0.5) * step, steps * step)
    )
    # The last bin ends with the values. If that leaves under half of it, it joins the one before.
    edges[-1] = min(edges[-1], column.high + step / 2)
    if len(edges) > 2 and edges[-1] - edges[-3] < (1.5 * steps - 0.1) * step:
        edges = np.delete(edges, -2)
    if not column.lies_on_lattice(step):
        edges = _moved_halfway(column, edges)
    return _within(edges, column, ends, step)


def _moved_halfway(column: SortedColumn, edges: Floats) -> Floats:
    """For uneven steps, as after a change of units or a logarithm.

    The cells of two repeated values meet halfway, unless the gap has room for a missing value.
    """
    values, counts, gaps = column.distinct.points, column.distinct.counts, column.gaps
    beside = np.minimum(np.append(math.inf, gaps[:-1]), np.append(gaps[1:], math.inf))
    are_neighbours = (gaps / 1.9 < beside) & (np.minimum(counts[:-1], counts[1:]) > 1)
    places = np.clip(np.searchsorted(values, edges) - 1, 0, len(gaps) - 1)
    halfway = values[places] + gaps[places] / 2
    halfway[[0, -1]] = values[0] - gaps[0] / 2, values[-1] + gaps[-1] / 2
    return np.where(are_neighbours[places], halfway, edges)


def _occupied_edges(column: SortedColumn, origin: float, width: float) -> Floats:
    """Edges at whole widths from `origin`. If most bins are empty, each run of those is one bin."""
    with np.errstate(over="ignore", invalid="ignore"):
        places = _increasing(np.floor((column.distinct.points - origin) / width))
        if places[-1] - places[0] < 2 * len(places):
            places = np.arange(places[0], places[-1] + 1)
        edges = origin + width * np.stack([places, places + 1], axis=1).ravel()
    # Far enough out, a bin is narrower than the spacing of floats.
    return edges[np.isfinite(edges)]


def _within(edges: Floats, column: SortedColumn, ends: Floats, width: float) -> Floats:
    """The edges, cut or stretched to the range, or else made to hold every value."""
    first = min(edges[0], column.low) if ends[0] == -math.inf else ends[0]
    last = max(edges[-1], column.high) if ends[1] == math.inf else ends[1]
    margin = width / 1000  # no sliver of a bin beside an end
    inner = edges[(edges > first + margin) & (edges < last - margin)]
    return _increasing(np.concatenate([[first], inner, [last]]))


def _increasing(edges: Floats) -> Floats:
    return edges[np.append(True, edges[1:] > edges[:-1])]
