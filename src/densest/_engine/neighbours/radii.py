"""Each sample's distance to its k-th neighbour, and the samples that are closer than a radius."""

import numpy as np

from densest._compiled import radius_counts
from densest._engine import costs
from densest._engine.neighbours.search import NeighbourSearch
from densest._engine.sorting import sorted_column
from densest._engine.threads import threads_for
from densest._types import Floats, Ints


def neighbour_distances(samples: Floats, k: int, metric: str) -> Floats:
    """The distance from each sample to the k-th nearest of the others."""
    return NeighbourSearch(samples, metric).nearest(samples, k, np.arange(len(samples)))[0][:, -1]


def count_closer(samples: Floats, queries: Floats, radii: Floats, metric: str) -> Ints:
    """The samples strictly within each query's radius. A query's equals count at any radius."""
    if samples.shape[1] == 1:
        threads = threads_for(2 * len(queries) * costs.RANK_NS)
        ordered, limits = sorted_column(samples), np.nextafter(radii, 0)
        return radius_counts.count_within(ordered, queries.ravel(), limits, threads)
    balls = NeighbourSearch(samples, metric).balls_of_radii(queries, radii)
    return np.where(balls.inside, balls.inside, balls.surface).astype(np.int64)
