"""What must not change a bandwidth: units, offsets, the scale of weights, and threads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import densest as ds
from densest._selection.bandwidth import automatic, large_tables
from densest._selection.bandwidth.rules import RULES

RULES_AND_WIDTHS = [(rule, 1) for rule in RULES] + [
    (rule, 3) for rule in RULES if rule not in ("sj", "isj")
]
every_rule = pytest.mark.parametrize(("rule", "d"), RULES_AND_WIDTHS)


def clusters(n, d, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n, d)) @ (np.eye(d) + 0.5) + 6 * rng.integers(0, 2, (n, 1))


def covariance(rule, X, weights=None, **options):
    return ds.KDE(rule, **options).fit(X, sample_weight=weights).covariance_


@every_rule
@pytest.mark.parametrize("decimals", [12, 1])
def test_units(rule, d, decimals):
    X = clusters(200, d).round(decimals)
    expected = covariance(rule, X)
    for units in ([1e-3, 7, 1e3], [-1e150, 1e-150, -1], [1e-150, 1e150, 1e150]):
        units = np.array(units[:d])
        assert_allclose(covariance(rule, X * units) / units / units[:, None], expected, rtol=1e-5)
    assert_allclose(covariance(rule, X + 1.7e9), expected, rtol=1e-4)


@every_rule
def test_order_of_rows(rule, d):
    X = clusters(200, d)
    assert_allclose(covariance(rule, X[np.argsort(X[:, 0])]), covariance(rule, X), rtol=1e-5)


@every_rule
def test_weights_are_relative_and_zero_drops_a_row(rule, d):
    X, weights = clusters(200, d), np.random.default_rng(1).random(200)
    expected = covariance(rule, X, weights)
    assert_allclose(covariance(rule, X, weights * 1e-200), expected, rtol=1e-5)
    padded = np.vstack([X, clusters(50, d, seed=1) + 40])
    assert_array_equal(covariance(rule, padded, np.append(weights, np.zeros(50))), expected)


@every_rule
def test_rows_of_negligible_weight_do_not_count(rule, d):
    X = clusters(200, d)
    padded = np.vstack([X, clusters(200, d, seed=1) / 5])
    found = covariance(rule, padded, np.repeat([1, 1e-12], 200))
    assert_allclose(found, covariance(rule, X), rtol=0.1)


@pytest.mark.parametrize(("rule", "d"), [("auto", 1), ("auto", 4), ("mlcv", 1)])
def test_large_data_gives_one_answer(rule, d):
    X = clusters(6000, d)
    expected = covariance(rule, X, n_threads=2)
    assert_array_equal(covariance(rule, X, n_threads=2), expected)
    assert_allclose(covariance(rule, X, n_threads=1), expected, rtol=1e-9)
    assert_allclose(covariance(rule, X * 1e3 + 1e7) / 1e6, expected, rtol=1e-4)


@pytest.mark.parametrize(
    "X",
    [
        clusters(3000, 3),
        clusters(12_000, 2),
        clusters(12_000, 3).round(1),
        np.repeat(clusters(9000, 2), np.arange(9000) % 4 + 1, axis=0),
        clusters(9000, 2) + 1e6 * np.array([[0, 0], [1, 3], [5, 2]] * 3000),
    ],
    ids=["few", "many", "rounded", "repeated", "tight clusters"],
)
def test_the_rows_that_auto_draws_do_not_depend_on_order_or_signs(X):
    expected = covariance("auto", X)
    assert_allclose(covariance("auto", X[np.argsort(X[:, 0])]), expected, rtol=1e-5)
    assert_allclose(covariance("auto", -X[:, ::-1])[::-1, ::-1], expected, rtol=1e-4)


def test_an_offset_that_ties_some_values_hardly_changes_the_draw():
    X = np.random.default_rng(0).standard_normal((30_000, 2))
    assert_allclose(covariance("auto", X + 1e7), covariance("auto", X), rtol=1e-3)


def test_order_of_many_rows_on_the_sphere():
    X = clusters(9000, 2)
    first, second = (ds.SphericalKDE().fit(rows).bandwidth_ for rows in (X, X[::-1]))
    assert first == pytest.approx(second, rel=1e-5)


def test_the_kernel_does_not_change_the_rule():
    X = clusters(100, 2)
    assert_array_equal(covariance("auto", X, kernel="epanechnikov"), covariance("auto", X))


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("wild", [1, 1e9])
def test_the_part_of_a_long_table_does_not_depend_on_order_units_or_signs(d, wild):
    X = clusters(130_000, d)
    X[0] *= wild
    model = ds.KDE().fit(X)
    assert (model.adaptive_, model.n_effective_) == (
        wild > 1 and "tails",
        pytest.approx(len(X), 1e-3),
    )
    assert_allclose(covariance("auto", X[::-1]), model.covariance_, rtol=1e-5)
    found = covariance("auto", 3 - 7 * X[:, ::-1])[::-1, ::-1] / 49
    assert_allclose(found, model.covariance_, rtol=1e-4)


@pytest.mark.parametrize(("d", "rtol"), [(1, 0.004), (2, 0.15)])
def test_a_long_table_gets_the_kernel_of_all_its_rows(d, rtol, monkeypatch):
    X = clusters(130_000, d)
    found = ds.KDE().fit(X).bandwidth_
    monkeypatch.setattr(automatic, "_MOST_VALUES", len(X))
    monkeypatch.setattr(large_tables, "ROWS", len(X))
    assert_allclose(found, ds.KDE().fit(X).bandwidth_, rtol=rtol)


def test_the_repeats_of_a_long_table_are_read_from_all_of_it():
    X = clusters(30_000, 2)
    assert_allclose(covariance("auto", X.repeat(5, axis=0)), covariance("auto", X), rtol=1e-5)
