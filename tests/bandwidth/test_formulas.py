"""Each rule gives what its paper, SciPy or R gives."""

from pathlib import Path

import numpy as np
import pytest
import textbook_rules as textbook
from numpy.testing import assert_allclose
from scipy.stats import gaussian_kde

import densest as ds
from densest._selection.bandwidth.rules import apply_rule
from densest._stats.samples import read_samples

FAITHFUL = Path(__file__).parents[2] / "examples/data/faithful.csv"


def bandwidth(rule, X, weights=None, **options):
    return ds.KDE(rule, **options).fit(X, sample_weight=weights).bandwidth_[0]


def column(kind, n=120):
    rng = np.random.default_rng(3)
    x = rng.standard_normal(n)
    return {"normal": x, "skewed": np.exp(x), "bimodal": x * 0.4 + 3 * (rng.random(n) < 0.4)}[kind]


@pytest.mark.parametrize("rule", ["scott", "silverman"])
@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("weighted", [False, True])
def test_reference_rules_equal_scipy(rule, d, weighted):
    rng = np.random.default_rng(d)
    X, weights = rng.standard_normal((40, d)) @ rng.random((d, d)), rng.random(40)
    peer = gaussian_kde(X.T, rule, weights=weights if weighted else None)
    model = ds.KDE(rule).fit(X, sample_weight=weights if weighted else None)
    assert_allclose(model.covariance_, peer.covariance, rtol=1e-12)


@pytest.mark.parametrize(("rule", "in_r"), [("sj", 0.1395), ("lscv", 0.1021)])
def test_old_faithful_matches_r(rule, in_r):
    eruptions = np.loadtxt(FAITHFUL, delimiter=",", skiprows=1)[:, 0]
    assert bandwidth(rule, eruptions) == pytest.approx(in_r, rel=0.01)


@pytest.mark.parametrize("kind", ["normal", "skewed", "bimodal"])
def test_plug_in_rules_solve_their_equations(kind):
    x = column(kind)
    sj, isj = textbook.sheather_jones(x), textbook.botev(x)
    assert bandwidth("sj", x) == pytest.approx(sj, rel=2e-3)
    assert bandwidth("isj", x) == pytest.approx(isj, rel=2e-3)
    assert bandwidth("auto", x) == pytest.approx(0.95 * min(sj, isj), rel=2e-3)


def test_isj_with_weights():
    x = column("bimodal")
    weights = np.exp(x / 3) * np.random.default_rng(0).random(len(x))
    assert bandwidth("isj", x, weights) == pytest.approx(textbook.botev(x, weights), rel=2e-3)


@pytest.mark.parametrize("rule", ["lscv", "mlcv"])
@pytest.mark.parametrize("d", [1, 2, 5])
@pytest.mark.parametrize("weighted", [False, True])
def test_cross_validation_finds_the_optimum(rule, d, weighted):
    rng = np.random.default_rng(d)
    X = rng.standard_normal((150, d)) @ rng.random((d, d)) + 4 * (rng.random((150, 1)) < 0.5)
    weights = 0.2 + rng.random(150) if weighted else None
    found = ds.KDE(rule).fit(X, sample_weight=weights).covariance_
    assert_allclose(found, textbook.cross_validated(rule, X, weights), rtol=2e-3)


@pytest.mark.parametrize("rule", ["lscv", "mlcv"])
def test_ties_that_rounding_explains_stay_in_the_criterion(rule):
    X = np.random.default_rng(1).standard_normal((400, 1)).round(1)
    assert_allclose(ds.KDE(rule).fit(X).covariance_, textbook.cross_validated(rule, X), rtol=2e-3)


@pytest.mark.parametrize("bounds", [(0, np.inf), (-np.inf, 1), (0, 1)])
def test_sj_sees_mirror_images(bounds):
    x = np.random.default_rng(2).beta(1, 3, 80)
    covariance = ds.KDE("sj", bounds=bounds).fit(x).covariance_
    expected = textbook.sheather_jones(x, [end for end in bounds if np.isfinite(end)])
    assert np.sqrt(covariance[0, 0]) == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(("rule", "d"), [("auto", 1), ("isj", 1), ("mlcv", 1), ("auto", 2)])
def test_an_edge_at_a_bound_is_no_feature_to_resolve(rule, d):
    X = np.random.default_rng(0).random((1500, d))
    bounded = ds.KDE(rule, bounds=(0, 1)).fit(X).covariance_
    assert bounded[0, 0] > 4 * ds.KDE(rule).fit(X).covariance_[0, 0]


@pytest.mark.parametrize(("rule", "d"), [("auto", 1), ("auto", 2), ("mlcv", 2)])
def test_a_part_of_the_data_gives_a_kernel_for_the_whole(rule, d, monkeypatch):
    samples = read_samples(np.random.default_rng(0).standard_normal((300, d)).round(2))

    def for_whole(growth):
        monkeypatch.setattr(type(samples), "on_rows", lambda self, rule: rule(self, growth))
        return apply_rule(rule, samples).covariance

    assert_allclose(for_whole(2 ** (d + 4)), for_whole(1) / 4, rtol=1e-9, atol=1e-15)
    assert_allclose(for_whole(1e28), 0.005**2 * np.eye(d), rtol=1e-6, atol=1e-15)
