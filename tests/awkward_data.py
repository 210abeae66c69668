"""Seeded samples and queries of the kinds that break density estimators."""

import numpy as np

SHAPES = ["blob", "clusters", "heavy tails", "integers", "wild values", "offset", "curve", "cube"]


def draw(shape, n, d, rng):
    points = rng.standard_normal((n, d))
    if shape == "clusters":
        return points * 0.3 + rng.integers(0, 3, (n, 1)) * np.arange(1, d + 1)
    if shape == "heavy tails":
        return rng.standard_cauchy((n, d))
    if shape == "integers":
        return np.round(points * 1.5)
    if shape == "wild values":
        points[:: max(n // 5, 1), 0] += 1e12
    if shape == "offset":
        points[:, -1] += 1.7e9
    if shape == "curve":
        return np.sin(points[:, :1] * np.arange(1, d + 1)) + 1e-3 * points
    if shape == "cube":
        return rng.random((n, d)) * 3
    return points


def queries_for(samples, m, rng):
    """At samples, beside them, and far into the tails."""
    steps = rng.choice([0, 0.1, 0.1, 1, 10], (m, 1)) * rng.standard_normal((m, samples.shape[1]))
    return samples[rng.integers(len(samples), size=m)] + steps


def whitening_for(d, bandwidth, rng, full=True):
    shear = np.tril(rng.uniform(-0.7, 0.7, (d, d)), -1) * full / np.sqrt(d)
    return (np.diag(rng.uniform(0.7, 1.4, d)) + shear) / bandwidth


def uneven_weights(n, rng):
    return np.exp(-rng.exponential(6, n))
