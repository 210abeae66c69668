"""Entropy, mutual information and divergence from nearest neighbours, on points without ties.

A point's weight is its number of repeats. The density of all rows is then that of the points times
their local mean weight, and the second factor is estimated on its own.
"""

import math

import numpy as np
from scipy.special import digamma, ndtri

from densest._engine.neighbours.radii import count_closer, neighbour_distances
from densest._engine.neighbours.search import Balls, NeighbourSearch
from densest._types import Floats, Ints

_WEIGHT_NEIGHBOURS = 100  # the logarithm of a mean of so many weights has little bias


def mean_digamma(counts: Ints, weights: Floats | None = None) -> float:
    totals = np.bincount(counts, weights)[1:]
    return float((totals * digamma(np.arange(1.0, len(totals) + 1))).sum() / totals.sum())


def normal_scores(points: Floats) -> Floats:
    scores = np.empty_like(points)
    quantiles = ndtri((np.arange(len(points)) + 0.5) / len(points))
    np.put_along_axis(scores, points.argsort(axis=0), quantiles[:, None], axis=0)
    return scores


def entropy(points: Floats, scores: Floats, weights: Floats, k: int) -> float:
    """Kozachenko and Leonenko's estimate, for each column and for their normal `scores`.

    The scores have no bounds or long tails, and whitening removes most of their dependence. Each
    of those would bias the estimate in several columns.
    """
    logs = sum(_log_densities(column[:, None].copy(), k) for column in points.T)
    if points.shape[1] > 1:
        factor = np.linalg.cholesky(np.cov(scores.T))
        logs += (
            _log_densities(scores @ np.linalg.inv(factor).T, k) - np.log(factor.diagonal()).sum()
        )
        logs += (scores**2 + math.log(2 * math.pi)).sum(axis=1) / 2
    return -float(np.average(logs, weights=weights)) - _log_weight_gain(scores, weights, weights)


def mutual_information(x: Floats, y: Floats, k: int, weights: Floats | None = None) -> float:
    """Kraskov, Stögbauer and Grassberger's first estimate. It can be negative."""
    joint = np.hstack([x, y])
    radii = neighbour_distances(joint, k, "chebyshev")
    estimate = float(digamma(len(joint)) + digamma(k))
    for side in (x, y):
        estimate -= mean_digamma(count_closer(side, side, radii, "chebyshev"), weights)
    if weights is not None:
        gains = [_log_weight_gain(points, weights, weights) for points in (joint, x, y)]
        estimate += gains[0] - gains[1] - gains[2]
    return estimate


def divergence(points: Floats, of_p: Floats, of_q: Floats, k: int) -> float:
    """Wang, Kulkarni and Verdú's estimate, from each point's weight in P and in Q.

    A ball's size is its count of all points, and not its volume. So only the ratio of the
    densities must be smooth, and the points may lie on a lattice or a surface.
    """
    return _mean_log_share(points, of_p, of_p, k) - _mean_log_share(points, of_q, of_p, k)


def _mean_log_share(points: Floats, weights: Floats, query_weights: Floats, k: int) -> float:
    """The mean logarithm of one table's density over that of all points, less a constant."""
    samples, queries, own_rows = _samples_and_queries(points, weights, query_weights)
    radii = NeighbourSearch(samples, "euclidean").nearest(queries, k, own_rows)[0][:, -1]
    # The query is among these, and so makes up for its k-th neighbour.
    sizes = count_closer(points, queries, radii, "euclidean")
    shares = query_weights[query_weights > 0]
    return (
        _log_weight_gain(points, weights, query_weights)
        - mean_digamma(sizes, shares)
        - float(np.average(digamma(len(samples) + (own_rows < 0)), weights=shares))
    )


def _log_densities(points: Floats, k: int) -> Floats:
    n, d = points.shape
    log_unit_ball = d / 2 * math.log(math.pi) - math.lgamma(d / 2 + 1)
    log_radii = np.log(neighbour_distances(points, k, "euclidean"))
    return digamma(k) - digamma(n) - log_unit_ball - d * log_radii


def _log_weight_gain(points: Floats, weights: Floats, query_weights: Floats) -> float:
    """The mean logarithm of the local mean weight over the overall one."""
    kept = weights[weights > 0]
    if kept.min() == kept.max():
        return 0.0
    samples, queries, own_rows = _samples_and_queries(points, weights, query_weights)
    search = NeighbourSearch(samples, "euclidean", weights=kept / kept.mean())
    count = min(_WEIGHT_NEIGHBOURS, len(samples) // 2)
    gains = search.map_balls(_mean_weights, queries, count, own_rows)
    return float(np.average(np.log(gains), weights=query_weights[query_weights > 0]))


def _mean_weights(balls: Balls) -> Floats:
    return np.divide(balls.inside_weight + balls.surface_weight, balls.inside + balls.surface)


def _samples_and_queries(
    points: Floats, weights: Floats, query_weights: Floats
) -> tuple[Floats, Floats, Ints]:
    """The points of positive weight of each kind, and each query's row in the samples, or -1."""
    is_sample, is_query = weights > 0, query_weights > 0
    own_rows = np.where(is_sample, is_sample.cumsum() - 1, -1)
    return points[is_sample], points[is_query], own_rows[is_query]
