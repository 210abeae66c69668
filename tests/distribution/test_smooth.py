"""marginal, conditional, grad_logpdf and modes of KDE, against its own density."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, ndimage
from sklearn.base import clone

import densest as ds

SHAPES = {
    "plain": {},
    "adaptive": {"adaptive": True},
    "tails": {"adaptive": "tails"},
    "corner": {"bounds": (1, None)},
    "box and circle": {"bounds": (1, 3), "period": [None, 2, None], "adaptive": True},
    "logs": {"log": [True, False, True], "bounds": [(1, 3), (None, 3), None]},
}
each_shape = pytest.mark.parametrize("shape", SHAPES)


def rows(n, d, seed=0):
    return 1 + 2 * np.random.default_rng(seed).beta(0.8, 1.5, (n, d))


def fitted(shape, correlation=0.6):
    covariance = 0.05 * (correlation + (1 - correlation) * np.eye(3))
    model = ds.KDE(covariance, rtol=0, **SHAPES[shape])
    return model.fit(rows(15, 3), sample_weight=np.arange(15))


@each_shape
def test_a_marginal_is_the_integral(shape):
    model, at = fitted(shape), rows(1, 2, seed=1)[0]
    low, high = model.marginal(1).ppf([1e-13, 1 - 1e-13])
    y = np.linspace(low, high, 801)
    joint = model.pdf(np.column_stack(np.broadcast_arrays(at[1], y, at[0])))
    marginal = model.marginal([2, 0])
    assert_allclose(marginal.pdf(at), integrate.simpson(joint, x=y), rtol=1e-7)
    assert len(marginal.loo_logpdf()) == 15


@each_shape
@pytest.mark.parametrize("correlation", [0, 0.6])
@pytest.mark.parametrize("fixed", [[0], [1], [2, 1]], ids=str)
def test_a_conditional_is_the_ratio(shape, correlation, fixed):
    model, queries = fitted(shape, correlation), rows(10, 3, seed=1)
    queries[:, fixed] = values = [2.95, 1.02][: len(fixed)]
    conditional = model.conditional(dict(zip(fixed, values, strict=True)))
    conditional = pickle.loads(pickle.dumps(conditional))
    expected = model.logpdf(queries) - model.marginal(fixed).logpdf([values])
    assert_allclose(conditional.logpdf(np.delete(queries, fixed, axis=1)), expected, atol=1e-9)
    assert conditional.levels(0.5) > 0
    assert np.isfinite(conditional.logpdf(conditional.sample(20, 0))).all()
    (x,), density = (first := conditional.marginal(0)).grid()
    assert_allclose(first.cdf(x[500]), integrate.simpson(density[:501], x=x[:501]), atol=1e-4)


def test_columns_by_name():
    frame = pd.DataFrame(rows(20, 3), columns=["a", "b", "c"])
    model = ds.KDE(0.3, period=[None, None, 5], log=[True, False, False]).fit(frame)
    marginal = model.marginal(["c", 0])
    assert list(marginal.feature_names_in_) == ["c", "a"]
    part = frame[["c", "a"]]
    assert_array_equal(clone(marginal).fit(part).pdf(part), marginal.pdf(part))
    assert list(model.conditional({"b": 2}).feature_names_in_) == ["a", "c"]
    assert list(model.marginal(-1).feature_names_in_) == ["c"]


@pytest.mark.parametrize(
    ("call", "argument", "error", "message"),
    [
        ("marginal", [], ValueError, "at least one"),
        ("marginal", [0, -3], ValueError, "each once"),
        ("marginal", 3, ValueError, "no column 3"),
        ("marginal", "a", ValueError, "no column names"),
        ("marginal", [0.5], TypeError, "integer"),
        ("conditional", [0], TypeError, "dict"),
        ("conditional", {0: np.nan}, ValueError, "finite"),
        ("conditional", {0: 1, 1: 1, 2: 1}, ValueError, "every column"),
        ("conditional", {0: 0.5}, ValueError, "density is 0"),
        ("conditional", {0: 1e200}, ValueError, "density is 0"),
    ],
)
def test_bad_columns(call, argument, error, message):
    with pytest.raises(error, match=message):
        getattr(fitted("corner"), call)(argument)


def test_other_kernels_are_refused():
    model = ds.KDE(1.0, "biweight").fit(rows(5, 2))
    for call, *arguments in [
        ("modes",),
        ("marginal", 0),
        ("conditional", {0: 1}),
        ("grad_logpdf", [1, 1]),
    ]:
        with pytest.raises(ValueError, match=f"{call} needs kernel='gaussian'"):
            getattr(model, call)(*arguments)


@each_shape
def test_the_gradient_matches_differences(shape):
    model, queries = fitted(shape), rows(12, 3, seed=1).clip(1.001, 2.999)
    steps = 1e-5 * np.eye(3)
    expected = (
        model.logpdf(queries[:, None] + steps) - model.logpdf(queries[:, None] - steps)
    ) / 2e-5
    assert_allclose(model.grad_logpdf(queries), expected, rtol=1e-6, atol=1e-6)
    assert model.grad_logpdf(queries[0]).shape == (3,)
    assert model.grad_logpdf(queries[:0]).shape == (0, 3)


def test_the_gradient_far_out_and_outside():
    model = ds.KDE(0.5, bounds=(0, None)).fit([1.0])
    assert_allclose(model.grad_logpdf([-1, 0, 1001]), [[0], [0], [-4000]], atol=1e-9)
    assert_allclose(model.grad_logpdf(1e200), [-4e200])
    with pytest.raises(ValueError, match="beyond float64"):
        ds.KDE(1e-150).fit([0, 1e10]).grad_logpdf(1e9)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"adaptive": True},
        {"adaptive": "tails"},
        {"bounds": (1, 3)},
        {"bounds": (1, 3), "log": True},
        {"period": 2},
    ],
    ids=str,
)
@pytest.mark.parametrize(("n", "d", "h"), [(40, 1, 0.03), (30, 2, 0.13), (6000, 1, 0.02)])
def test_modes_are_the_peaks_of_a_fine_grid(settings, n, d, h):
    model = ds.KDE(h, rtol=1e-10, **settings).fit(rows(n, d))
    axes, density = model.grid(4001 if d == 1 else 301)
    if "period" in settings:
        density = density[(slice(-1),) * d]
    highest = ndimage.maximum_filter(density, 5, mode="wrap" if "period" in settings else "nearest")
    nodes = np.nonzero((density == highest) & (density > 1e-6))
    peaks = np.column_stack([axis[index] for axis, index in zip(axes, nodes, strict=True)])
    found = model.modes()
    assert (np.diff(model.logpdf(found)) <= 1e-9).all()
    found = found[model.pdf(found) > 1e-6]
    assert found.shape == peaks.shape
    gaps = np.abs(found[:, None] - peaks)
    gaps = np.minimum(gaps, np.abs(gaps - 2)) if "period" in settings else gaps
    assert gaps.max(axis=2).min(axis=0).max() < h / 5


def test_a_sample_on_a_saddle_is_no_mode():
    found = ds.KDE(1.0).fit([[-2, 0], [0, 0], [2, 0]], sample_weight=[9, 1, 9]).modes()
    assert_allclose(np.sort(found[:, 0]), [-1.97, 1.97], atol=0.01)


def test_the_mode_between_three_samples():
    corners = np.exp(2j * np.pi * np.arange(3) / 3)
    found = ds.KDE(0.72).fit(np.column_stack([corners.real, corners.imag])).modes()
    assert len(found) == 4
    assert np.abs(found).max(axis=1).min() < 1e-6


def test_modes_on_an_edge_or_a_seam():
    assert_array_equal(ds.KDE(1.0, bounds=(0, None)).fit([0.3, 0.5]).modes(), [[0]])
    assert_array_equal(ds.KDE(1.0, period=24).fit([23.5, 0.5]).modes(), [[0]])
    assert_allclose(ds.KDE(0.5, log=True).fit([1.0]).modes(), [[np.exp(-0.25)]], rtol=1e-7)
    assert len(ds.KDE(5.0, bounds=(0, 1)).fit([0.3]).modes()) == 1


def test_modes_in_any_unit_and_at_an_offset():
    X = rows(30, 2)
    expected = ds.KDE(0.15).fit(X).modes()
    units = np.array([1e-100, 1e100])
    assert_allclose(ds.KDE(0.15 * units).fit(X * units).modes() / units, expected, atol=1e-6)
    assert_allclose(ds.KDE(0.15).fit(X + 1.7e9).modes() - 1.7e9, expected, atol=1e-4)
