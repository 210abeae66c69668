import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import densest as ds


def fitted(d, form="full"):
    rng = np.random.default_rng(d)
    parts = [
        rng.normal(size=(n, d)) @ (np.eye(d) + 0.3) + 5 * i for i, n in enumerate([90, 400, 200])
    ]
    return ds.GaussianMixture(3, form).fit(np.vstack(parts))


def log_terms(model, queries):
    parts = zip(model.weights_, model.means_, model.covariances_, strict=True)
    terms = [np.log(w) + stats.multivariate_normal(m, c).logpdf(queries) for w, m, c in parts]
    return np.stack(terms, axis=-1)


@pytest.mark.parametrize("d", [1, 2, 3, 9])
@pytest.mark.parametrize("form", ["full", "diag"])
def test_queries_match_scipy_far_into_the_tails(d, form):
    model = fitted(d, form)
    queries = np.random.default_rng(0).normal(size=(777, d)) * np.geomspace(1, 1e3, 777)[:, None]
    terms = log_terms(model, queries)
    shares = special.softmax(terms, axis=1)
    assert_allclose(model.logpdf(queries), special.logsumexp(terms, axis=1), rtol=1e-12)
    # A share is the exponential of a difference of terms, so it inherits their rounding.
    condition = np.linalg.cond(model.covariances_).max()
    rounding = 1e-12 + 4e-15 * condition * np.abs(terms).max(axis=1, keepdims=True)
    assert (np.abs(model.predict_proba(queries) - shares) <= rounding * shares + 1e-290).all()
    assert_array_equal(model.predict(queries), terms.argmax(axis=1))
    pulls = np.einsum(
        "kij,mkj->mki", np.linalg.inv(model.covariances_), model.means_ - queries[:, None]
    )
    assert_allclose(model.grad_logpdf(queries), np.einsum("mk,mki->mi", shares, pulls), rtol=1e-8)
    assert_array_equal(pickle.loads(pickle.dumps(model)).pdf(queries), model.pdf(queries))
    assert model.predict_proba(np.empty((0, d))).shape == (0, 3)


def test_queries_beyond_float64_keep_their_limits():
    model, direction = fitted(2), np.array([1.0, -0.7])
    queries = np.outer([1e50, 1e200, 1.7e308], direction)
    assert_array_equal(model.logpdf(queries)[1:], -np.inf)
    assert_array_equal(model.predict_proba(queries), [model.predict_proba(queries[0])] * 3)
    assert len(set(model.predict(queries))) == 1
    assert_allclose(model.grad_logpdf(queries[1]), model.grad_logpdf(queries[0]) * 1e150)


def test_tails_quantiles_draws_and_grid():
    model = fitted(1)
    parts = stats.norm(model.means_[:, 0], np.sqrt(model.covariances_[:, 0, 0]))
    x = np.linspace(-30, 40, 71)
    assert_allclose(model.cdf(x), parts.cdf(x[:, None]) @ model.weights_, rtol=1e-11)
    assert_allclose(model.sf(x), parts.sf(x[:, None]) @ model.weights_, rtol=1e-11)
    shares = np.array([1e-200, 1e-9, 0.1, 0.5, 0.9999])
    assert_allclose(model.cdf(model.ppf(shares)), shares, rtol=1e-11)
    draws = model.sample(20_000, random_state=0)[:, 0]
    assert stats.kstest(draws[:2000], model.cdf).pvalue > 0.01  # any part is a fair sample
    assert model.sample(0).shape == (0, 1)
    (axis,), density = model.grid()
    assert density.sum() * (axis[1] - axis[0]) == pytest.approx(1, abs=1e-5)


def test_levels_hold_the_models_own_mass():
    model = fitted(2)
    (x, y), density = model.grid(500)
    for share in 0.2, 0.9:
        mass = density[density >= model.levels(share)].sum() * (x[1] - x[0]) * (y[1] - y[0])
        assert mass == pytest.approx(share, abs=0.004)


@pytest.mark.parametrize("point", [[1, 2, 3], [300, -200, 5]])
@pytest.mark.parametrize("form", ["full", "tied", "diag"])
def test_the_joint_is_the_marginal_times_the_conditional(point, form):
    model = fitted(3, form)
    given = model.conditional({1: point[1]})
    parts = model.marginal(1).logpdf(point[1]) + given.logpdf(point[::2])
    assert parts == pytest.approx(model.logpdf(point), rel=1e-11)
    assert given.weights_.sum() == pytest.approx(1)
    assert np.isfinite(given.logpdf(given.sample(9, random_state=0))).all()


def test_modes_are_the_maxima_highest_first():
    model = fitted(2)
    expected = [optimize.minimize(lambda x: -model.logpdf(x), mean).x for mean in model.means_]
    expected.sort(key=model.logpdf, reverse=True)
    assert_allclose(model.modes(), expected, atol=1e-4)


def test_modes_can_be_fewer_or_more_than_components():
    rng = np.random.default_rng(0)
    nested = np.append(rng.normal(size=500), 5 * rng.normal(size=500))
    assert ds.GaussianMixture(2).fit(nested).modes().shape == (1, 1)
    along, across = rng.normal(1, 1, 3000), rng.normal(0, 0.05, 3000)
    crossing = np.vstack([np.c_[along, across], np.c_[across, along]])
    modes = ds.GaussianMixture(2).fit(crossing).modes()
    assert len(modes) == 3
    assert_allclose(modes[0], 0, atol=0.02)


@pytest.mark.parametrize("form", ["full", "diag"])
def test_marginals_and_conditionals_are_whole_models(form):
    model = fitted(3, form)
    for smaller in model.marginal([2, 0]), model.conditional({1: 5.0}):
        modes = smaller.modes()
        assert_allclose(smaller.grad_logpdf(modes), 0, atol=1e-6)
        assert 0 < smaller.levels(0.5) < smaller.pdf(modes[0])


def test_modes_beside_an_extreme_outlier():
    x = np.append(np.random.default_rng(0).normal(size=200) * 1e-120, 1e10)
    assert_allclose(ds.GaussianMixture(2).fit(x).modes()[:, 0], [x[:-1].mean(), 1e10])
