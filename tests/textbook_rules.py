"""The bandwidth rules as their papers state them, by direct sums over all pairs."""

import math

import numpy as np
from numpy.polynomial.hermite_e import hermeval
from scipy.optimize import brentq, minimize_scalar
from scipy.special import logsumexp


def shares_of(weights, n):
    return np.full(n, 1 / n) if weights is None else weights / weights.sum()


def roughness(x, shares, order, pilot, bounds=()):
    """The estimate of ∫ (f^(order))², with the samples mirrored in up to two bounds."""
    images = [x] + [2 * wall - x for wall in bounds]
    if len(bounds) == 2:
        period = 2 * (bounds[1] - bounds[0])
        images = [image + k * period for image in images[:2] for k in range(-3, 4)]
    total = 0.0
    for image in images:
        u = (x[:, None] - image) / pilot
        total += shares @ (hermeval(u, [0] * (2 * order) + [1]) * np.exp(-(u**2) / 2)) @ shares
    return (-1) ** order * total / (math.sqrt(2 * math.pi) * pilot ** (2 * order + 1))


def roots(function, low, high):
    """Where a function turns from positive to negative, lowest first."""
    grid = np.geomspace(low, high, 30)
    signs = np.array([function(h) > 0 for h in grid])
    return [brentq(function, *grid[i : i + 2]) for i in np.flatnonzero(signs[:-1] & ~signs[1:])]


def sheather_jones(x, bounds=()):
    n, shares = len(x), shares_of(None, len(x))
    scale = min(x.std(ddof=1), np.subtract(*np.percentile(x, [75, 25])) / 1.349)
    second = roughness(x, shares, 2, 1.24 * scale * n ** (-1 / 7), bounds)
    third = roughness(x, shares, 3, 1.23 * scale * n ** (-1 / 9), bounds)

    def excess(h):
        pilot = 1.357 * (second / third) ** (1 / 7) * h ** (5 / 7)
        estimate = roughness(x, shares, 2, pilot, bounds) * n / (n - 1)
        return (2 * math.sqrt(math.pi) * n * estimate) ** -0.2 - h

    return roots(excess, scale / 100, scale * 1.2)[-1]


def botev(x, weights=None):
    shares = shares_of(weights, len(x))
    n = 1 / (shares**2).sum()

    def excess(h):
        t = h**2
        for s in range(6, 1, -1):
            estimate = roughness(x, shares, s + 1, math.sqrt(2 * t))
            odd = math.prod(range(1, 2 * s, 2))
            t = (1 + 0.5 ** (s + 0.5)) / 3 * odd / (n * math.sqrt(math.pi / 2) * estimate)
            t **= 2 / (3 + 2 * s)
        estimate = roughness(x, shares, 2, math.sqrt(2 * t))
        return (2 * n * math.sqrt(math.pi) * estimate) ** -0.2 - h

    return roots(excess, x.std() / 100, x.std())[0]


def cross_validated(rule, X, weights=None):
    """The multiple of the data's covariance with the lowest local minimum of the criterion."""
    (n, d), shares = X.shape, shares_of(weights, len(X))
    shape = np.atleast_2d(np.cov(X.T, aweights=shares))
    whitened = np.linalg.solve(np.linalg.cholesky(shape), X.T).T
    squares = ((whitened[:, None] - whitened) ** 2).sum(axis=2)
    others = shares * (1 - np.eye(n))

    def criterion(h):
        if rule == "mlcv":
            return d * math.log(h) - shares @ logsumexp(-squares / (2 * h**2), axis=1, b=others)
        integral = shares @ np.exp(-squares / (4 * h**2)) @ shares / 2 ** (d / 2)
        left_out = shares @ (np.exp(-squares / (2 * h**2)) * others).sum(axis=1)
        return (integral - 2 * left_out / (1 - (shares**2).sum())) / h**d

    grid = np.geomspace(0.03, 3, 40)
    values = np.array([criterion(h) for h in grid])
    dips = 1 + np.flatnonzero(values[1:-1] < np.minimum(values[:-2], values[2:]))
    best = dips[values[dips].argmin()]
    return minimize_scalar(criterion, tuple(grid[best - 1 : best + 2])).x ** 2 * shape
