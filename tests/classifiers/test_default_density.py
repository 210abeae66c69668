"""The default Bayes classifier on tables as they come."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn import datasets
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score

import densest as ds
from densest._selection.classifier import class_kernels, left_out


def blobs(n, d, seed=0):
    """Two classes, 3 standard deviations apart in the first column: the Bayes rate is 0.067."""
    y = np.arange(n) % 2
    return np.random.default_rng(seed).normal(size=(n, d)) + 3 * np.outer(y, np.eye(1, d)), y


@pytest.mark.parametrize(
    ("name", "least"), [("iris", 0.93), ("wine", 0.95), ("breast_cancer", 0.94), ("digits", 0.97)]
)
def test_real_tables(name, least):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    splits = StratifiedShuffleSplit(1 if name == "digits" else 4, test_size=0.4, random_state=0)
    assert cross_val_score(ds.BayesClassifier(), X, y, cv=splits).mean() >= least


@pytest.mark.parametrize(("density", "d"), [(None, 1), (None, 3), (ds.KDE(), 8)])
def test_classes_keep_their_own_rule(density, d):
    X, y = blobs(200, d)
    for code, fitted in enumerate(ds.BayesClassifier(density).fit(X, y).densities_):
        assert_allclose(fitted.covariance_, ds.KDE().fit(X[y == code]).covariance_, rtol=1e-12)


def test_classes_of_different_spread_do_not_share():
    (X, y), (new_X, _) = blobs(400, 6), blobs(400, 6, seed=1)
    X[:, 0], new_X[:, 0] = X[:, 0] - 3 * y, new_X[:, 0] - 3 * y
    spread = np.where(y, 1, 0.4)[:, None]
    assert ds.BayesClassifier().fit(X * spread, y).score(new_X * spread, y) > 0.88


def test_noise_columns_cost_little():
    assert ds.BayesClassifier().fit(*blobs(300, 30)).score(*blobs(2000, 30, seed=1)) > 0.9


@pytest.mark.parametrize("d", [2, 6])
@pytest.mark.parametrize("has_lone_row", [False, True])
def test_units_and_order_do_not_matter(d, has_lone_row):
    (X, y), (queries, _) = blobs(200, d), blobs(100, d, seed=1)
    y[0] = 2 * has_lone_row
    factors, offsets = np.geomspace(1e-6, 1e9, d), np.eye(d)[-1] * 1.7e12
    rows = np.random.default_rng(0).permutation(200)
    plain = ds.BayesClassifier().fit(X, y)
    moved = ds.BayesClassifier().fit((X * factors + offsets)[rows, ::-1], y[rows])
    moved_queries = (queries * factors + offsets)[:, ::-1]
    assert_allclose(moved.predict_proba(moved_queries), plain.predict_proba(queries), atol=1e-4)
    assert_allclose(
        moved.logpdf(moved_queries) + np.log(factors).sum(), plain.logpdf(queries), atol=1e-3
    )


@pytest.mark.parametrize("d", [1, 3, 6])
@pytest.mark.parametrize("value", [0.0, 0.1, 1.7e18])
def test_a_constant_column_does_not_affect_the_decision(d, value):
    (X, y), (queries, _) = blobs(100, d), blobs(50, d, seed=1)
    model = ds.BayesClassifier().fit(np.insert(X, 1, value, axis=1), y)
    expected = ds.BayesClassifier().fit(X, y).predict_proba(queries)
    for asked in (value, -5.0, 1e30):
        assert_allclose(model.predict_proba(np.insert(queries, 1, asked, 1)), expected, atol=1e-5)
    queries = np.insert(queries, 1, value + 1, axis=1)
    parts = [density.logpdf(queries) for density in model.densities_]
    assert_allclose(model.logpdf(queries), special.logsumexp(parts, axis=0, b=0.5))


def test_only_constant_columns_leave_the_priors():
    model = ds.BayesClassifier().fit(np.ones((4, 2)), [0, 1, 1, 1])
    assert_allclose(model.predict_proba([[1, 1], [5, 0]]), [[0.25, 0.75]] * 2)


@pytest.mark.parametrize("density", [None, ds.KDE(kernel="biweight", adjust=1.5)])
@pytest.mark.parametrize("n_rows", [1, 2, 4])
@pytest.mark.parametrize("d", [1, 2, 10])
def test_a_class_with_very_few_rows(density, n_rows, d):
    X, y = blobs(200, d)
    rare = np.random.default_rng(1).normal(-8, 0.3, (n_rows, d))
    model = ds.BayesClassifier(density).fit(np.vstack([X, rare]), [*y, *[2] * n_rows])
    assert model.predict(np.full((1, d), -8.0)) == 2
    assert model.score(*blobs(1000, d, seed=1)) > 0.85


def shares(n, d, seed=0):
    """Two classes in the unit cube, at opposite ends of the first column."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    return np.column_stack([abs(y - rng.beta(1, 4, n)), rng.random((n, d - 1))]), y


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("cause", ["tiny class", "constant column"])
def test_the_own_rule_of_a_class_sees_the_bounds(monkeypatch, d, cause):
    monkeypatch.setattr(class_kernels.LeftOutRows, "brier_score", lambda *_: 0.0)
    X, y = shares(300, d)
    if cause == "tiny class":
        y[:2] = 2
    else:
        X = np.column_stack([X, np.full(300, 0.5)])
    model = ds.BayesClassifier(ds.KDE(bounds=(0, 1))).fit(X, y)
    for code in 0, 1:
        alone = ds.KDE(bounds=(0, 1)).fit(X[y == code, :d])
        assert_array_equal(model.densities_[code].covariance_[:d, :d], alone.covariance_)


