"""Quick, seeded runs of the experiments in examples/convergence.py."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

SCRIPT = Path(__file__).parents[2] / "examples" / "convergence.py"


@pytest.fixture(scope="module")
def theory():
    return SimpleNamespace(**runpy.run_path(str(SCRIPT)))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_count_is_binomial_and_its_interval_covers(theory, rng):
    n, trials, inside = 11, 4000, stats.norm.cdf(0.5) - stats.norm.cdf(-0.5)
    frequencies, coverage = theory.window_counts(rng, n, trials=trials)
    expected = stats.binom.pmf(range(n + 1), n, inside)
    assert np.all(abs(frequencies - expected) < 4 * np.sqrt(expected / trials) + 1 / trials)
    assert frequencies.argmax() == np.floor((n + 1) * inside)
    assert all(level <= covered < 1 for level, covered in coverage.items())


def test_a_window_can_be_too_narrow_or_too_wide(theory, rng):
    _, truth, estimates = theory.three_windows(rng)
    narrow, right, wide = (np.mean((estimate - truth) ** 2) for estimate in estimates.values())
    assert right < min(narrow, wide) / 4


@pytest.mark.parametrize("family", ["PARZEN_SCHEDULES", "KNN_SCHEDULES"])
def test_convergence_needs_both_conditions(theory, rng, family):
    estimates = [
        theory.estimates_at_zero(rng, schedule, (100, 10_000), 60)
        for schedule in getattr(theory, family).values()
    ]
    both, large_volume, few_samples = (
        np.sqrt(np.mean((values - stats.norm.pdf(0)) ** 2, axis=1)) for values in estimates
    )
    assert both[1] < both[0] / 2
    assert min(large_volume[1], few_samples[1]) > 1.5 * both[1]
    # A fixed volume gives the window's mean; 80% of the samples lie within ±1.28.
    mean = (2 * stats.norm.cdf(1.5) - 1) / 3, 0.8 / (2 * stats.norm.ppf(0.9))
    assert estimates[1][1].mean() == pytest.approx(mean[family == "KNN_SCHEDULES"], rel=0.005)


@pytest.mark.parametrize("d", [1, 2, 5])
def test_the_squared_error_falls_at_the_rate(theory, rng, d):
    sizes = (100, 500, 2500)
    measured, exact = theory.squared_errors(rng, d, sizes, trials=400)
    # A mean of 400 squares has a standard error of 7%, and the slope one of 0.03.
    assert_allclose(measured, exact, rtol=0.25)
    assert theory.slope(sizes, measured) == pytest.approx(theory.slope(sizes, exact), abs=0.1)
    assert 0 < theory.slope(sizes, exact) + 4 / (d + 4) < 0.12


def test_the_curse_of_dimensionality(theory):
    needed = theory.samples_needed(np.array([1, 2, 5, 10, 50]))
    assert_allclose(needed, [18, 32, 178, 3162, 3.16e13], rtol=0.02)


@pytest.mark.parametrize("n", [2, 5])
def test_the_ml_variance_is_biased(theory, rng, n):
    biased, unbiased = theory.mean_variances(rng, n, trials=1500)
    assert unbiased == pytest.approx(1, abs=3 * np.sqrt(2 / (n - 1) / 1500))
    assert biased == pytest.approx(unbiased * (n - 1) / n)


def test_map_beats_ml_and_tends_to_it(theory, rng):
    ml, good, flat = theory.errors_of_the_mean(rng, 2, (0.25, 1e4), trials=400)
    assert good < ml / 2
    assert flat == pytest.approx(ml, rel=1e-3)
    ml, good = theory.errors_of_the_mean(rng, 400, (0.25,), trials=400)
    assert good == pytest.approx(ml, rel=0.05)


def test_too_many_components_overfit_and_bic_stops_it(theory, rng):
    training, new, bic, chosen = theory.mixture_scores(rng, (1, 2, 3, 4, 10))
    assert training[-1] > training[2]
    assert new[-1] < new[2]
    assert bic.argmin() == 2
    assert chosen == 3


@pytest.mark.parametrize("name", ["Bayes, Gaussian", "Bayes, KDE", "k-NN, auto"])
def test_classifiers_approach_the_bayes_rate(theory, rng, name):
    few, many = (theory.error_rate(rng, theory.CLASSIFIERS[name], n, 3) for n in (20, 3000))
    assert many < few
    assert many == pytest.approx(stats.norm.cdf(-1), abs=0.01)


def test_one_neighbour_stays_between_the_bayes_rate_and_twice_it(theory, rng):
    limit = stats.norm(1).expect(lambda x: 1 / (2 * np.cosh(x) ** 2), lb=-20, ub=20)
    error = theory.error_rate(rng, theory.CLASSIFIERS["k-NN, k = 1"], 3000, 3)
    assert error == pytest.approx(limit, abs=0.01)
    assert theory.BAYES_RATE < limit < 2 * theory.BAYES_RATE
