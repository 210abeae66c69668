"""Rounded, repeated and heaped values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import densest as ds
from densest._selection.bandwidth.columns import least_bandwidths
from densest._stats.recording import Recording
from densest._stats.samples import read_samples

ANY_WIDTH = ["auto", "lscv", "mlcv"]
ONE_COLUMN = [*ANY_WIDTH, "sj", "isj"]


def least_of(X):
    return least_bandwidths(Recording(read_samples(X)))


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def bandwidth(rule, X):
    return ds.KDE(rule).fit(X).bandwidth_


def partly(rounded, others, share):
    return np.where(np.random.default_rng(1).random(len(rounded)) < share, rounded, others)


x = normal(3000)
STEPS = {
    "tenths": (x.round(1), 0.1),
    "float32": ((x + 50).round(1).astype(np.float32), 0.1),
    "halves at an offset": (np.round(2 * x) / 2 + 1.7e9, 0.5),
    "no ties": (np.arange(50) * 3.0, 3),
    "sparse": (np.round(x[:100] * 50), 1),
    "90% rounded": (partly(x.round(1), x, 0.9), 0.1),
    "60% rounded": (partly(x.round(1), x, 0.6), 0.1),
    "mostly whole, some tenths": (partly(np.round(10 * x), (10 * x).round(1), 0.75), 1),
    "differences of rounded times": ((1.7e9 + 1e8 * x**2 + x.round(1)) - (1.7e9 + 1e8 * x**2), 0.1),
    "mostly zero": (partly(0 * x, np.round(5 * x), 0.8), 1),
    "rare counts": (np.random.default_rng(0).poisson(0.1, 3000), 1),
    "narrow clusters": (np.round(0.35 * x) + 100 * (np.arange(3000) % 4), 1),
    "an outlier": (np.append(x.round(1), 1e12), 0.1),
}


@pytest.mark.parametrize("kind", STEPS)
def test_the_floor_is_half_the_rounding_step(kind):
    values, step = STEPS[kind]
    assert least_of(values) == pytest.approx(step / 2, rel=1e-4)


def test_unrounded_and_constant_columns_have_no_floor_to_speak_of():
    table = np.c_[x, partly(0 * x, x, 0.7), x.clip(-0.4, 0.4), 0 * x]
    assert (least_of(table) < 1e-4).all()


@pytest.mark.parametrize("rule", ONE_COLUMN)
def test_a_few_integers_do_not_collapse(rule):
    for seed in range(5):
        assert 0.5 <= bandwidth(rule, np.random.default_rng(seed).integers(0, 5, 60)) < 1.5


@pytest.mark.parametrize("rule", ONE_COLUMN)
def test_rounding_makes_no_comb_and_a_true_root_beats_the_floor(rule):
    model = ds.KDE(rule).fit(normal(20_000).round(1))
    assert 0.07 < model.bandwidth_[0] < 0.25
    slopes = np.sign(np.diff(model.pdf(np.linspace(-2.5, 2.5, 500))))
    assert np.count_nonzero(np.diff(slopes)) == 1


@pytest.mark.parametrize("rule", ONE_COLUMN)
@pytest.mark.parametrize("pair", [(0.3, 0.1 + 0.2), (0.0, 0.1 + 0.2 - 0.3)])
def test_near_ties_are_ties(rule, pair):
    found = bandwidth(rule, [*pair * 10, 1, 2, 3])
    assert found > 0.3
    assert_allclose(found, bandwidth(rule, [pair[0]] * 20 + [1, 2, 3]))


@pytest.mark.parametrize("rule", ANY_WIDTH)
def test_the_floor_holds_in_every_direction(rule):
    first = np.round(20 * normal(500))
    X = np.c_[first, np.round(first + 0.3 * normal(500, seed=1)) / 10, normal(500, seed=2)]
    margin = ds.KDE(rule).fit(X).covariance_ - np.diag([0.5, 0.05, 0]) ** 2
    assert 0 <= np.linalg.eigvalsh(margin)[0] < 1e-6


@pytest.mark.parametrize("rule", ANY_WIDTH)
@pytest.mark.parametrize("d", [1, 2])
def test_a_flag_is_smoothed_no_more_than_by_scott(rule, d):
    X = np.c_[np.arange(2000) % 10 == 0, normal(2000)][:, :d]
    assert bandwidth(rule, X)[0] == pytest.approx(bandwidth("scott", X)[0], rel=0.02)


@pytest.mark.parametrize(
    ("rule", "d"), [(rule, 1) for rule in ONE_COLUMN] + [(rule, 2) for rule in ANY_WIDTH]
)
@pytest.mark.parametrize("decimals", [12, 2])
def test_repeated_rows_count_as_one(rule, d, decimals):
    X = normal(500, d, seed=1).round(decimals)
    chain = np.repeat(X, np.random.default_rng(0).integers(1, 9, 500), axis=0)
    assert_allclose(np.log2(bandwidth(rule, chain) / bandwidth(rule, X)), 0, atol=1)


@pytest.mark.parametrize("d", [1, 2])
def test_a_long_chain_with_long_stays(d):
    X = normal(12_000, d)
    chain = np.repeat(X, np.random.default_rng(0).geometric(0.25, len(X)), axis=0)
    assert_allclose(np.log2(bandwidth("auto", chain) / bandwidth("auto", X)), 0, atol=0.5)


@pytest.mark.parametrize(("rule", "d"), [("auto", 1), ("sj", 1), ("mlcv", 1), ("auto", 2)])
@pytest.mark.parametrize("decimals", [12, 2])
def test_a_heap_of_zeros_leaves_the_bandwidth_to_the_rest(rule, d, decimals):
    X = normal(1000, d).round(decimals)
    inflated = np.vstack([X, np.zeros((3000, d))])
    assert_allclose(bandwidth(rule, inflated), bandwidth(rule, X), rtol=0.15)


def test_counts_on_a_log_scale_are_not_taken_for_repeats():
    logs = np.log(np.random.default_rng(0).poisson(50, 5000))
    assert_allclose(bandwidth("auto", logs), bandwidth("scott", logs), rtol=0.2)