@pytest.mark.parametrize(("d", "n_constant", "width"), [(6, 0, 1), (2, 4, 1), (1, 1, 1e-7)])
def test_borrowed_kernels_are_narrow_enough_for_the_bounds(d, n_constant, width):
    (X, y), (new_X, new_y) = shares(200, d), shares(30, d, seed=1)
    X, new_X = (
        np.pad(points, [(0, 0), (0, n_constant)], constant_values=0.5) * width
        for points in (X, new_X)
    )
    y[:2] = 2
    assert ds.BayesClassifier(ds.KDE(bounds=(0, width))).fit(X, y).score(new_X, new_y) > 0.8


@pytest.mark.parametrize(
    "density", [ds.KDE(bounds=(0, 1)), ds.KDE(0.1, bounds=(0, 1)), ds.KDE(log=True)], ids=repr
)
def test_a_refused_sample_is_named_by_the_callers_row(density):
    X, y = shares(100, 2)
    X[71, 1] = -1
    with pytest.raises(ValueError, match="in row 71, column 1"):
        ds.BayesClassifier(density).fit(X, y, sample_weight=np.arange(100) > 3)


def test_one_row_a_class_is_the_nearest_row():
    X = np.random.default_rng(0).normal(size=(3, 5))
    assert ds.BayesClassifier().fit(X, [0, 1, 2]).predict(X + 0.01).tolist() == [0, 1, 2]


def test_more_columns_than_rows():
    y = np.arange(40) % 2
    X, new_X = np.random.default_rng(0).normal(size=(2, 40, 200)) + 0.7 * y[:, None]
    assert ds.BayesClassifier().fit(X, y).score(new_X, y) > 0.9


@pytest.mark.parametrize("n_noise", [0, 1, 2, 8])
@pytest.mark.parametrize("accuracy", [0.99, 1.0])
def test_a_flag_that_tells_a_rare_class(n_noise, accuracy):
    rng = np.random.default_rng(0)
    y = rng.random(1000) < 0.1
    flag = y ^ (rng.random(1000) > accuracy)
    X, new_X = (np.column_stack([flag, rng.normal(size=(1000, n_noise))]) for _ in range(2))
    decided = ds.BayesClassifier().fit(X, y).predict(new_X)
    assert decided[flag].mean() > 0.95
    assert decided[~flag].mean() < 0.01


def test_a_column_constant_in_one_class():
    (X, y), (new_X, _) = blobs(200, 3), blobs(200, 3, seed=1)
    X[y == 0, 2] = new_X[y == 0, 2] = 0
    assert ds.BayesClassifier().fit(X, y).score(new_X, y) > 0.92


def test_collinear_columns_and_a_wild_value():
    (X, y), (new_X, new_y) = blobs(300, 5), blobs(1000, 5, seed=1)
    X, new_X = (np.column_stack([points, 3 * points[:, 1]]) for points in (X, new_X))
    X[0, 0] = 1e12
    assert ds.BayesClassifier().fit(X, y).score(new_X, new_y) > 0.9


def test_repeated_rows_do_not_collapse_the_kernel():
    X, y = blobs(200, 6)
    repeated = ds.BayesClassifier().fit(np.repeat(X, 4, axis=0), np.repeat(y, 4))
    assert repeated.score(*blobs(2000, 6, seed=1)) > 0.9


def test_a_search_on_part_of_the_rows(monkeypatch):
    monkeypatch.setattr(left_out, "SEARCH_ROWS", 300)
    monkeypatch.setattr(left_out, "VALIDATION_ROWS", 200)
    X, y = blobs(2000, 8)
    y[:2] = [-1, 2]
    assert ds.BayesClassifier().fit(X, y).score(*blobs(1000, 8, seed=1)) > 0.91


def test_a_spread_beyond_float64_is_refused():
    X, y = blobs(50, 5)
    with pytest.raises(ValueError, match=r"column 1 .* too large"):
        ds.BayesClassifier().fit(X * [1, 1e200, 1, 1, 1], y)
