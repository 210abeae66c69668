"""Plain direct sums. They share no code with the library.

They use float64, so they are the same on every platform, and mpmath for the few terms that float64
would spoil. `engine/test_reference_sums.py` measures their error.
"""

from functools import cache

import mpmath
import numpy as np

PROFILES = {
    "tophat": lambda r: r * 0 + 1,
    "epanechnikov": lambda r: 1 - r**2,
    "biweight": lambda r: (1 - r**2) ** 2,
    "triweight": lambda r: (1 - r**2) ** 3,
    "triangular": lambda r: 1 - r,
    "tricube": lambda r: (1 - r**3) ** 3,
    "cosine": lambda r: (
        mpmath.cospi(r / 2) if isinstance(r, mpmath.mpf) else np.sin((1 - r) * (np.pi / 2))
    ),
}
KERNELS = ["gaussian", *PROFILES, "exponential"]


@cache
def precise_radius_and_log_peak(kernel, d):
    """What gives a kernel unit covariance and mass 1, by radial quadrature."""
    with mpmath.workdps(30):
        half = mpmath.mpf(d) / 2
        if kernel == "gaussian":
            return mpmath.mpf(1), -half * mpmath.log(2 * mpmath.pi)
        if kernel == "exponential":
            mass, second = mpmath.gamma(d), mpmath.gamma(d + 2)
        else:
            mass = mpmath.quad(lambda r: r ** (d - 1) * PROFILES[kernel](r), [0, 1])
            second = mpmath.quad(lambda r: r ** (d + 1) * PROFILES[kernel](r), [0, 1])
        radius = mpmath.sqrt(d * mass / second)
        sphere = 2 * mpmath.pi**half / mpmath.gamma(half)
        return radius, -mpmath.log(sphere * mass * radius**d)


def radius_and_log_peak(kernel, d):
    return tuple(map(float, precise_radius_and_log_peak(kernel, d)))


def as_table(points):
    points = np.asarray(points, float)
    return points.reshape(len(points), -1)


def lengths(steps):
    """Euclidean lengths along the last axis, even where their squares overflow or underflow."""
    result = np.sqrt(np.einsum("...j,...j->...", steps, steps))
    is_extreme = ~((result > 1e-140) & (result < 1e140))
    result[is_extreme] = np.hypot.reduce(steps[is_extreme], axis=-1, initial=0.0)
    return result


def precise_log_profile(kernel, query, sample, whitening, factor):
    """The logarithm of one term's height, relative to the kernel's peak."""
    radius, _ = precise_radius_and_log_peak(kernel, len(query))
    with mpmath.workdps(40):
        step = [mpmath.mpf(q) - x for q, x in zip(query.tolist(), sample.tolist(), strict=True)]
        r = mpmath.norm([mpmath.fdot(row, step) for row in whitening.tolist()]) / radius / factor
        if kernel in PROFILES:
            return mpmath.log(PROFILES[kernel](r) if r <= 1 else 0)
        return -(r**2) / 2 if kernel == "gaussian" else -r


def log_sum(logs):
    top = logs.max()
    return top if top == -np.inf else top + np.log(np.exp(logs - top).sum())


def log_kernel_sum(
    samples, queries, whitening, kernel="gaussian", weights=None, factors=None, leave_out=None
):
    """log Σ w f^-d K(A (q - x) / f)."""
    samples, queries, whitening = as_table(samples), as_table(queries), np.asarray(whitening, float)
    n, d = samples.shape
    factors = np.ones(n) if factors is None else np.asarray(factors, float)
    radius, log_peak = radius_and_log_peak(kernel, d)
    result = np.empty(len(queries))
    halves, half_radii = samples / 2, radius * factors / 2  # their differences cannot overflow
    with np.errstate(all="ignore"):
        heights = log_peak - d * np.log(factors)
        if weights is not None:
            heights = heights + np.log(np.asarray(weights, float))
        for i, query in enumerate(queries):
            r = lengths((query / 2 - halves) @ whitening.T) / half_radii
            r[np.isnan(r)] = np.inf  # whitening overflowed with both signs
            if kernel in PROFILES:
                logs = np.log(np.where(r <= 1, PROFILES[kernel](np.minimum(r, 1)), 0))
            else:
                logs = -r * (r / 2) if kernel == "gaussian" else -r
            logs = logs + heights
            if leave_out is not None and leave_out[i] >= 0:
                logs[leave_out[i]] = -np.inf
            if kernel in PROFILES and kernel != "tophat":
                # The rounding of r costs a term about 1e-15 / (1 - r) of its share of the sum.
                for j in np.flatnonzero((r < 1) & (np.exp(logs - log_sum(logs)) > 30 * (1 - r))):
                    precise = precise_log_profile(kernel, query, samples[j], whitening, factors[j])
                    logs[j] = float(precise) + heights[j]
            result[i] = log_sum(logs)
    return result


def kde_logpdf(samples, queries, covariance, kernel="gaussian", weights=None, factors=None):
    """The density of a KDE; with `queries=None`, at each sample with that sample left out."""
    samples = as_table(samples)
    n = len(samples)
    whitening = np.linalg.inv(np.linalg.cholesky(np.atleast_2d(covariance)))
    weights = np.ones(n) if weights is None else np.asarray(weights, float)
    weights = np.ldexp(weights, -np.frexp(weights.max())[1])  # their sum cannot overflow
    total, leave_out = weights.sum(), None
    if queries is None:
        queries, leave_out = samples, np.arange(n)
        total = np.array([np.delete(weights, i).sum() for i in range(n)])
    sums = log_kernel_sum(samples, queries, whitening, kernel, weights, factors, leave_out)
    return sums + np.log(np.diag(whitening)).sum() - np.log(total)


def distances(samples, queries, metric="euclidean", scales=None):
    """The `(m, n)` matrix."""
    steps = np.abs(as_table(queries)[:, None] - as_table(samples))
    if scales is not None:
        steps = steps / scales
    if metric == "euclidean":
        return lengths(steps)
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
                log_kernel_sum(samples, queries, whitening * stretch, kernel, *terms)
                for stretch in (1 + 2e-13, 1 - 2e-13)
            )
            expected = np.clip(actual, low, high)
    assert_logs_within(actual, expected, rtol)
