"""The default density on inputs of the kinds that mislead a bandwidth rule."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import densest as ds
from benchmarks.quality import known, recipes
from benchmarks.quality.recipes import covered, peaks, walk

TARGETS = {
    recipes.lognormal: {"held-out": (-2.4, 0), "peak / true": (0.5, 1.5)},
    recipes.normal_beside_lognormal: {"std of its marginal / data's": (1, 1.5)},
    recipes.converted_units: {"h": (0, 0.03), "peaks": (1, 1)},
    recipes.tally: {"ISE / that from the rows": (0.99, 1.01)},
    recipes.chain: {"levels(0.95) holds": (0.92, 0.98), "nats over scott": (0, 9)},
    recipes.few_rows: {"levels(0.9) holds": (0.85, 0.95)},
    recipes.cut_ridge: {"pdf(0.2, -0.35), truly 0.001": (0, 0.02)},
    recipes.default_grid: {
        f"{name} {figure}": (0.95, 1.02)
        for name in ("outlier", "Cauchy")
        for figure in ("mass", "peak / pdf(0)")
    },
}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


@pytest.mark.parametrize("recipe", TARGETS, ids=lambda recipe: recipe.__name__)
def test_a_recipe_meets_its_targets(recipe):
    figures = recipe(np.random.default_rng(0))
    for name, (low, high) in TARGETS[recipe].items():
        assert low <= figures[name] <= high, name


def test_long_tails_and_curves_keep_their_centre():
    for case in known.tails(repeats=1):
        if case.sample.shape[1] == 2:
            model = ds.KDE().fit(case.sample)
            assert case.ise_ratio(model) < 1.5, case.name
            assert case.kl(model) < 0.4, case.name


@pytest.mark.parametrize("d", [1, 2, 4])
@pytest.mark.parametrize(("n", "tied", "scale"), [(1000, 50, 1e-3), (5000, 1000, 1e-6)])
def test_a_spike_leaves_the_bandwidth_to_the_rest(n, tied, scale, d):
    X = normal(n, d)
    spiked = np.vstack([X[:tied] * scale, X[tied:]])
    assert_allclose(ds.KDE().fit(spiked).bandwidth_, ds.KDE().fit(X[tied:]).bandwidth_, rtol=0.25)


@pytest.mark.parametrize(("tied", "place", "scale"), [(5000, 0.4, 1e-3), (1000, 3, 1e-6)])
def test_a_spike_beside_a_sharp_peak_leaves_the_bandwidth_to_the_rest(tied, place, scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 2)) / abs(rng.normal(size=(100_000, 1)))
    spiked = np.vstack([place + scale * rng.normal(size=(tied, 2)), X])
    assert_allclose(ds.KDE().fit(spiked).bandwidth_, ds.KDE().fit(X).bandwidth_, rtol=0.1)


@pytest.mark.parametrize("d", [1, 2])
def test_noisy_copies_are_repeats(d):
    X = normal(500, d)
    model = ds.KDE().fit(X.repeat(4, axis=0) + 1e-6 * normal(2000, d, seed=1), dependence="none")
    assert model.n_effective_ == pytest.approx(500, rel=0.05)
    assert_allclose(model.bandwidth_, ds.KDE().fit(X).bandwidth_, rtol=0.1)


def test_an_atom_in_one_column_does_not_flatten_the_kernel():
    X = normal(1000, 2) + 4
    X[:400, 0] = 0
    assert ds.KDE().fit(X).bandwidth_[0] > 0.3 * ds.KDE().fit(X[400:]).bandwidth_[0]


def heaped(z, share):
    steps = np.random.default_rng(1).choice([1, 5, 10], len(z), p=[1 - 2 * share, share, share])
    return np.round((75 + 12 * z) / steps) * steps


RECORDINGS = {
    "a tenth on fives and on tens": lambda z: heaped(z, 0.1),
    "a quarter on each": lambda z: heaped(z, 0.25),
    "pounds in kilograms": lambda z: np.round(np.round(170 + 25 * z) * 0.4536, 1),
    "Celsius in Fahrenheit": lambda z: np.round(np.round(15 + 8 * z) * 1.8 + 32),
    "Fahrenheit in Celsius": lambda z: np.round((np.round(60 + 15 * z) - 32) / 1.8),
}


@pytest.mark.parametrize("n", [5000, 100_000])
@pytest.mark.parametrize("kind", RECORDINGS)
def test_the_pattern_of_a_recording_makes_no_peaks(kind, n):
    x = RECORDINGS[kind](normal(n))
    model = ds.KDE().fit(x)
    assert peaks(model, x) == 1
    assert model.bandwidth_[0] < 0.45 * x.std()
    assert model.n_effective_ == n


def test_favourite_answers_on_a_scale_are_not_its_step():
    x = np.arange(11).repeat([900, 100, 100, 100, 100] * 2 + [900])
    model = ds.KDE().fit(x)
    assert model.bandwidth_[0] < 1
    assert model.n_effective_ == len(x)


@pytest.mark.parametrize("model", [ds.KDE(), ds.ParzenWindow(), ds.KNNDensity()], ids=repr)
def test_levels_cover_new_states_of_a_chain(model):
    chain = walk(np.random.default_rng(0), 20_000, time_constant=50)
    model.fit(chain, dependence="serial")
    assert model.n_effective_ < 1000
    assert covered(model, 0.8, normal(5000, 2)) == pytest.approx(0.8, abs=0.05)


def test_ambiguous_input_names_the_keyword():
    with pytest.warns(UserWarning, match="dependence='serial'"):
        ds.KDE().fit(walk(np.random.default_rng(0), 300, time_constant=2000).cumsum(axis=0))
    values, counts = np.unique(normal(1000).round(1), return_counts=True)
    with pytest.warns(UserWarning, match="weight_kind='counts'"):
        ds.KDE().fit(values, sample_weight=counts)
