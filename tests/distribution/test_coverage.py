"""coverage, hdi and the logarithms of levels."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import densest as ds

SHARES = np.array([0.1, 0.5, 0.9, 0.99])
SMOOTH = [
    ds.KDE(),
    ds.KDE("scott", "epanechnikov", adaptive=True),
    ds.KNNDensity(),
    ds.SphericalKDE(),
    ds.Gaussian(),
    ds.Gaussian(prior="weak", predictive=True),
    ds.GaussianMixture(2),
]
STEPPED = [ds.ParzenWindow(), ds.Histogram()]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


@pytest.mark.parametrize("model", SMOOTH + STEPPED, ids=repr)
def test_coverage_is_uniform_on_new_data_and_agrees_with_levels(model):
    new = normal(4000, 2, seed=1)
    shares = model.fit(normal(3000, 2)).coverage(new)
    assert stats.kstest(shares, "uniform").statistic < (0.04 if model in SMOOTH else 0.08)
    is_inside = model.pdf(new)[:, None] >= model.levels(SHARES)
    assert_array_equal(shares[:, None] < SHARES, is_inside)
    assert_allclose(np.exp(model.levels(SHARES, log=True)), model.levels(SHARES), rtol=1e-15)
    assert model.levels(1, log=True) == -np.inf
    assert np.ndim(model.coverage([0, 0])) == 0
    assert model.coverage([60, 60]) > 0.9
    assert_allclose(model.coverage(da.from_array(new[:9], 5)).compute(), shares[:9], atol=1e-3)


def test_coverage_follows_the_weights():
    x = 2 * normal(5000)
    model = ds.KDE(0.2).fit(x, sample_weight=stats.norm.pdf(x) / stats.norm.pdf(x, scale=2))
    assert_allclose(model.coverage([1, 2]), [0.683, 0.954], atol=0.025)


def test_parametric_coverage_is_exact():
    X, queries = normal(6, 3), 3 * normal(50, 3, seed=1)
    model = ds.Gaussian().fit(X)
    offsets = queries - model.mean_
    squares = np.sum(offsets @ np.linalg.inv(model.covariance_) * offsets, axis=1)
    assert_allclose(model.coverage(queries), stats.chi2.cdf(squares, 3), rtol=1e-10)
    model = ds.Gaussian(prior="weak", predictive=True).fit(X)
    offsets = queries - model.mean_
    squares = np.sum(offsets @ np.linalg.inv(model.scale_) * offsets, axis=1)
    assert_allclose(model.coverage(queries), stats.f.cdf(squares / 3, 3, model.dof_), rtol=1e-10)


def test_hdi_of_a_gaussian_and_of_students_t():
    model = ds.Gaussian().fit(normal(9))
    ends = stats.norm.interval(0.95, model.mean_[0], model.covariance_[0, 0] ** 0.5)
    assert_allclose(model.hdi(), [ends], rtol=1e-12)
    assert model.hdi(1).tolist() == [[-np.inf, np.inf]]
    model = ds.Gaussian(prior="weak", predictive=True).fit(normal(2))
    ends = stats.t.interval(0.99999, model.dof_, model.mean_[0], model.scale_[0, 0] ** 0.5)
    assert_allclose(model.hdi(0.99999), [ends], rtol=1e-8)


BUMPS = np.append(normal(300), 6 + 0.3 * normal(100, seed=1))


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (ds.KDE(), BUMPS),
        (ds.KDE(0.03), BUMPS),
        (ds.KDE(0.1, adaptive=True), BUMPS),
        (ds.KDE(0.1, adaptive="tails"), BUMPS),
        (ds.KDE(0.2, "epanechnikov"), BUMPS),
        (ds.KDE(0.2, bounds=(0, 7)), np.abs(BUMPS).clip(0, 7)),
        (ds.KDE(0.2, period=9), BUMPS),
        (ds.KDE(0.3, log=True), np.exp(BUMPS / 3)),
        (ds.ParzenWindow(0.4), BUMPS),
        (ds.Histogram(30), BUMPS),
        (ds.GaussianMixture(3), BUMPS),
    ],
    ids=lambda value: repr(value) if hasattr(value, "fit") else "",
)
@pytest.mark.parametrize("coverage", [0.3, 0.9])
def test_hdi_is_where_the_density_reaches_the_level(model, x, coverage):
    intervals = model.fit(x).hdi(coverage)
    assert (np.diff(intervals.ravel()) >= 0).all()
    nodes = np.linspace(-5, 8.99, 20_001) + 1e-7
    nodes = nodes[nodes > 0] if getattr(model, "period", None) else nodes
    excess = model.pdf(nodes) / model.levels(coverage) - 1
    is_clear = np.abs(excess) > 1e-5 * (not isinstance(model, ds.Histogram | ds.ParzenWindow))
    is_inside = np.searchsorted(intervals.ravel(), nodes) % 2 == 1
    assert_array_equal(is_inside[is_clear], excess[is_clear] > 0)


@pytest.mark.parametrize("model", [ds.KDE(0.4), ds.GaussianMixture(2)], ids=repr)
def test_hdi_of_modes_that_are_far_apart(model):
    intervals = model.fit(np.append(normal(2000), 1e9 + normal(2000, seed=1))).hdi(0.9)
    assert_allclose(intervals - [[0], [1e9]], [[-1.645, 1.645]] * 2, atol=0.12)


def test_hdi_reaches_a_bound_and_is_cut_at_a_seam():
    x = np.random.default_rng(0).exponential(size=5000)
    assert_allclose(ds.KDE(0.1, bounds=(0, None)).fit(x).hdi(0.9), [[0, np.log(10)]], rtol=0.05)
    intervals = ds.KDE(4.0, period=360).fit(20 * normal(5000)).hdi(0.9)
    assert_allclose(intervals, [[0, 33], [327, 360]], atol=1.5)
    assert intervals[0, 0] == 0
    assert intervals[1, 1] == pytest.approx(360, rel=1e-15)


@pytest.mark.parametrize(
    ("d", "coverage", "error", "message"),
    [
        (2, 0.9, ValueError, "hdi needs a model of one column"),
        (1, 95, ValueError, "0.9 for 90%"),
        (1, np.nan, ValueError, "coverage holds nan"),
        (1, [0.5, 0.9], TypeError, "coverage must be a number"),
    ],
)
def test_bad_hdi(d, coverage, error, message):
    with pytest.raises(error, match=message):
        ds.Gaussian().fit(normal(9, d)).hdi(coverage)
