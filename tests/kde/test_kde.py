"""KDE on plain columns, against direct sums."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import KERNELS, assert_logs_within, kde_logpdf
from scipy import stats
from sklearn.base import clone

import densest as ds


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("d", [1, 2, 5])
def test_every_kernel_matches_a_direct_sum(kernel, d):
    X, queries = normal(150, d), 2 * normal(40, d, seed=1)
    weights, root = np.exp(3 * normal(150, seed=2)), normal(d, d + 2, seed=3)
    model = ds.KDE(0.1 * root @ root.T, kernel).fit(X, sample_weight=weights)
    expected = kde_logpdf(X, queries, model.covariance_, kernel, weights)
    assert_logs_within(model.logpdf(queries), expected, 1e-6)
    assert_allclose(model.pdf(queries), np.exp(expected), rtol=1e-6, atol=1e-307)
    left_out = kde_logpdf(X, None, model.covariance_, kernel, weights)
    assert_logs_within(model.loo_logpdf(), left_out, 1e-6)


@pytest.mark.parametrize("rule", ["scott", "silverman"])
def test_rules_of_thumb_are_scipys(rule):
    X, weights = normal(80, 3) @ normal(3, 3), np.exp(normal(80, seed=1))
    theirs = stats.gaussian_kde(X.T, rule, weights)
    model = ds.KDE(rule, rtol=0).fit(X, sample_weight=weights)
    assert_allclose(model.covariance_, theirs.covariance, rtol=1e-12)
    assert_allclose(model.pdf(X), theirs(X.T), rtol=1e-10)


def test_the_forms_of_a_bandwidth():
    X = normal(30, 2)
    assert_array_equal(ds.KDE(0.5).fit(X).bandwidth_, [0.5, 0.5])
    assert_array_equal(ds.KDE([0.5, 2], adjust=2).fit(X).covariance_, [[1, 0], [0, 16]])
    assert_array_equal(ds.KDE([[4.0]]).fit(X[:, 0]).bandwidth_, [2])
    first = ds.KDE("scott", adjust=0.5).fit(X)
    assert_allclose(first.covariance_, ds.KDE("scott").fit(X).covariance_ / 4)
    second = ds.KDE(first.covariance_).fit(X)
    assert_array_equal(second.pdf(X), first.pdf(X))
    assert not np.shares_memory(first.covariance_, second.covariance_)


@pytest.mark.parametrize("h", [1e-150, 1e-9, 1.0, 1e9, 1e150])
@pytest.mark.parametrize("bounds", [None, (0, None)])
def test_any_unit_changes_the_density_by_the_jacobian(h, bounds):
    X, queries = np.abs(normal(50, 3)), np.abs(2 * normal(20, 3, seed=1))
    expected = ds.KDE(1.0, bounds=bounds, rtol=0).fit(X).logpdf(queries) - 3 * np.log(h)
    assert_logs_within(ds.KDE(h, bounds=bounds).fit(X * h).logpdf(queries * h), expected, 1e-6)
    one = ds.KDE(h).fit([0.0])
    assert_allclose(one.pdf(h), stats.norm.pdf(1) / h, rtol=1e-6)
    assert_allclose(one.ppf(0.1), stats.norm.ppf(0.1) * h, rtol=1e-6)


def test_far_tails():
    X, queries = normal(500, 8), normal(100, 8, seed=1)
    expected = kde_logpdf(X, queries, 0.04 * np.eye(8))
    assert_logs_within(ds.KDE(0.2).fit(X).logpdf(queries), expected, 1e-6)
    wide = 1e3 * normal(400, 120)
    model = ds.KDE("scott").fit(wide)
    assert np.isfinite(model.logpdf(wide[:3] + 1)).all()
    assert_array_equal(model.pdf(wide[:3] + 1), 0)
    assert model.logpdf(np.full(120, 1e200)) == -np.inf


def test_a_compact_kernel_is_exactly_zero_beyond_its_reach():
    model = ds.KDE(1.0, "epanechnikov").fit([0.0])
    assert model.pdf(2.23) > 0
    assert (model.pdf(2.24), model.logpdf(2.24)) == (0, -np.inf)


@pytest.mark.parametrize("wild", [1e4, 1e12])
def test_beside_an_outlier(wild):
    X, queries = np.append(normal(2000), wild), np.array([0, 3, wild - 0.25, wild + 1])
    model = ds.KDE(0.3).fit(X)
    assert_logs_within(model.logpdf(queries), kde_logpdf(X, queries, 0.09), 1e-6)


@pytest.mark.parametrize("adaptive", [False, True])
def test_a_zero_weight_drops_its_row_but_keeps_its_place(adaptive):
    X = np.concatenate([normal(40), 9 + normal(20)])
    weights = np.repeat([2.0, 0.0], [40, 20])
    model = ds.KDE(adaptive=adaptive).fit(X, sample_weight=weights)
    kept = ds.KDE(adaptive=adaptive).fit(X[:40])
    assert_array_equal(model.pdf(X), kept.pdf(X))
    assert_array_equal(model.ppf([0.1, 0.99]), kept.ppf([0.1, 0.99]))
    assert_array_equal(model.loo_logpdf(), np.append(kept.loo_logpdf(), kept.logpdf(X[40:])))
    if adaptive:
        assert_array_equal(model.local_factors_, np.append(kept.local_factors_, [5.0] * 20))


@pytest.mark.parametrize(
    ("X", "weights"),
    [([0.1] * 10, None), ([[1, 2]], None), (normal(3, 5), None), (range(5), [0, 0, 1, 0, 0])],
)
def test_degenerate_data_needs_a_number(X, weights):
    assert np.isfinite(ds.KDE(1.0).fit(X, sample_weight=weights).logpdf(X)).all()
    with pytest.raises(ValueError, match="as a number"):
        ds.KDE().fit(X, sample_weight=weights)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"bandwidth": 0}, ValueError, "positive"),
        ({"bandwidth": np.nan}, ValueError, "positive"),
        ({"bandwidth": [1, -1]}, ValueError, "column 'b'"),
        ({"bandwidth": [1, 1, 1]}, ValueError, "2 column"),
        ({"bandwidth": 1e-200}, ValueError, "too small"),
        ({"bandwidth": 10**400}, ValueError, "too large"),
        ({"bandwidth": "scott", "adjust": 1e200}, ValueError, "too large"),
        ({"bandwidth": [[1, 2], [2, 1]]}, ValueError, "positive definite"),
        ({"bandwidth": [[1, 0.5], [0, 1]]}, ValueError, "symmetric"),
        ({"bandwidth": [[1, 1]]}, ValueError, "flat list"),
        ({"bandwidth": [[1, 0], [0, np.inf]]}, ValueError, "finite"),
        ({"bandwidth": "best"}, ValueError, "silverman"),
        ({"bandwidth": None}, TypeError, "bandwidth"),
        ({"bandwidth": True}, TypeError, "bandwidth"),
        ({"kernel": "box"}, ValueError, "tophat"),
        ({"adjust": 0}, ValueError, "adjust"),
        ({"adaptive": "yes"}, ValueError, "adaptive"),
        ({"rtol": -1e-3}, ValueError, "rtol"),
        ({"n_threads": 0}, ValueError, "n_threads"),
        ({"bounds": (0, 5)}, ValueError, "row 1, column 'b'.*Widen"),
        ({"bounds": [None, (2, 1)]}, ValueError, "column 'b'.*below"),
        ({"bounds": (0, np.nan)}, ValueError, "bounds"),
        ({"bounds": [(0, 9)]}, ValueError, "2 column"),
        ({"bounds": 3}, TypeError, "bounds"),
        ({"period": [None, 0]}, ValueError, "column 'b'.*positive"),
        ({"period": [1, 2, 3]}, ValueError, "2 column"),
        ({"period": 24, "bounds": (0, 23)}, ValueError, "span its period"),
        ({"period": 24, "bounds": (0, None)}, ValueError, "span its period"),
        ({"log": True}, ValueError, "row 0, column 'a'.*positive"),
        ({"log": [0, 1]}, TypeError, "True or False"),
        ({"log": [False, True], "period": 24}, ValueError, "column 'b'.*no meaning"),
    ],
)
def test_a_refused_fit_says_why_and_changes_nothing(settings, error, message):
    X = pd.DataFrame({"a": [0.0, 1, 2, 4], "b": [1.0, 7, 3, 2]})
    model = ds.KDE(1.0).fit(X)
    before = model.pdf(X)
    with pytest.raises(error, match=message):
        model.set_params(**settings).fit(X)
    assert_array_equal(model.set_params(n_threads=None).pdf(X), before)


def test_pickles_clones_and_refits():
    X = np.exp(normal(60, 2))
    model = ds.KDE(0.4, adaptive=True, log=[True, False], period=[None, 2.0]).fit(X)
    expected = model.logpdf(X)
    stored = pickle.dumps(model)
    assert b"kde_parts" not in stored
    assert_array_equal(pickle.loads(stored).logpdf(X), expected)
    assert_array_equal(clone(model).fit(X).logpdf(X), expected)
    assert_array_equal(model.set_params(adaptive=False).fit(X).local_factors_, np.ones(60))


def test_inputs_are_not_written_to():
    X = 10 * normal(30, 2)
    X.flags.writeable = False
    original = X.copy()
    model = ds.KDE(0.5, period=3.0).fit(X)
    assert model.pdf(X).shape == (30,)
    assert model.pdf(np.empty((0, 2))).shape == (0,)
    assert_array_equal(X, original)
