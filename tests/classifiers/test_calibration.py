"""The default Bayes classifier's probabilities, against the true ones and the prior."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

import densest as ds
from densest._selection.classifier.calibration import _fit_slope


def normals(n, d, seed=0, gap=2.0, prior=0.3):
    """Rows, labels and the true P(class 1 | x). Only the first column matters."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < prior).astype(int)
    X = rng.normal(size=(n, d)) + gap * np.outer(y, np.eye(1, d))
    return X, y, special.expit(gap * (X[:, 0] - gap / 2) + special.logit(prior))


def one_hot(n, seed=0):
    """The same for a logistic model on three categories, a count and a skewed amount."""
    rng = np.random.default_rng(seed)
    dummies = [np.eye(k)[rng.integers(k, size=n)] for k in (2, 3, 6)]
    X = np.column_stack([*dummies, rng.poisson(0.1, n), rng.lognormal(0, 2, n)])
    truth = special.expit(2 * X[:, 0] - 1.5 * X[:, 2] + X[:, 5] - 2)
    return X, (rng.random(n) < truth).astype(int), truth


def excess_loss(model, X, y, truth):
    return log_loss(y, model.predict_proba(X)) - log_loss(y, truth)


def test_one_hot_columns():
    X, y, _ = one_hot(600)
    assert excess_loss(ds.BayesClassifier().fit(X, y), *one_hot(2000, seed=1)) < 0.04


@pytest.mark.parametrize(("n", "d", "most"), [(3000, 1, 0.005), (500, 3, 0.05), (100, 80, 0.12)])
def test_near_the_true_posterior(n, d, most):
    models = (ds.BayesClassifier().fit(*normals(n, d, seed)[:2]) for seed in (0, 2, 4))
    assert np.mean([excess_loss(each, *normals(3000, d, seed=1)) for each in models]) < most


@pytest.mark.parametrize(("n", "d"), [(60, 2), (300, 8), (100, 50)])
@pytest.mark.parametrize("seed", range(3))
def test_labels_that_are_noise_leave_the_prior(n, d, seed):
    (X, y, _), (new_X, new_y, _) = normals(n, d, seed, gap=0), normals(1000, d, 9, gap=0)
    assert excess_loss(ds.BayesClassifier().fit(X, y), new_X, new_y, np.full(1000, y.mean())) < 0.02


def test_a_class_too_rare_for_a_plain_subsample():
    X, y, _ = normals(40_000, 1, prior=0.0007, gap=3)
    posterior = ds.BayesClassifier().fit(X, y).predict_proba([2.0, 3.0])[:, 1]
    assert_allclose(np.log(posterior), np.log([0.0031, 0.059]), atol=0.7)


def test_copies_of_rows_do_not_make_it_surer():
    X, y, _ = normals(200, 6)
    new = normals(1000, 6, seed=1)
    repeated = ds.BayesClassifier().fit(np.repeat(X, 4, axis=0), np.repeat(y, 4))
    counted = ds.BayesClassifier().fit(X, y, np.full(200, 4), weight_kind="counts")
    assert excess_loss(repeated, *new) < 0.06
    assert excess_loss(counted, *new) < 0.06


@pytest.mark.parametrize("d", [2, 5])
def test_a_rule_on_a_few_discrete_rows(d):
    X = np.random.default_rng(0).integers(2, size=(400, d))
    for y in X[:, 0], X[:, 0] ^ X[:, 1]:
        assert log_loss(y, ds.BayesClassifier().fit(X, y).predict_proba(X)) < 0.05


def test_a_contingency_table_as_rows_or_as_counts():
    cells = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    counts = np.array([180, 40, 60, 170, 20, 160, 140, 30])
    X, y = np.vstack([cells, cells]), np.repeat([0, 1], 4)
    rows = ds.BayesClassifier().fit(np.repeat(X, counts, axis=0), np.repeat(y, counts))
    tally = ds.BayesClassifier().fit(X, y, counts, weight_kind="counts")
    for model in rows, tally:
        assert_allclose(model.predict_proba(cells)[:, 1], counts[4:] / 200, atol=0.06)
    with pytest.warns(UserWarning, match="weight_kind") as caught:
        ds.BayesClassifier().fit(X, y, counts)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("make", [ds.BayesClassifier, ds.KNNClassifier])
