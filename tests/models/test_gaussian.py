import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import densest as ds

WISHART = ds.NormalInverseWishart([1, -1, 0], 2.0, 4.5, [[2, 0.5, 0], [0.5, 1, 0], [0, 0, 3]])


def correlated(n, d, seed=0):
    mixing = np.eye(d) + np.random.default_rng(d).normal(size=(d, d)) / (2 * np.sqrt(d))
    return np.random.default_rng(seed).normal(size=(n, d)) @ mixing + np.arange(d)


@pytest.fixture(params=["normal", "student"])
def pair(request):
    """A model of 3 columns, and SciPy's version of it."""
    if request.param == "normal":
        model = ds.Gaussian().fit(correlated(50, 3))
        return model, stats.multivariate_normal(model.mean_, model.covariance_)
    model = ds.Gaussian(prior=WISHART, predictive=True).fit(correlated(4, 3))
    return model, stats.multivariate_t(model.mean_, model.scale_, model.dof_)


@pytest.mark.parametrize("d", [1, 2, 3, 4, 17, 200])
@pytest.mark.parametrize("form", ["full", "diag", "spherical"])
def test_maximum_likelihood(d, form):
    X, queries = correlated(450, d), 3 * correlated(301, d, seed=1)
    full = np.atleast_2d(np.cov(X.T, ddof=0))
    forms = {"full": full, "diag": full * np.eye(d), "spherical": np.trace(full) / d * np.eye(d)}
    model = ds.Gaussian(form).fit(X)
    assert_allclose(model.covariance_, forms[form], atol=1e-13)
    expected = stats.multivariate_normal(X.mean(axis=0), forms[form]).logpdf(queries)
    assert_allclose(model.logpdf(queries), expected, rtol=1e-10)
    slopes = np.linalg.solve(forms[form], (X.mean(axis=0) - queries).T).T
    assert_allclose(model.grad_logpdf(queries), slopes, rtol=1e-8, atol=1e-9)
    assert model.logpdf(np.empty((0, d))).shape == (0,)


@pytest.mark.parametrize("ddof", [0, 1])
def test_weights_are_numpys_aweights(ddof):
    X, weights = correlated(30, 3), np.arange(30.0) * 1e-9
    model = ds.Gaussian(ddof=ddof).fit(X, sample_weight=weights)
    assert_allclose(model.mean_, np.average(X, axis=0, weights=weights))
    assert_allclose(model.covariance_, np.cov(X.T, ddof=ddof, aweights=weights))


@pytest.mark.parametrize(
    "options",
    [{}, {"covariance": "diag"}, {"prior": "weak"}, {"prior": "weak", "predictive": True}],
)
def test_units_change_only_the_jacobian(options):
    X, scales, offsets = correlated(40, 3), np.array([1e-100, 1e9, 1]), np.array([0, 0, 1.7e9])
    X[:, 2] = X[:, 2] + 1.7e9 - 1.7e9
    moved = X * scales + offsets
    expected = ds.Gaussian(**options).fit(X).logpdf(X) - np.log(scales).sum()
    assert_allclose(ds.Gaussian(**options).fit(moved).logpdf(moved), expected, atol=2e-6, rtol=0)


def test_far_queries(pair):
    model, _ = pair
    direction = np.array([1.0, -1.0, 0.5])
    values = model.logpdf(np.outer([1e100, 1e200, 1.7e308], direction))
    slopes = model.grad_logpdf(np.outer([1e100, 1e200], direction))
    if model.dof_ == np.inf:
        assert np.isfinite(values[0])
        assert_array_equal(values[1:], -np.inf)
        assert_allclose(slopes[1], slopes[0] * 1e100)
    else:
        assert_allclose(values[1:] - values[0], -(model.dof_ + 3) * np.log([1e100, 1.7e208]))
        assert_allclose(slopes[1], slopes[0] / 1e100)


def test_normal_prior_in_one_column():
    x = correlated(7, 1)[:, 0]
    prior = ds.NormalPrior(3.0, 0.5, 2.0)
    model = ds.Gaussian(prior=prior).fit(x)
    assert_allclose(model.mean_, (3 + 0.25 * x.sum()) / (1 + 7 * 0.25))
    assert_allclose(model.covariance_, [[2.0]])
    predictive = ds.Gaussian(prior=prior, predictive=True).fit(x)
    assert_allclose(predictive.covariance_, [[2 + 1 / (1 / 0.5 + 7 / 2)]])


