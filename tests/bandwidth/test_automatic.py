"""`auto` on data whose right bandwidth is known: clusters, outliers, thin shapes and large n."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import gaussian_kde
from sklearn.datasets import load_iris, load_wine

import densest as ds
from densest._selection.bandwidth.isotropic import isotropic_bandwidth


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def bandwidth(X, rule="auto"):
    return ds.KDE(rule).fit(X).bandwidth_


def gain_over_scipy(X):
    X = np.random.default_rng(0).permutation(X)
    train, test = X[len(X) // 3 :], X[: len(X) // 3]
    return ds.KDE().fit(train).score(test) - gaussian_kde(train.T).logpdf(test.T).mean()


@pytest.mark.parametrize(("n", "d"), [(200_000, 1), (1000, 2), (1000, 6), (20_000, 5)])
def test_normal_data_gets_about_the_normal_reference(n, d):
    assert_allclose(bandwidth(normal(n, d)), n ** (-1 / (d + 4)), rtol=0.25)


@pytest.mark.parametrize(
    ("rule", "d"), [("auto", 1), ("sj", 1), ("isj", 1), ("lscv", 1), ("auto", 2), ("lscv", 2)]
)
@pytest.mark.parametrize("far", [30, 1e4, 1e12, 1e300])
def test_one_outlier_changes_nothing(rule, d, far):
    X = normal(600, d)
    assert_allclose(bandwidth(np.vstack([X, [far] * d]), rule), bandwidth(X, rule), rtol=0.02)


@pytest.mark.parametrize("d", [1, 2, 4])
def test_scattered_outliers_do_not_inflate(d):
    X, outliers = normal(1000, d), np.random.default_rng(1).uniform(-60, 60, (50, d))
    assert_allclose(bandwidth(np.vstack([X, outliers])), bandwidth(X), rtol=0.15)


@pytest.mark.parametrize(
    "shift", [[30], [1e9], [30, 0], [1e4, 0], [1e9, 0], [30, 30, 30], [1e9, 1e9], [1e7, 0, 0, 0]]
)
def test_distant_clusters_are_smoothed_at_their_own_scale(shift):
    X = normal(1000, len(shift))
    found = bandwidth(np.vstack([X[:500], X[500:] + shift]))
    assert_allclose(np.log2(found / bandwidth(X[:500])), 0, atol=1)


def test_the_shape_follows_the_clusters_not_their_layout():
    within = normal(900, 2) @ [[1, -1], [0.15, 0.15]]
    covariance = ds.KDE().fit(within + 8 * (np.arange(900) % 3)[:, None]).covariance_
    assert covariance[0, 1] / np.sqrt(covariance.diagonal().prod()) < -0.8


def test_strong_correlation_is_kept():
    assert gain_over_scipy(normal(600, 1) + 1e-3 * normal(600, 3, seed=1)) > -0.05


@pytest.mark.parametrize("table", [load_iris().data, load_wine().data[:, 3:]], ids=["iris", "wine"])
def test_real_tables_beat_scipy(table):
    assert gain_over_scipy(table) > 0.3


def test_the_scale_is_measured_on_all_rows():
    """Near a curve it shrinks faster than a subsample and the asymptotic rate would have it."""
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 30_000)[:, None]
    X = np.sin(angles * [1, 2, 3, 5] + [0, 1, 2, 3])
    model, new = ds.KDE(adaptive=False).fit(X[1000:]), X[:1000]
    for factor in (0.5, 2):
        assert ds.KDE(model.covariance_, adjust=factor).fit(X[1000:]).score(new) < model.score(new)


@pytest.mark.parametrize("rule", ["auto", "lscv", "mlcv"])
def test_collinear_columns_get_a_diagonal_shape(rule):
    x = normal(300)
    covariance = ds.KDE(rule).fit(np.c_[x, 3 * x, normal(300, seed=1)]).covariance_
    assert np.count_nonzero(covariance) == 3
    assert covariance[1, 1] == pytest.approx(9 * covariance[0, 0])


def test_isotropic_bandwidth_of_a_plane_in_space():
    plane = normal(5000, 2) * 1e-4
    points = plane @ np.linalg.qr(normal(3, 2))[0].T + 1
    found = isotropic_bandwidth(np.vstack([points, points, [0, 0, 0]]), None, 2)
    assert found == pytest.approx(1e-4 * 5000 ** (-1 / 6), rel=0.3)
    with pytest.raises(ValueError, match="all the same point"):
        isotropic_bandwidth(np.ones((5, 3)), None, 2)


@pytest.mark.parametrize("seed", range(4))
def test_skewed_data_beats_scotts_rule(seed):
    X, new = np.split(np.random.default_rng(seed).lognormal(0, 1.5, (3500, 2)), [500])
    assert ds.KDE().fit(X).logpdf(new).mean() > ds.KDE("scott").fit(X).logpdf(new).mean() + 0.3
