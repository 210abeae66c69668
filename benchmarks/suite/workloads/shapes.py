"""Shapes of data. Each function draws `(n, d)` rows whose columns have about unit spread."""

import numpy as np


def unit_spread(rows):
    rows -= rows.mean(axis=0)
    rows /= rows.std(axis=0)
    return rows


def clusters(rng, n, d):
    """Three separated Gaussian clusters of unequal size and width."""
    centres = np.array([np.roll([-3.0, 0.0, 4.0], column) for column in range(d)]).T
    cluster = rng.choice(3, n, p=[0.5, 0.3, 0.2]).astype(np.int8)
    rows = rng.standard_normal((n, d))
    rows *= np.array([[1.0], [0.6], [0.8]])[cluster]
    rows += centres[cluster]
    return unit_spread(rows)


def overlapping(rng, n, d):
    """Three overlapping, correlated clusters of Student's t with 30 degrees of freedom."""
    rows = rng.standard_normal((n, d))
    cluster = rng.choice(3, n, p=[0.5, 0.3, 0.2]).astype(np.int8)
    # A normal that all columns share correlates them, with signs that differ between clusters.
    loadings = np.array([np.resize(pattern, d) for pattern in ([1.0], [0.8, -0.8], [0.5, 0, -0.5])])
    rows += loadings[cluster] * rng.standard_normal((n, 1))
    rows *= np.sqrt(30 / rng.chisquare(30, (n, 1))) * np.array([[1.0], [0.6], [0.8]])[cluster]
    rows += np.array([np.roll([-1.5, 0.0, 2.0], column) for column in range(d)]).T[cluster]
    return unit_spread(rows)


def blob(rng, n, d):
    """One Gaussian with correlation 0.8 between all columns."""
    return unit_spread(rng.standard_normal((n, d)) + 2 * rng.standard_normal((n, 1)))


def heavy(rng, n, d):
    """Student's t with 3 degrees of freedom."""
    return rng.standard_t(3, (n, d)) / np.sqrt(3)


def cauchy(rng, n, d):
    """Tails so heavy that there is no variance; the quartiles are a unit Gaussian's."""
    return 0.6745 * rng.standard_cauchy((n, d))


def wild(rng, n, d):
    """Clusters in which ten values are between 1e3 and 1e12."""
    rows = clusters(rng, n, d)
    rows[rng.integers(n, size=10), rng.integers(d, size=10)] = np.logspace(3, 12, 10)
    return rows


def rounded(rng, n, d):
    """Clusters rounded to 0.1."""
    return clusters(rng, n, d).round(1)


def integers(rng, n, d):
    """Poisson counts with a dozen distinct values a column."""
    return rng.poisson(4, (n, d)) / 2


def curve(rng, n, d):
    """A thin curve."""
    angles = rng.uniform(0, 2 * np.pi, (n, 1)) * np.arange(1, d + 1)
    return unit_spread(np.sin(angles) + 1e-3 * rng.standard_normal((n, d)))


def box(rng, n, d):
    """Uniform between sharp edges at 0 and `BOX_EDGE`."""
    return rng.uniform(0, BOX_EDGE, (n, d))


def table(rng, n, d):
    """The most skewed columns of the Wisconsin breast cancer table, resampled with 5% noise."""
    from scipy.stats import skew
    from sklearn.datasets import load_breast_cancer

    real = load_breast_cancer().data
    real = real[:, np.resize(np.argsort(-skew(real)), d)]
    return unit_spread(rng.choice(real, n) * rng.lognormal(0, 0.05, (n, d)))


def pixels(rng, n, d):
    """Runs of d colour values from scikit-learn's two sample photographs."""
    from sklearn.datasets import load_sample_images

    values = np.ravel(load_sample_images().images)
    runs = np.lib.stride_tricks.sliding_window_view(values, d)[::3]
    return unit_spread(runs[rng.integers(len(runs), size=n)].astype(float))


BOX_EDGE = 3.5
SHAPES = {
    shape.__name__: shape
    for shape in (
        *(overlapping, clusters, blob, heavy, cauchy, wild),
        *(rounded, integers, curve, box, table, pixels),
    )
}
