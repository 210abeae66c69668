"""grid and levels of the densities that keep their samples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate

import densest as ds


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def coverage(model, fresh, shares):
    return (model.pdf(fresh)[:, None] >= model.levels(shares)).mean(axis=0)


def test_a_grid_is_the_density_in_ij_order():
    model = ds.KDE(0.5, rtol=0).fit(normal(30, 3))
    axes, density = model.grid((3, 4, 5), [(-1, 1), (0, None), None])
    assert_array_equal(axes[0], [-1, 0, 1])
    assert axes[1][0] == 0
    assert_allclose(density, model.pdf(np.stack(np.meshgrid(*axes, indexing="ij"), -1)), rtol=1e-11)


@pytest.mark.parametrize(
    "model",
    [
        ds.KDE(),
        ds.KDE(kernel="exponential", adaptive=True),
        ds.KDE(kernel="biweight", bounds=(0, None)),
        ds.KDE(period=[None, 2.0]),
        ds.KDE(log=True),
        ds.ParzenWindow(),
    ],
    ids=repr,
)
def test_the_default_grid_holds_the_mass(model):
    (x, y), density = model.fit(np.exp(normal(60, 2) / 2)).grid()
    assert density.shape == (256, 256)
    assert_allclose(integrate.trapezoid(integrate.trapezoid(density, y), x), 1, rtol=5e-3)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((100_000,), ValueError, "limit"),
        ((1,), ValueError, "at least 2"),
        ((2.5,), TypeError, "integer"),
        (([5, 5, 5],), ValueError, "2 column"),
        ((5, (1, 0)), ValueError, "below"),
        ((5, (100, None)), ValueError, "empty"),
    ],
)
def test_bad_grids(arguments, error, message):
    with pytest.raises(error, match=message):
        ds.KDE(1.0).fit(normal(5, 2)).grid(*arguments)


def test_no_grid_above_three_columns():
    with pytest.raises(ValueError, match="marginal"):
        ds.KDE(1.0).fit(normal(5, 4)).grid()


@pytest.mark.parametrize("model", [ds.KDE(0.15), ds.KDE(0.8), ds.ParzenWindow(1.5)], ids=repr)
def test_levels_cover_new_data(model):
    covered = coverage(model.fit(normal(2000, 2)), normal(5000, 2, seed=1), [0.5, 0.9])
    assert_allclose(covered, [0.5, 0.9], atol=0.03)


def test_levels_honour_weights():
    X = 2 * normal(4000, 2)
    model = ds.KDE(0.3).fit(X, sample_weight=np.exp(-3 / 8 * (X**2).sum(axis=1)))
    assert_allclose(coverage(model, normal(5000, 2, seed=1), [0.5, 0.9]), [0.5, 0.9], atol=0.03)


@pytest.mark.parametrize("model", [ds.KDE(0.1), ds.KDE(0.1, adaptive=True)], ids=repr)
def test_levels_cover_new_data_when_rows_repeat(model):
    X = normal(500, 2).repeat(np.random.default_rng(2).integers(1, 9, 500), axis=0)
    assert_allclose(
        coverage(model.fit(X), normal(5000, 2, seed=1), [0.5, 0.9]), [0.5, 0.9], atol=0.06
    )


@pytest.mark.parametrize(
    "X",
    [normal(1000, 1).round(1), normal(1000, 2).round(1), np.maximum(normal(1000, 1), 0)],
    ids=["rounded", "rounded pairs", "half zeros"],
)
def test_ties_that_new_data_shares_are_not_repeats(X):
    model = ds.KDE(0.1).fit(X)
    assert_allclose(model.levels(0.8), np.exp(np.sort(model.loo_logpdf())[200]))


def test_a_window_level_holds_the_new_rows_that_tie_with_it():
    rng = np.random.default_rng(0)
    model = ds.ParzenWindow(0.1).fit(rng.standard_normal((2000, 2)))
    density = model.pdf(rng.standard_normal((20_000, 2)))
    for coverage in (0.3, 0.5, 0.7):
        assert np.mean(density >= model.levels(coverage)) > coverage - 0.02


def test_levels_at_the_edges():
    model = ds.ParzenWindow(0.1).fit([0, 0.01, 5, 9])
    assert_allclose(model.levels([[0.5, 0.6, 1]]), [[1 / 0.4, 0, 0]])
    for wrong in (0, 90, np.nan):
        with pytest.raises(ValueError, match="coverage"):
            model.levels(wrong)
    with pytest.raises(ValueError, match="2 rows"):
        model.fit([1.0]).levels(0.5)
