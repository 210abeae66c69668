"""Direct answers at one query, in NumPy. They share no code with the library."""

import math

import numpy as np
from scipy.special import ndtr

from .shapes import BOX_EDGE

EARTH_RADIUS = 6371.0088


def ball_volume(d):
    return math.pi ** (d / 2) / math.gamma(d / 2 + 1)


def squared_distances(p, query):
    return sum((column - value) ** 2 for column, value in zip(p.columns, query, strict=True))


def _log_mean_exp(exponents, weights=None):
    top = exponents.max()
    # The clip spares the slow path of exp, and changes nothing beside a term of 1.
    terms = np.exp(np.maximum(exponents - top, -700))
    return top + math.log(np.average(terms, weights=weights))


def _log_gaussian(p, squares, weights=None):
    return _log_mean_exp(squares / (-2 * p.h**2), weights) - p.d / 2 * math.log(math.tau * p.h**2)


def log_gaussian(p, query):
    return _log_gaussian(p, squared_distances(p, query))


def gaussian(p, query):
    return math.exp(log_gaussian(p, query))


def weighted_gaussian(p, query):
    return math.exp(_log_gaussian(p, squared_distances(p, query), p.weights))


def left_out_gaussian(p, row):
    return _log_gaussian(p, np.delete(squared_distances(p, p.X[row]), row))


def _correlated_gaussian(p, query, covariance, factors=1.0):
    whitened = np.linalg.inv(np.linalg.cholesky(covariance)) @ (p.columns - query[:, None])
    total = math.exp(
        _log_mean_exp(-0.5 * (whitened**2).sum(axis=0) / factors**2 - p.d * np.log(factors))
    )
    return total / math.sqrt(np.linalg.det(math.tau * covariance))


def matrix_gaussian(p, query):
    return _correlated_gaussian(p, query, p.matrix)


def scott_gaussian(p, query):
    return _correlated_gaussian(p, query, p.h**2 * np.atleast_2d(np.cov(p.columns)))


def default_gaussian(p, query):
    return _correlated_gaussian(p, query, p.default_covariance, p.default_factors)


def adaptive_gaussian(p, query):
    variances = p.adaptive_bandwidths**2
    exponents = squared_distances(p, query) / variances + p.d * np.log(math.tau * variances)
    return math.exp(_log_mean_exp(-0.5 * exponents))


def _over_images(p, images):
    """The kernel is a product over the columns, and so is its sum over their images."""
    factors = (
        sum(np.exp(-0.5 * ((x - column) / p.h) ** 2) for x in axis) / (p.h * math.sqrt(math.tau))
        for axis, column in zip(images, p.columns, strict=True)
    )
    return math.prod(factors).mean()


def bounded_gaussian(p, query):
    shifts = 2 * BOX_EDGE * np.arange(-1, 2)
    return _over_images(p, [[*(shifts + x), *(shifts - x)] for x in query])


def periodic_gaussian(p, query):
    return _over_images(p, [x + BOX_EDGE * np.arange(-2, 3) for x in query])


def gaussian_cdf(p, query):
    return ndtr((query[0] - p.columns[0]) / p.h).mean()


def von_mises_fisher(p, query):
    (latitudes, longitudes), (latitude, longitude) = np.radians(p.columns), np.radians(query)
    across = np.cos(latitudes) * np.cos(latitude) * np.sin((longitudes - longitude) / 2) ** 2
    haversine = np.sin((latitudes - latitude) / 2) ** 2 + across
    kappa = (EARTH_RADIUS / p.h) ** 2
    mass = math.tau * p.h**2 * -math.expm1(-2 * kappa)
    return math.exp(_log_mean_exp(-2 * kappa * haversine)) / mass


def epanechnikov(p, query):
    radius = math.sqrt(p.d + 4) * p.h
    heights = np.maximum(1 - squared_distances(p, query) / radius**2, 0)
    return heights.mean() * (p.d + 2) / (2 * ball_volume(p.d) * radius**p.d)


def window_count(p, query):
    return float((np.abs(p.columns - query[:, None]) <= p.edge / 2).all(axis=0).sum())


def _kth_square(p, squares):
    """The k-th least; NaN where it is tied, since every library has its own rule for ties."""
    before, kth, after = np.sort(np.partition(squares, p.k)[: p.k + 1])[-3:]
    return kth if before * (1 + 1e-9) < kth < after * (1 - 1e-9) else math.nan


def ball_density(p, radii):
    with np.errstate(divide="ignore"):
        return p.k / (p.n * ball_volume(p.d) * radii**p.d)


def log_ball_density(p, radii):
    log_volume = p.d / 2 * math.log(math.pi) - math.lgamma(p.d / 2 + 1)
    return math.log(p.k / p.n) - log_volume - p.d * np.log(radii)


def log_knn_density(p, query):
    return log_ball_density(p, np.sqrt(_kth_square(p, squared_distances(p, query))))


def knn_density(p, query):
    return ball_density(p, np.sqrt(_kth_square(p, squared_distances(p, query))))


def default_knn_density(p, query):
    k = round(math.sqrt(p.n))
    radius = math.sqrt(np.partition(squared_distances(p, query), k - 1)[k - 1])
    return k / (p.n * ball_volume(p.d) * radius**p.d)


def knn_vote(p, query):
    squares = squared_distances(p, query)
    kth = _kth_square(p, squares)
    return math.nan if math.isnan(kth) else p.labels[squares <= kth].mean()


def histogram_counts(p, _):
    return np.histogramdd(p.X, p.settings["bins"], p.settings["range"])[0]


def normal_logpdf(p, query):
    covariance = np.atleast_2d(np.cov(p.columns, ddof=0))
    offset = query - p.columns.mean(axis=1)
    log_determinant = np.linalg.slogdet(math.tau * covariance)[1]
    return -0.5 * (offset @ np.linalg.solve(covariance, offset) + log_determinant)
