"""Plain direct sums in long double. They share no code with the library."""

from functools import cache

import mpmath
import numpy as np

LONG = np.longdouble
PROFILES = {
    "tophat": lambda r: r * 0 + 1,
    "epanechnikov": lambda r: 1 - r**2,
    "biweight": lambda r: (1 - r**2) ** 2,
    "triweight": lambda r: (1 - r**2) ** 3,
    "triangular": lambda r: 1 - r,
    "tricube": lambda r: (1 - r**3) ** 3,
    "cosine": lambda r: (
        mpmath.cospi(r / 2) if isinstance(r, mpmath.mpf) else np.sin((1 - r) * np.arcsin(LONG(1)))
    ),
}
KERNELS = ["gaussian", *PROFILES, "exponential"]


@cache
def radius_and_log_peak(kernel, d):
    """What gives a kernel unit covariance and mass 1, by radial quadrature."""
    with mpmath.workdps(30):
        half = mpmath.mpf(d) / 2
        if kernel == "gaussian":
            return LONG(1), LONG(str(-half * mpmath.log(2 * mpmath.pi)))
        if kernel == "exponential":
            mass, second = mpmath.gamma(d), mpmath.gamma(d + 2)
        else:
            mass = mpmath.quad(lambda r: r ** (d - 1) * PROFILES[kernel](r), [0, 1])
            second = mpmath.quad(lambda r: r ** (d + 1) * PROFILES[kernel](r), [0, 1])
        radius = mpmath.sqrt(d * mass / second)
        sphere = 2 * mpmath.pi**half / mpmath.gamma(half)
        return LONG(str(radius)), LONG(str(-mpmath.log(sphere * mass * radius**d)))


def as_table(points):
    points = np.asarray(points, LONG)
    return points.reshape(len(points), -1)


def log_kernel_sum(
    samples, queries, whitening, kernel="gaussian", weights=None, factors=None, leave_out=None
):
    """log Σ w f^-d K(A (q - x) / f)."""
    samples, queries, whitening = as_table(samples), as_table(queries), np.asarray(whitening, LONG)
    n, d = samples.shape
    factors = np.ones(n, LONG) if factors is None else np.asarray(factors, LONG)
    radius, log_peak = radius_and_log_peak(kernel, d)
    result = np.empty(len(queries), LONG)
    with np.errstate(divide="ignore"):
        heights = log_peak - d * np.log(factors)
        if weights is not None:
            heights = heights + np.log(np.asarray(weights, LONG))
        for i, query in enumerate(queries):
            r = np.sqrt((((query - samples) @ whitening.T) ** 2).sum(axis=1)) / (radius * factors)
            if kernel in PROFILES:
                logs = np.log(np.where(r <= 1, PROFILES[kernel](np.minimum(r, 1)), 0))
            else:
                logs = -(r**2) / 2 if kernel == "gaussian" else -r
            logs = logs + heights
            if leave_out is not None and leave_out[i] >= 0:
                logs[leave_out[i]] = -np.inf
            top = logs.max()
            result[i] = top if top == -np.inf else top + np.log(np.exp(logs - top).sum())
    with np.errstate(over="ignore"):
        return result.astype(float)


def kde_logpdf(samples, queries, covariance, kernel="gaussian", weights=None, factors=None):
    """The density of a KDE; with `queries=None`, at each sample with that sample left out."""
    samples = as_table(samples)
    n = len(samples)
    whitening = np.linalg.inv(np.linalg.cholesky(np.atleast_2d(covariance)))
    weights = np.ones(n, LONG) if weights is None else np.asarray(weights, LONG)
    total, leave_out = weights.sum(), None
    if queries is None:
        queries, leave_out = samples, np.arange(n)
        total = np.array([np.delete(weights, i).sum() for i in range(n)])
    sums = log_kernel_sum(samples, queries, whitening, kernel, weights, factors, leave_out)
    return (sums + np.log(np.diag(whitening)).sum() - np.log(total)).astype(float)


def distances(samples, queries, metric="euclidean", scales=None):
    """The `(m, n)` matrix."""
    steps = np.abs(as_table(queries)[:, None] - as_table(samples))
    if scales is not None:
        steps = steps / scales
    if metric == "euclidean":
        return np.sqrt((steps**2).sum(axis=2))
    return steps.max(axis=2) if metric == "chebyshev" else steps.sum(axis=2)


def assert_logs_within(actual, expected, rtol):
    """The accuracy promise, with the rounding of the distances on top."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    allowed = max(rtol, 1e-12) + 1e-14 * np.abs(expected[finite])
    errors = np.abs(actual[finite] - expected[finite])
    assert (errors <= allowed).all(), f"the error is {(errors / allowed).max():.3g} times its bound"


def assert_sum_within(actual, rtol, samples, queries, whitening, kernel, *terms):
    """The promise for a kernel sum, given the arguments of `log_kernel_sum`.

    At the edge of a compact kernel, the distances' rounding can show: there the result must lie
    between the sums for distances that are shorter and longer by 2e-13.
    """
    expected = log_kernel_sum(samples, queries, whitening, kernel, *terms)
    with np.errstate(invalid="ignore"):
        if kernel in PROFILES and (np.abs(actual - expected) > max(rtol, 1e-12)).any():
            low, high = (
                log_kernel_sum(samples, queries, whitening * LONG(stretch), kernel, *terms)
                for stretch in (1 + 2e-13, 1 - 2e-13)
            )
            expected = np.clip(actual, low, high)
    assert_logs_within(actual, expected, rtol)
