"""Tiny samples, equations without a root, and data that rules refuse."""

import numpy as np
import pandas as pd
import pytest
from awkward_data import SHAPES, draw, uneven_weights

import densest as ds
from densest._selection.bandwidth.columns import least_bandwidths
from densest._selection.bandwidth.rules import RULES, apply_rule
from densest._stats.recording import Recording
from densest._stats.samples import read_samples

ANY_WIDTH = [rule for rule in RULES if rule not in ("sj", "isj")]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def assert_above_floors(covariance, samples):
    deviations = np.sqrt(covariance.diagonal())
    margin = covariance - np.diag(least_bandwidths(Recording(samples)) ** 2)
    assert np.linalg.eigvalsh(margin / np.outer(deviations, deviations))[0] > -1e-12


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("n", [2, 3, 4, 7])
def test_tiny_samples_get_a_bandwidth_of_the_order_of_their_range(rule, n):
    for seed in range(10):
        x = normal(n, seed=seed)
        assert 0.01 < ds.KDE(rule).fit(x).bandwidth_[0] / np.ptp(x) < 2


@pytest.mark.parametrize("rule", ANY_WIDTH)
@pytest.mark.parametrize(("n", "d"), [(3, 2), (6, 5), (250, 200)])
def test_barely_more_rows_than_columns(rule, n, d):
    X = normal(n, d)
    ratios = ds.KDE(rule).fit(X).bandwidth_ / X.std(axis=0)
    assert ((ratios > 0.3) & (ratios < 4)).all()


def test_isj_without_a_root_gives_the_value_of_sj():
    x = [-1.0, 0.0, 1.0]
    assert ds.KDE("isj").fit(x).bandwidth_ == ds.KDE("sj").fit(x).bandwidth_ > 0.5


@pytest.mark.parametrize("rule", ["auto", "sj", "isj", "lscv", "mlcv"])
def test_no_root_above_the_floor_gives_the_floor(rule):
    assert ds.KDE(rule).fit(normal(5000).round()).bandwidth_[0] == pytest.approx(0.5)


def test_a_flat_density_between_bounds_gets_the_widest_bandwidth():
    x = (np.arange(200) + 0.5) / 200
    covariance = ds.KDE("sj", bounds=(0, 1)).fit(x).covariance_
    assert np.sqrt(covariance[0, 0]) == pytest.approx(3 * 1.144 * x.std(ddof=1) * 200**-0.2)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("rule", ["auto", "lscv", "mlcv"])
def test_awkward_data_gets_a_covariance_above_its_floors(shape, rule):
    rng = np.random.default_rng(0)
    for n, d in (12, 1), (150, 1), (30, 2), (150, 4):
        samples = read_samples(draw(shape, n, d, rng), uneven_weights(n, rng) if d < 4 else None)
        assert_above_floors(apply_rule(rule, samples).covariance, samples)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("values", [[0.1] * 10, [0.0] * 10, [-1e300] * 3, [0.3, 0.1 + 0.2] * 5])
def test_a_constant_column_is_refused(rule, values):
    with pytest.raises(ValueError, match=r"column 0 of X, which is constant.*as a number"):
        ds.KDE(rule).fit(values)


@pytest.mark.parametrize("rule", ANY_WIDTH)
def test_errors_name_the_column(rule):
    frame = pd.DataFrame({"a": normal(20), "b": 7.0})
    with pytest.raises(ValueError, match="column 'b'"):
        ds.KDE(rule).fit(frame)


@pytest.mark.parametrize("rule", ["scott", "silverman"])
def test_collinear_columns_are_refused_by_the_reference_rules(rule):
    for seed in range(20):
        x = normal(50, seed=seed)
        with pytest.raises(ValueError, match=r"column 2 of X is collinear.*'auto'"):
            ds.KDE(rule).fit(np.c_[x, x**2, 3 * x, x**3])


@pytest.mark.parametrize("rule", ANY_WIDTH)
@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (4, 4)])
def test_too_few_rows_suggest_a_transpose(rule, shape):
    with pytest.raises(ValueError, match=r"more rows than columns.*transpose"):
        ds.KDE(rule).fit(normal(*shape))


@pytest.mark.parametrize("rule", RULES)
def test_all_weight_on_one_row_is_refused(rule):
    with pytest.raises(ValueError, match=r"1 sample\(s\) of positive weight"):
        ds.KDE(rule).fit(normal(5), sample_weight=[0, 0, 1, 0, 0])
    with pytest.raises(ValueError, match="all its weight on one row"):
        ds.KDE(rule).fit(normal(5), sample_weight=[1, 1, 1e17, 1, 1])


@pytest.mark.parametrize("rule", ["sj", "isj"])
def test_a_rule_for_one_column_refuses_several(rule):
    with pytest.raises(ValueError, match=r"for one column, but X has 2.*'auto'"):
        ds.KDE(rule).fit(normal(20, 2))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("unit", "word"), [(1e200, "large"), (1e-200, "small"), (5e-324, "small")])
def test_a_spread_whose_square_is_out_of_range_is_refused(rule, unit, word):
    with pytest.raises(ValueError, match=f"column 0 of X is too {word}.*Rescale"):
        ds.KDE(rule).fit(normal(20) * unit)


@pytest.mark.parametrize("rule", ["auto", "mlcv"])
def test_walls_around_correlated_columns_do_not_collapse_the_kernel(rule):
    X = abs(normal(300, 1) + 0.3 * normal(300, 4, seed=1))
    walled = ds.KDE(rule, bounds=[(0, None)] * 4).fit(X).bandwidth_
    assert (abs(np.log2(walled / ds.KDE(rule).fit(X).bandwidth_)) < 1).all()


@pytest.mark.parametrize("rule", ["scott", "silverman"])
@pytest.mark.parametrize("end", [1.3e154, 1.7e308])
def test_a_variance_that_overflows_is_refused_without_a_warning(rule, end):
    with pytest.raises(ValueError, match=r"column 0 of X is too large.*Rescale"):
        ds.KDE(rule).fit([-end, end])


@pytest.mark.parametrize("seed", [35, 50, 65, 89])
def test_rows_that_span_fifty_decades_keep_the_floors(seed):
    rng = np.random.default_rng(seed)
    X = 10 ** rng.uniform(-25, 25, (8, 3)) * (rng.choice([-1, 1], (8, 3)) if seed % 2 else 1)
    assert_above_floors(ds.KDE("lscv").fit(X).covariance_, read_samples(X))
