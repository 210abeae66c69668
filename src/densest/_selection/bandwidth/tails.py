"""The held-out likelihood of kernels that are widened where samples are isolated."""

import math

import numpy as np

from densest._engine.neighbours.search import NeighbourSearch
from densest._stats import isolation
from densest._stats.covariance import whiten
from densest._stats.duplicates import DistinctRows
from densest._stats.isolation import (
    nearest_weights,
    neighbour_radii,
    possibly_isolated,
    tail_factors,
)
from densest._types import Floats, Ints


def radii_of(rows: DistinctRows, whitened: Floats, chosen: Ints) -> Floats:
    """Some rows' `neighbour_radii`, in the units of the rows' `whitened` points."""
    search = NeighbourSearch(whitened, "euclidean")
    neighbours = nearest_weights(search, rows.weights, whitened[chosen])
    return neighbour_radii(*neighbours, rows.weights.sum() / rows.size)


def widening_gain(rows: DistinctRows, covariance: Floats) -> float:
    """The mean log-density that widening gains at new rows, each halfway to a row's neighbours."""
    d = len(covariance)
    whitened, shares = whiten(rows.points, covariance), rows.weights / rows.weights.sum()
    sparse = possibly_isolated(whitened, shares * rows.size)
    factors = tail_factors(radii_of(rows, whitened, sparse), d)
    return d * float(np.sum(((factors**2 - 1) / 2 - np.log(factors)) * shares[sparse]))


def log_tail_densities(radii: Floats, log_scale: float, d: int) -> Floats:
    """About what one widened kernel gives a row whose neighbours are at these radii.

    The radii are in units of a shape, of which the bandwidth is exp(`log_scale`) times.
    """
    widths = math.exp(log_scale) * tail_factors(radii * math.exp(-log_scale), d)
    return -d * (np.log(widths) + isolation.REACH**2 / 2 + math.log(2 * math.pi) / 2)
