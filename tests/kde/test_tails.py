"""Kernels that are widened where samples are isolated, against direct sums."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import ndtr, softmax

import densest as ds
from densest._engine.sums.planner import trace_routes


def long_tailed(n, d, seed=0):
    return np.random.default_rng(seed).standard_t(2, (n, d))


@pytest.mark.parametrize("d", [1, 2, 5])
def test_a_kernel_reaches_its_sixth_neighbour(d):
    X, covariance = long_tailed(300, d), 0.1 * (np.eye(d) + 0.5)
    radii = np.sort(cdist(X, X, "mahalanobis", VI=np.linalg.inv(covariance)))[:, 6]
    factors = ds.KDE(covariance, adaptive="tails").fit(X).local_factors_
    assert_allclose(factors, np.maximum(radii / (1.7 * np.sqrt(d)), 1))


def test_repeats_are_one_neighbour_and_rounded_rows_are_many():
    X = long_tailed(200, 1)
    once, repeated = (ds.KDE(0.2, adaptive="tails").fit(X.repeat(k, axis=0)) for k in (1, 10))
    assert_allclose(repeated.local_factors_[::10], once.local_factors_)
    assert (ds.KDE(0.5, adaptive="tails").fit(np.arange(2000) % 5).local_factors_ == 1).all()


@pytest.mark.parametrize(("n", "d"), [(1000, 1), (50_000, 1), (1000, 2), (5000, 3), (1000, 6)])
def test_only_long_tails_are_widened(n, d):
    normal = ds.KDE().fit(np.random.default_rng(0).standard_normal((n, d)))
    assert normal.adaptive_ is False
    assert_array_equal(normal.local_factors_, np.ones(n))
    assert ds.KDE().fit(long_tailed(n, d)).adaptive_ == "tails"


def test_one_far_row_among_many_is_widened():
    X = np.append(np.random.default_rng(0).standard_normal(50_000), 1e3)
    assert ds.KDE().fit(X).logpdf(500.0) > -30


@pytest.mark.parametrize("bandwidth", [0.3, "scott", "sj"])
def test_other_bandwidths_stay_on_the_plain_sum(bandwidth):
    assert ds.KDE(bandwidth).fit(long_tailed(500, 1)).adaptive_ is False


@pytest.mark.parametrize("d", [1, 2])
def test_the_smoothing_can_be_reused(d):
    X = long_tailed(500, d)
    model = ds.KDE().fit(X)
    again = ds.KDE(model.covariance_, adaptive=model.adaptive_).fit(X)
    assert_array_equal(again.logpdf(X), model.logpdf(X))


@pytest.mark.parametrize("rtol", [1e-3, 1e-6, 1e-9])
@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_split_sum_is_within_rtol(d, rtol):
    X, queries = long_tailed(2000, d), 3 * long_tailed(100, d, seed=1)
    weights = np.random.default_rng(2).uniform(0.1, 1, len(X))
    model = ds.KDE(0.4, adaptive="tails", rtol=rtol).fit(X, sample_weight=weights)
    terms = np.eye(d) / 0.4, "gaussian", weights, model.local_factors_
    with trace_routes("split", "grid") as resolved:
        logs, left_out = model.logpdf(queries), model.loo_logpdf()
        gradients = model.grad_logpdf(queries)
    assert resolved["split"] == 2 * len(queries) + len(X)
    log_unit = d * np.log(0.4)
    reference.assert_sum_within(logs + log_unit + np.log(weights.sum()), rtol, X, queries, *terms)
    rows = np.argsort(model.local_factors_)[::-50]
    sums = left_out[rows] + log_unit + np.log(weights.sum() - weights[rows])
    reference.assert_sum_within(sums, rtol, X, X[rows], *terms, rows)

    stds, offsets = 0.4 * model.local_factors_[:, None], X - queries[:, None]
    shares = softmax(stats.norm.logpdf(offsets, 0, stds).sum(axis=2) + np.log(weights), axis=1)
    expected = np.einsum("qi,qij->qj", shares, offsets / stds**2)
    assert_allclose(gradients, expected, rtol=30 * rtol, atol=30 * rtol)


def test_both_tails_of_the_split_cdf():
    x, queries = long_tailed(2000, 1)[:, 0], 10 * long_tailed(200, 1, seed=1)[:, 0]
    model = ds.KDE().fit(x)
    scores = (queries[:, None] - x) / (model.bandwidth_ * model.local_factors_)
    with trace_routes("split") as resolved:
        assert_allclose(model.cdf(queries), ndtr(scores).mean(axis=1), rtol=1e-6)
        assert_allclose(model.sf(queries), ndtr(-scores).mean(axis=1), rtol=1e-6)
    assert resolved["split"] >= len(queries)
    assert stats.kstest(model.sample(5000, random_state=0)[:, 0], model.cdf).pvalue > 0.01


@pytest.mark.parametrize("domain", [{"bounds": (0, None)}, {"bounds": (0, 300)}, {"period": 300}])
def test_the_mass_is_one_inside_bounds(domain):
    model = ds.KDE(**domain).fit(np.random.default_rng(0).lognormal(0, 1.5, 500))
    assert model.adaptive_ == "tails"
    x = np.append(np.linspace(0, 300 - 1e-9, 60_000), [] if "period" in domain else [300.0])
    beyond = model.sf(300.0)
    assert np.trapezoid(model.pdf(x), x) + beyond == pytest.approx(1, abs=1e-4)
