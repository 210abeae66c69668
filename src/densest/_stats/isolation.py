"""How far a sample is from its neighbours, and how much wider that makes its kernel."""

import math

import numpy as np

from densest._engine.neighbours.search import NeighbourSearch
from densest._engine.numbers import concatenated_ranges
from densest._engine.tree import SampleTree
from densest._types import Floats, Ints

NEIGHBOURS = 6
REACH = 1.7  # a widened kernel has its neighbours within this times √d of its standard deviations
_MANY_ROWS = 10_000  # for fewer, a search at every row costs less than ruling some out


def possibly_isolated(points: Floats, observations: Floats) -> Ints:
    """All rows but those that share a box `REACH` bandwidths wide with enough observations."""
    n = len(points)
    if n < _MANY_ROWS:
        return np.arange(n)
    tree = SampleTree(points, 4 * NEIGHBOURS, leaf_width=REACH)
    leaves = tree.nodes.leaves()
    is_wide = np.ptp(leaves.boxes, axis=1).max(axis=1) > REACH
    held = tree.nodes.reduce(observations.take(tree.nodes.order))[leaves.nodes]
    is_sparse = is_wide | (held < NEIGHBOURS + 1)
    return tree.nodes.order[concatenated_ranges(leaves.starts[is_sparse], leaves.stops[is_sparse])]


def nearest_weights(
    search: NeighbourSearch, weights: Floats, queries: Floats
) -> tuple[Floats, Floats]:
    """The distances to the nearest distinct rows, the query's own first, and their weights."""
    distances, rows = search.nearest(queries, min(NEIGHBOURS + 1, len(weights)))
    return distances, weights[rows]


def neighbour_radii(distances: Floats, weights: Floats, observation_weight: float) -> Floats:
    """The radius that holds `NEIGHBOURS` observations beside a row's own, or else that many rows.

    So a value that rounding gave to many observations has radius 0, while repeats count as one.
    """
    is_short = np.cumsum(weights[:, :-1], axis=1) < (NEIGHBOURS + 0.5) * observation_weight
    return distances[np.arange(len(distances)), is_short.sum(axis=1)]


def tail_factors(radii: Floats, d: int) -> Floats:
    """The local factors for radii in bandwidths."""
    return np.clip(radii / (REACH * math.sqrt(d)), 1, 1e100)