def test_normal_prior_with_matrices_and_weights():
    X, weights = correlated(9, 3), np.arange(1.0, 10)
    prior_covariance, known = np.cov(correlated(6, 3, 1).T), np.cov(correlated(6, 3, 2).T)
    size = weights.sum() ** 2 / (weights**2).sum()
    precision = size * np.linalg.inv(known)
    posterior = np.linalg.inv(np.linalg.inv(prior_covariance) + precision)
    pulls = np.linalg.solve(prior_covariance, np.ones(3)) + precision @ np.average(X, 0, weights)
    prior = ds.NormalPrior(1.0, prior_covariance, known)
    model = ds.Gaussian(prior=prior, predictive=True).fit(X, sample_weight=weights)
    assert_allclose(model.mean_, posterior @ pulls)
    assert_allclose(model.covariance_, known + posterior)


def log_joint(X, mean, covariance):
    return (
        stats.invwishart(WISHART.dof, WISHART.scale).logpdf(covariance)
        + stats.multivariate_normal(WISHART.mean, covariance / WISHART.kappa).logpdf(mean)
        + stats.multivariate_normal(mean, covariance).logpdf(X).sum()
    )


@pytest.mark.parametrize("form", ["full", "diag", "spherical"])
def test_the_map_estimate_is_the_posterior_mode(form):
    X = correlated(2, 3)
    model = ds.Gaussian(form, prior=WISHART).fit(X)

    def nearby(steps):
        change = {"full": steps[3:].reshape(3, 3), "diag": np.diag(steps[3:6])}
        change = np.eye(3) + change.get(form, steps[3] * np.eye(3))
        return log_joint(X, model.mean_ + steps[:3], change @ model.covariance_ @ change.T)

    assert_allclose(optimize.approx_fprime(np.zeros(12), nearby), 0, atol=1e-4)


def test_the_predictive_density_is_a_ratio_of_evidences():
    def log_evidence(X):  # the joint density over the posterior density, at any parameters
        n, offset = len(X), X.mean(axis=0) - WISHART.mean
        scale = WISHART.scale + n * np.cov(X.T, ddof=0) + 2 * n / (2 + n) * np.outer(offset, offset)
        mean = (2 * np.array(WISHART.mean) + X.sum(axis=0)) / (2 + n)
        posterior = stats.invwishart(4.5 + n, scale).logpdf(np.eye(3))
        posterior += stats.multivariate_normal(mean, 1 / (2 + n)).logpdf(np.zeros(3))
        return log_joint(X, np.zeros(3), np.eye(3)) - posterior

    X = correlated(5, 3)
    model = ds.Gaussian(prior=WISHART, predictive=True).fit(X[:4])
    assert model.logpdf(X[4]) == pytest.approx(log_evidence(X) - log_evidence(X[:4]), rel=1e-11)
    assert_allclose(model.covariance_, model.scale_ * 6.5 / 4.5)
    assert pickle.loads(pickle.dumps(model)).logpdf(X[4]) == model.logpdf(X[4])


@pytest.mark.parametrize("predictive", [False, True])
def test_the_weak_prior_helps_few_rows_and_fades_with_many(predictive):
    model = ds.Gaussian(prior="weak", predictive=predictive)
    few, many = correlated(12, 8), correlated(20_000, 8, seed=1)
    assert model.fit(few).score(many) > ds.Gaussian().fit(few).score(many) + 1
    assert np.isfinite(model.fit(few[:3]).score(many))
    assert np.isfinite(model.fit(few[:, :1] * [1, 3]).logpdf([0, 1]))
    assert_allclose(model.fit(many).covariance_, np.cov(many.T), rtol=1e-3)


def test_a_given_prior_needs_no_spread():
    assert np.isfinite(ds.Gaussian(prior=WISHART, predictive=True).fit([[1, 2, 3]]).pdf([0, 0, 0]))


def test_density_gradient_and_mode(pair):
    model, reference = pair
    queries = correlated(5, 3, seed=1)
    assert_allclose(model.pdf(queries), reference.pdf(queries), rtol=1e-12)
    slopes = [optimize.approx_fprime(query, reference.logpdf) for query in queries]
    assert_allclose(model.grad_logpdf(queries), slopes, atol=1e-5)
    assert_array_equal(model.modes(), [model.mean_])


def test_draws_and_levels(pair):
    model, reference = pair
    theirs = reference.pdf(reference.rvs(40_000, random_state=0))
    draws = model.sample(40_000, random_state=0)
    assert stats.ks_2samp(reference.pdf(draws), theirs).pvalue > 0.01
    shares = [0.1, 0.5, 0.99]
    assert_allclose(
        [(theirs >= level).mean() for level in model.levels(shares)], shares, atol=0.008
    )


