"""ParzenWindow, against counts made in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import densest as ds


def inside(X, queries, width):
    return (np.abs(queries[:, None] - X) <= np.asarray(width) / 2).all(axis=2)


@pytest.mark.parametrize("width", [0.2, [0.6, 1.0]])
def test_counts_are_exact_on_rounded_data(width):
    X = np.random.default_rng(0).standard_normal((400, 2)).round(1)
    model, counts = ds.ParzenWindow(width).fit(X), inside(X, X, width).sum(axis=1)
    assert model.count(X).dtype == np.int64
    assert_array_equal(model.count(X), counts)
    assert_allclose(model.pdf(X), counts / 400 / model.width_.prod(), rtol=1e-15)
    assert (model.pdf([9, 9]), model.logpdf([9, 9])) == (0, -np.inf)


def test_weights_and_leave_one_out():
    generator = np.random.default_rng(1)
    X, weights = generator.standard_normal((100, 2)), np.exp(8 * generator.standard_normal(100))
    model = ds.ParzenWindow(1.5).fit(X, sample_weight=weights)
    assert_allclose(model.pdf(X), inside(X, X, 1.5) @ weights / weights.sum() / 2.25, rtol=1e-12)
    others = ~np.eye(100, dtype=bool)
    expected = (inside(X, X, 1.5) & others) @ weights / (others @ weights) / 2.25
    assert_allclose(np.exp(model.loo_logpdf()), expected, rtol=1e-12)


def test_a_small_weight_survives_beside_a_huge_one():
    model = ds.ParzenWindow(1.0).fit([0.0, 1.0], sample_weight=[1e17, 1])
    assert_allclose([model.pdf(1.0), model.sf(1.0)], [1e-17, 0.5e-17], rtol=1e-12)


def test_a_rule_gives_the_window_its_standard_deviation():
    X = np.random.default_rng(2).standard_normal((200, 2)) * [1, 50]
    for rule in ("auto", "scott"):
        assert_allclose(
            ds.ParzenWindow(rule).fit(X).width_, 12**0.5 * ds.KDE(rule).fit(X).bandwidth_
        )


def test_a_volume_beyond_float64():
    model = ds.ParzenWindow(1e3).fit(np.zeros((2, 200)))
    assert_allclose(model.logpdf(np.ones(200)), -200 * np.log(1e3))
    assert model.pdf(np.ones(200)) == 0


def test_the_interval_is_clopper_and_pearsons():
    model = ds.ParzenWindow(2.0).fit([0.0, 0.1, 0.2, 0.9, 1.0])
    queries = np.array([[-5, -0.5], [0.5, 1.95]])
    low, high = model.interval(queries, level=0.9)
    for index, k in np.ndenumerate(model.count(queries)):
        expected = stats.binomtest(k, 5).proportion_ci(0.9)
        assert_allclose([low[index], high[index]], np.divide(expected, 2), rtol=1e-9)
    assert np.ndim(model.interval(0.5)[0]) == 0
    with pytest.raises(ValueError, match="level"):
        model.interval(0.5, level=95)
    with pytest.raises(ValueError, match="unweighted"):
        model.fit([0, 1], sample_weight=[1, 2]).interval(0.5)


def test_as_a_distribution():
    X, weights = np.array([0.0, 0.3, 5.0]), np.array([1.0, 2, 3])
    model, x = ds.ParzenWindow(2.0).fit(X, sample_weight=weights), np.linspace(-2, 7, 50)
    shares = np.clip((x[:, None] - X + 1) / 2, 0, 1)
    assert_allclose(model.cdf(x), shares @ weights / 6, rtol=1e-12)
    assert_allclose(model.sf(x), (1 - shares) @ weights / 6, rtol=1e-12)
    assert_allclose(model.ppf([0, 0.01, 0.75, 1]), [-1, -0.88, 5, 6])
    assert stats.kstest(model.sample(5000, 0)[:, 0], model.cdf).pvalue > 1e-3


@pytest.mark.parametrize(("width", "message"), [(0, "positive"), ([1, 2], "1 column"), ("x", "sj")])
def test_a_bad_width(width, message):
    with pytest.raises(ValueError, match=message):
        ds.ParzenWindow(width).fit([0, 1, 2])
