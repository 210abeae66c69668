"""Statistics of sample weights. Weights of None stand for equal ones."""

import math

import numpy as np

from densest._engine.sorting import sorted_column
from densest._types import Floats, Ints


def effective_size(weights: Floats | None, n: int) -> float:
    """The sample size that rules, priors and BIC use for n rows."""
    if weights is None:
        return float(n)
    return size_from_sums(float(weights.sum()), float(np.einsum("i,i", weights, weights)))


def size_from_sums(total: float, squares: float) -> float:
    """Kish's effective sample size, (Σw)² / Σw²."""
    return total**2 / squares


def weight_by_group(groups: Ints, weights: Floats | None) -> Floats:
    """The total weight of the rows in each of the groups 0, 1, ..."""
    return np.bincount(groups, weights).astype(np.float64, copy=False)


def sort_with_weights(values: Floats, weights: Floats | None) -> tuple[Floats, Floats | None]:
    if weights is None:
        return sorted_column(np.ascontiguousarray(values)[:, None]), None
    order = np.argsort(values)
    return values[order], weights[order]


def quantile(
    ordered: Floats, probability: float, cumulative: Floats | None = None, size: float = 0.0
) -> float:
    """A quantile of sorted values, by NumPy's and R's default definition.

    Weighted values come with their `cumulative` weights and their effective `size`. They count as
    that many equal rows, each at the value that holds the middle of its weight.
    """
    if cumulative is None:
        rank, fraction = divmod(probability * (len(ordered) - 1), 1)
        rows = [int(rank), int(rank) + (fraction > 0)]
    else:
        rank, fraction = divmod(probability * (size - 1), 1)
        middles = np.minimum(np.array([rank + 0.5, rank + 1.5]) / size, 1)
        rows = np.searchsorted(cumulative, middles * cumulative[-1]).tolist()
    below, above = ordered[rows].tolist()
    gap = above - below
    if gap == math.inf:
        return below * (1 - fraction) + above * fraction
    return below + gap * fraction if fraction < 0.5 else above - gap * (1 - fraction)


def quartiles(ordered: Floats) -> list[float]:
    return [quantile(ordered, probability) for probability in (0.25, 0.5, 0.75)]


def weighted_quantile(values: Floats, weights: Floats, probability: float) -> float:
    """The least of some unsorted values with this fraction of the weight at or below it."""
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(cumulative, probability * cumulative[-1])]])