def test_the_joint_is_the_marginal_times_the_conditional(pair):
    model, _ = pair
    for point in 3 * correlated(3, 3, seed=1):
        given = model.conditional({2: point[2], 0: point[0]})
        parts = model.marginal([2, 0]).logpdf(point[[2, 0]]) + given.logpdf(point[1])
        assert parts == pytest.approx(model.logpdf(point), rel=1e-11)
    with pytest.raises(ValueError, match="nearer to the data"):
        model.conditional({0: 1e200})


def test_tails_quantiles_and_grid(pair):
    model = pair[0].marginal(1)
    shape = model.mean_[0], np.sqrt(model.scale_[0, 0])
    reference = stats.norm(*shape) if model.dof_ == np.inf else stats.t(model.dof_, *shape)
    x = shape[0] + shape[1] * np.array([-np.inf, -30, -1, 0, 30, np.inf])
    assert_allclose(model.cdf(x), reference.cdf(x), rtol=1e-11)
    assert_allclose(model.sf(x), reference.sf(x), rtol=1e-11)
    shares = np.array([0, 1e-100, 0.2, 0.5, 0.999, 1])
    assert_allclose(reference.cdf(model.ppf(shares)), shares, rtol=1e-10)
    (axis,), density = model.grid()
    assert density.sum() * (axis[1] - axis[0]) == pytest.approx(1, abs=0.002)


def test_column_names_follow_marginals_and_conditionals():
    model = ds.Gaussian().fit(pd.DataFrame(correlated(20, 3), columns=list("abc")))
    assert list(model.marginal(["c", "a"]).feature_names_in_) == ["c", "a"]
    assert list(model.conditional({"b": 0.0}).feature_names_in_) == ["a", "c"]


@pytest.mark.parametrize("seed", range(20))
def test_degenerate_data_always_gets_the_same_error(seed):
    x = correlated(10 + 50 * seed, 2, seed)
    with pytest.raises(ValueError, match=r"column 2 is collinear.*weak"):
        ds.Gaussian().fit(np.c_[x, 3 * x[:, 0] + seed])
    with pytest.raises(ValueError, match="column 2 of X is constant"):
        ds.Gaussian("diag").fit(np.c_[x, np.full(len(x), 0.1 * seed)])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1, 2]], "1 sample"),
        (correlated(3, 5), "transpose"),
        ([0.3, 0.1 + 0.2], "constant"),
        ([0, 1e200], "too large"),
        ([0, 1e-200], "too small"),
    ],
)
def test_data_without_a_covariance(X, message):
    with pytest.raises(ValueError, match=message):
        ds.Gaussian().fit(X)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"covariance": "tied"}, ValueError, "'spherical'"),
        ({"ddof": -1}, ValueError, "ddof"),
        ({"ddof": 9}, ValueError, "number of samples"),
        ({"ddof": 1, "prior": "weak"}, ValueError, "no meaning"),
        ({"predictive": True}, ValueError, "needs a prior"),
        ({"predictive": True, "prior": "weak", "covariance": "diag"}, ValueError, "'full'"),
        ({"prior": "strong"}, ValueError, "'weak'"),
        ({"prior": 3}, TypeError, "NormalPrior"),
        ({"prior": WISHART}, ValueError, r"mean has shape \(3,\)"),
        ({"prior": ds.NormalPrior(np.nan, 1, 1)}, ValueError, "NaN"),
        ({"prior": ds.NormalPrior(0, [[1, 0.5], [0, 1]], 1)}, ValueError, "not symmetric"),
        ({"prior": ds.NormalPrior(0, 1, [[1, 2], [2, 1]])}, ValueError, "not positive definite"),
        ({"prior": ds.NormalPrior(0, 0, 1)}, ValueError, "not positive definite"),
        ({"prior": ds.NormalPrior(0, 1, [1, 2]), "covariance": "spherical"}, ValueError, "fixes"),
        ({"prior": ds.NormalInverseWishart(0, 0, 3, 1)}, ValueError, "kappa"),
        ({"prior": ds.NormalInverseWishart(0, 1, 1, 1)}, ValueError, "dof"),
        ({"prior": ds.NormalInverseWishart(1e200, 1, 3, 1)}, ValueError, "beyond float64"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        ds.Gaussian(**options).fit(correlated(9, 2))
