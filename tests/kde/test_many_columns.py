"""Thousands of columns: a diagonal kernel needs no d × d matrix, and no long list of images."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import spatial, special, stats

import densest as ds


@pytest.mark.parametrize("bounds", [None, (-5, 5)])
def test_no_call_takes_memory_for_a_square_matrix(bounds):
    d = 4096
    X, queries = np.split(np.random.default_rng(0).uniform(-4, 4, (12, d)), [10])
    tracemalloc.start()
    model = ds.KDE(1.0, bounds=bounds).fit(X)
    logs, _ = model.logpdf(queries), model.grad_logpdf(queries)
    model.loo_logpdf(), model.sample(3), model.marginal(range(d - 1)), model.conditional({0: 0.0})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * d * d / 4
    images = np.array([queries] if bounds is None else [queries, 10 - queries, -10 - queries])
    terms = special.logsumexp(stats.norm.logpdf(images[:, :, None], X), axis=0).sum(axis=2)
    assert_allclose(logs, special.logsumexp(terms, axis=1) - np.log(10), rtol=0, atol=1e-6)


@pytest.mark.parametrize("correlation", [0, 0.5])
def test_modes_in_many_columns_are_those_of_the_plane_that_holds_the_samples(correlation):
    generator, d = np.random.default_rng(0), 40
    # The middle one of the last three samples lies on a saddle.
    flat = np.vstack([generator.normal(size=(20, 2)) * 2, [[30, 0]], [[30, 1.6], [30, -1.6]] * 4])
    covariance = correlation + (1 - correlation) * np.eye(d)
    plane = (np.linalg.cholesky(covariance) @ np.linalg.qr(generator.normal(size=(d, 2)))[0]).T
    narrow, wide = ds.KDE(1.0).fit(flat), ds.KDE(covariance).fit(flat @ plane)
    expected = narrow.modes() @ plane
    assert len(expected) >= 3
    found = wide.modes()
    assert found.shape == expected.shape
    assert np.linalg.norm(found[:, None] - expected, axis=2).min(axis=0).max() < 1e-5


def test_the_default_bandwidth_takes_memory_in_proportion_to_the_table():
    X = np.random.default_rng(0).standard_normal((2000, 384))
    tracemalloc.start()
    model = ds.KDE().fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * X.nbytes
    # In so many columns, the likeliest kernel reaches each row's nearest neighbour.
    nearest = np.sort(spatial.distance.cdist(X[:100], X))[:, 1]
    assert_allclose(model.bandwidth_, nearest.mean() / 384**0.5, rtol=0.1)