def test_neighbours_in_a_sequence_do_not_vouch_for_each_other(make):
    X, y, _ = normals(60, 5, gap=0)
    X = np.repeat(X, 20, axis=0) + np.random.default_rng(1).normal(0, 0.01, (1200, 5))
    model = make().fit(X, np.repeat(y, 20), dependence="serial")
    new_X, new_y, _ = normals(1000, 5, 2, gap=0)
    assert excess_loss(model, new_X, new_y, np.full(1000, y.mean())) < 0.05


@pytest.mark.parametrize("priors", [None, [0.2, 0.1, 0.7], [0, 0.5, 0.5]])
def test_the_documented_formula_with_priors_and_loss(priors):
    (X, y, _), (queries, _, _) = one_hot(300), one_hot(100, seed=1)
    y, loss = y + y * X[:, 3].astype(int), np.array([[0, 1, 2], [9, 0, 1], [1, 20, -1]])
    model = ds.BayesClassifier(priors=priors, loss=loss).fit(X, y)
    assert model.calibration_ == ds.BayesClassifier().fit(X, y).calibration_
    slope, knee = model.calibration_
    logs = np.transpose([density.logpdf(queries) for density in model.densities_])
    ratios = logs - logs.max(axis=1, keepdims=True)
    expected = model.priors_ * np.exp(slope * knee * np.arcsinh(ratios / knee))
    expected /= expected.sum(axis=1, keepdims=True)
    assert_allclose(model.predict_proba(queries), expected)
    assert_array_equal(model.predict(queries), (expected @ loss).argmin(axis=1))
    assert_allclose(model.logpdf(queries), special.logsumexp(logs, axis=1, b=model.priors_))


@pytest.mark.parametrize("density", [ds.KDE(), ds.Gaussian(), ds.KDE("supervised", period=1e9)])
def test_any_other_density_gives_bayes_rule(density):
    X, y, _ = normals(100, 2)
    X[y == 0, 1] *= getattr(density, "period", None) is not None
    model = ds.BayesClassifier(density).fit(X, y)
    logs = np.transpose([each.logpdf(X) for each in model.densities_])
    assert_allclose(model.predict_proba(X), special.softmax(logs + np.log(model.priors_), axis=1))
    assert not hasattr(model, "calibration_")


def test_setting_a_nested_parameter_keeps_the_default():
    X, y, _ = one_hot(200)
    default = ds.BayesClassifier().fit(X, y)
    same = ds.BayesClassifier().set_params(density__adjust=1)
    for model in same, clone(same), pickle.loads(pickle.dumps(same)):
        assert_array_equal(model.fit(X, y).predict_proba(X), default.predict_proba(X))
    wider = ds.BayesClassifier().set_params(density__adjust=2).fit(X, y)
    assert_allclose(wider.densities_[0].bandwidth_, 2 * default.densities_[0].bandwidth_)
    assert wider.calibration_ != default.calibration_


def test_a_search_over_adjust_includes_the_default():
    X, y, _ = one_hot(200)
    grid = [{}, {"density__adjust": [1, 0.5, 2]}]
    search = GridSearchCV(ds.BayesClassifier(), grid, scoring="neg_log_loss", cv=2).fit(X, y)
    scores = search.cv_results_["mean_test_score"]
    assert scores[0] == scores[1] != scores[2]


@pytest.mark.parametrize("light", [1e-30, 1e-200])
def test_a_class_or_a_row_of_almost_no_weight(light):
    X, y, _ = normals(100, 5)
    for weights in np.where(y, light, 1), np.where(np.arange(100) > 0, light, 1):
        assert_allclose(ds.BayesClassifier().fit(X, y, weights).predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("scale", [1e-3, 0.1, 1, 30, 1e3])
@pytest.mark.parametrize("prior", [0.5, 0.02])
def test_the_slope_is_the_likeliest(scale, prior):
    X, y, _ = normals(500, 1, prior=prior)
    values = np.minimum([1 - X[:, 0], X[:, 0] - 1], 0) * scale
    priors, targets = np.array([[1 - prior], [prior]]), np.eye(2)[y].T

    def loss(log_slope):
        logs = special.log_softmax(np.log(priors) + np.exp(log_slope) * values, axis=0)
        return -np.sum(targets * logs)

    best = optimize.minimize_scalar(loss, bounds=np.log([0.01, 100])).x
    _, slope = _fit_slope(values, targets, priors, np.full(500, 1 / 500))
    assert slope == pytest.approx(np.exp(best), rel=1e-3)
