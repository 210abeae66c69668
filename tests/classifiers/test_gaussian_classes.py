"""Gaussian classes that cannot all be fitted alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import densest as ds

RNG = np.random.default_rng(0)
Y = np.arange(120) % 3
MEASURED = RNG.normal(size=(120, 2)) + 2 * np.eye(3, 2)[Y]
# The dummies are collinear, and class 0 never has the last level.
X = np.column_stack([MEASURED, np.eye(3)[RNG.integers(2 + (Y > 0))]])


@pytest.mark.parametrize("form", ["full", "diag"])
def test_one_hot_columns_match_the_formula(form):
    with pytest.raises(ValueError, match="constant"):
        ds.Gaussian(form).fit(X[Y == 0])
    logs = []
    for code in range(3):
        covariance = (40 * np.cov(X[code == Y].T, ddof=0) + 5 * np.diag(X.var(axis=0))) / 45
        covariance = covariance if form == "full" else covariance.diagonal()
        logs.append(stats.multivariate_normal(X[code == Y].mean(axis=0), covariance).logpdf(X))
    model = ds.BayesClassifier(ds.Gaussian(form)).fit(X, Y)
    assert_allclose(model.predict_proba(X), special.softmax(logs, axis=0).T)
    assert_allclose(model.logpdf(X), special.logsumexp(logs, axis=0, b=1 / 3))


@pytest.mark.parametrize("form", ["full", "diag"])
def test_units_do_not_matter(form):
    moved = X * np.geomspace(1e-9, 1e9, 5) + [0, 0, 100, 0, 1e12]
    model = ds.BayesClassifier(ds.Gaussian(form))
    expected = model.fit(X, Y).predict_proba(X)
    assert_allclose(model.fit(moved, Y).predict_proba(moved), expected, atol=1e-9)


@pytest.mark.parametrize("form", ["full", "diag"])
@pytest.mark.parametrize("value", [0.0, 0.1, 1.7e18])
def test_a_constant_column_leaves_the_textbook_rule_on_the_others(form, value):
    model = ds.BayesClassifier(ds.Gaussian(form, ddof=1))
    expected = model.fit(MEASURED, Y).predict_proba(MEASURED)
    model.fit(np.insert(MEASURED, 1, value, axis=1), Y)
    assert_allclose(model.predict_proba(np.insert(MEASURED, 1, -5, axis=1)), expected)


@pytest.mark.parametrize("form", ["full", "diag", "spherical"])
def test_one_row_a_class_and_nothing_but_constants(form):
    model, rows = ds.BayesClassifier(ds.Gaussian(form)), np.insert(MEASURED[:3], 0, 7, axis=1)
    assert model.fit(rows, Y[:3]).predict(rows + 0.01).tolist() == [0, 1, 2]
    assert_allclose(model.fit([[1, 1e12]] * 4, [0, 1, 1, 1]).predict_proba([3, 0]), [0.25, 0.75])


def test_a_spread_beyond_float64_is_still_refused():
    with pytest.raises(ValueError, match=r"column 1 .* too large"):
        ds.BayesClassifier(ds.Gaussian()).fit(X * [1, 1e200, 1, 1, 1], Y)
