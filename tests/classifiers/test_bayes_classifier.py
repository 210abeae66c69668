"""Bayes' rule, priors and losses, with any density."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity

import densest as ds

Y = np.repeat([0, 1, 2], [50, 30, 20])
X = np.random.default_rng(0).normal(size=(100, 2)) + 2 * np.eye(3, 2)[Y]
QUERIES = np.random.default_rng(1).normal(1, 2, size=(200, 2))


def gaussian_log_densities(queries, weights):
    return np.transpose(
        [
            stats.multivariate_normal(
                np.average(X[code == Y], axis=0, weights=weights[code == Y]),
                np.cov(X[code == Y].T, aweights=weights[code == Y], ddof=0),
            ).logpdf(queries)
            for code in range(3)
        ]
    )


@pytest.mark.parametrize("priors", [None, [0.1, 0.2, 0.7]])
@pytest.mark.parametrize("weights", [np.ones(100), np.linspace(1, 5, 100)])
def test_posterior_and_mixture_match_the_formula(priors, weights):
    model = ds.BayesClassifier(ds.Gaussian(), priors=priors).fit(X, Y, weights)
    priors = priors or np.bincount(Y, weights) / weights.sum()
    queries = np.vstack([QUERIES, [[300, -200]]])
    joint = gaussian_log_densities(queries, weights) + np.log(priors)
    assert_allclose(model.priors_, priors)
    assert_allclose(model.predict_log_proba(queries), special.log_softmax(joint, 1), atol=1e-9)
    assert_allclose(model.logpdf(queries), special.logsumexp(joint, 1))
    assert_allclose(model.pdf(queries), np.exp(joint).sum(axis=1))


@pytest.mark.parametrize(
    "make",
    [
        ds.KDE,
        lambda: ds.KDE(0.7, "exponential"),
        lambda: ds.ParzenWindow(20.0),
        lambda: ds.KNNDensity(5),
        lambda: ds.GaussianMixture(2, random_state=0),
        lambda: KernelDensity(bandwidth=2.0),
        lambda: GaussianMixture(random_state=0),
    ],
)
def test_each_class_gets_a_copy_of_any_density(make):
    density = make()
    model = ds.BayesClassifier(density).fit(X, Y)
    alone = np.transpose([make().fit(X[code == Y]).score_samples(QUERIES) for code in range(3)])
    expected = special.softmax(alone + np.log([0.5, 0.3, 0.2]), axis=1)
    assert_allclose(model.predict_proba(QUERIES), expected, atol=1e-12)
    assert model.predict(QUERIES[:0]).shape == (0,)
    assert not hasattr(density, "n_features_in_")


def test_predict_minimises_the_risk():
    loss = np.array([[0, 1, 2], [9, 0, 1], [1, 20, -1]])
    model = ds.BayesClassifier(ds.Gaussian(), loss=loss).fit(X, Y)
    plain = ds.BayesClassifier(ds.Gaussian()).fit(X, Y)
    assert_array_equal(model.predict_proba(QUERIES), plain.predict_proba(QUERIES))
    assert_array_equal(model.predict(QUERIES), (plain.predict_proba(QUERIES) @ loss).argmin(1))
    assert np.any(model.predict(QUERIES) != plain.predict(QUERIES))


@pytest.mark.parametrize("names", [np.array(["z", "a", "m"]), np.array([9, 1, 5], "M8[ns]")])
def test_priors_by_label(names):
    labels, given = names[Y], dict(zip(names, [0.5, 0.3, 0.2], strict=True))
    for priors in (given, pd.Series(labels).value_counts(normalize=True)):
        assert_allclose(ds.BayesClassifier(priors=priors).fit(X, labels).priors_, [0.3, 0.2, 0.5])


def test_a_zero_prior_rules_a_class_out():
    model = ds.BayesClassifier(ds.ParzenWindow(0.3), priors=[0, 0.5, 0.5]).fit(X, Y)
    assert not model.predict_proba(X)[:, 0].any()
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize(
    "make", [lambda: ds.KDE(kernel="epanechnikov"), ds.ParzenWindow, ds.Histogram, ds.Gaussian]
)
def test_where_every_density_is_zero_the_posterior_is_the_prior(make):
    model = ds.BayesClassifier(make(), priors=[0.2, 0.7, 0.1]).fit(X, Y)
    assert_allclose(model.predict_proba([1e200, 0]), [0.2, 0.7, 0.1])
    assert model.predict([1e200, 0]) == 1
    assert model.logpdf([1e200, 0]) == -np.inf


def test_infinite_densities_share_the_posterior_by_their_priors():
    model = ds.BayesClassifier(ds.KNNDensity(1), priors=[0.1, 0.3, 0.6])
    model.fit([0, 1, 0, 2, 3, 4], [0, 0, 1, 1, 2, 2])
    assert_allclose(model.predict_proba([0, 3]), [[0.25, 0.75, 0], [0, 0, 1]])


def test_priors_survive_beside_huge_logarithms():
    model = ds.BayesClassifier(ds.KDE(1.0), priors=[0.2, 0.8]).fit([0, 0], [0, 1])
    assert_allclose(model.predict_proba(1e12), [0.2, 0.8])


@pytest.mark.parametrize("names", [["z", "a", "m"], [2, 0, 1], [7, 5, 6]])
def test_a_frame_of_losses_is_matched_by_label(names):
    loss, labels = np.array([[0, 1, 2], [9, 0, 1], [1, 20, -1]]), np.array(names)[Y]
    plain = ds.BayesClassifier(ds.Gaussian(), loss=loss).fit(X, Y)
    frame, order = pd.DataFrame(loss, names, names), np.argsort(names)
    unlabelled = pd.DataFrame(loss[np.ix_(order, order)])
    by_columns = pl.DataFrame(loss, list(map(str, names)), orient="row")
    for given in frame, frame.iloc[::-1], frame.iloc[:, ::-1], unlabelled, by_columns:
        model = ds.BayesClassifier(ds.Gaussian(), loss=given).fit(X, labels)
        assert_array_equal(model.predict(QUERIES), np.array(names)[plain.predict(QUERIES)])


@pytest.mark.parametrize("counts", [np.arange(100) % 4 + 1, np.full(100, 3)])
def test_counts_reach_the_densities(counts):
    model = ds.BayesClassifier(ds.Gaussian(ddof=1))
    expected = model.fit(np.repeat(X, counts, axis=0), np.repeat(Y, counts)).predict_proba(QUERIES)
    assert_allclose(model.fit(X, Y, counts, weight_kind="counts").predict_proba(QUERIES), expected)


def test_dependence_reaches_the_densities():
    walk = X.cumsum(axis=0)
    model = ds.BayesClassifier(ds.Gaussian()).fit(walk, Y, dependence="serial")
    alone = ds.Gaussian().fit(walk[Y == 0], dependence="serial")
    assert model.densities_[0].n_effective_ == alone.n_effective_ < 25
    ds.BayesClassifier(KernelDensity()).fit(walk, Y, dependence="serial")


def test_a_density_that_cannot_be_fitted_names_its_class_and_column():
    frame = pd.DataFrame({"u": X[:, 0], "v": X[:, 1] * (Y != 1)})
    with pytest.raises(ValueError, match=r"class 'b' .* 30 row.* column 'v'"):
        ds.BayesClassifier(ds.KDE("scott")).fit(frame, np.array(["a", "b", "c"])[Y])


class Broken:
    def fit(self, X):
        return self

    def score_samples(self, X):
        return np.full(len(X), np.nan)


def test_a_foreign_density_may_not_drop_weights_or_give_nan():
    with pytest.raises(TypeError, match=r"Broken\.fit takes none"):
        ds.BayesClassifier(Broken()).fit(X, Y, np.linspace(1, 2, 100))
    with pytest.raises(ValueError, match="class 0 gave NaN"):
        ds.BayesClassifier(Broken()).fit(X, Y).predict(X)


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"priors": [0.5, 0.5]}, ValueError, r"each of the classes \[0, 1, 2\]"),
        ({"priors": {0: 0.5, 1: 0.3, 3: 0.2}}, ValueError, r"keys \[0, 1, 3\]"),
        ({"priors": [0.5, 0.4, 0.3]}, ValueError, "sum to 1"),
        ({"priors": [1.5, -0.5, 0]}, ValueError, "not be negative"),
        ({"priors": [np.nan, 0.5, 0.5]}, ValueError, "priors"),
        ({"priors": "uniform"}, ValueError, "priors"),
        ({"loss": np.ones((3, 2))}, ValueError, r"must be \(3, 3\)"),
        ({"loss": np.diag([0, np.inf, 0])}, ValueError, r"loss\[1\]\[1\] is inf"),
        ({"loss": pd.DataFrame(np.eye(3), [0, 1, 3])}, ValueError, r"rows \[0, 1, 3\]"),
        ({"density": ds.KDE("supervised", adjust=0)}, ValueError, "adjust"),
        ({"density": ds.KDE("supervised", adjust=1e200)}, ValueError, "adjust"),
        ({"density": ds.KDE("supervised", adjust=1e-200)}, ValueError, "adjust"),
        ({"density": ds.KDE("supervised", "square")}, ValueError, "kernel"),
        ({"density": ds.Gaussian("tied")}, ValueError, "covariance"),
        ({"density": "kde"}, TypeError, "fit and score_samples"),
        ({"density": KernelDensity}, TypeError, "not a class"),
    ],
)
def test_bad_parameters(params, error, message):
    with pytest.raises(error, match=message):
        ds.BayesClassifier(**params).fit(X, Y)
