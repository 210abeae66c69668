"""A result that float64 cannot hold is an error, not a 0 or an infinity."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import densest as ds

X = np.random.default_rng(0).standard_normal((400, 100))
MODELS = {
    "KDE": lambda scale: ds.KDE(scale),
    "ParzenWindow": lambda scale: ds.ParzenWindow(12 * scale),
    "KNNDensity": lambda _: ds.KNNDensity(),
    "Histogram": lambda _: ds.Histogram(1),
    "Gaussian": lambda _: ds.Gaussian(),
    "Student": lambda _: ds.Gaussian(prior="weak", predictive=True),
}
scales = pytest.mark.parametrize("scale", [1e3, 1e-5])


@scales
@pytest.mark.parametrize("name", MODELS)
def test_levels_in_many_columns(name, scale):
    unit, model = MODELS[name](1.0).fit(X), MODELS[name](scale).fit(X * scale)
    with pytest.raises(ValueError, match=r"beyond float64\. Pass log=True"):
        model.levels([0.5, 0.9])
    expected = np.log(unit.levels([0.5, 0.9])) - 100 * np.log(scale)
    assert_allclose(model.levels([0.5, 0.9], log=True), expected, rtol=1e-8)
    assert_allclose(model.coverage(X[:5] * scale / 2), unit.coverage(X[:5] / 2), atol=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_a_density_may_underflow_but_not_overflow(name):
    assert MODELS[name](1e4).fit(X * 1e4).pdf(X[0] * 1e4) == 0
    for model in (MODELS[name](1e-5), ds.BayesClassifier(MODELS[name](1e-5))):
        with pytest.raises(ValueError, match=r"A density is about 1e\+\d+, .* Use logpdf"):
            model.fit(X * 1e-5, np.arange(400) % 2).pdf(X[0] * 1e-5)


def test_a_density_that_is_truly_infinite_is_given():
    assert ds.KNNDensity(1).fit(X).pdf(X[0]) == np.inf


@scales
def test_volumes_and_confidence_limits(scale):
    rows = X * scale
    with pytest.raises(ValueError, match="A volume is about"):
        ds.KNNDensity().fit(rows).volume(rows[0])
    for name in ("KDE", "ParzenWindow"):
        with pytest.raises(ValueError, match="An upper limit is about"):
            MODELS[name](scale).fit(rows).interval(rows[0])


def test_quantiles_and_draws():
    model = ds.KDE(400.0, log=True).fit([1, 2])
    assert np.isfinite(model.ppf(0.6))
    with pytest.raises(ValueError, match="A quantile is beyond float64"):
        model.ppf(0.999)
    with pytest.raises(ValueError, match="A draw is beyond float64"):
        model.sample(1000, random_state=0)


def test_the_summed_weights_of_a_cell():
    model = ds.Histogram(2).fit([0, 0, 1], sample_weight=[1e308] * 3)
    assert model.pdf(0) == pytest.approx(4 / 3)
    with pytest.raises(ValueError, match="sum of weights is beyond float64"):
        _ = model.counts_


def test_levels_of_nearly_collinear_spectra():
    rng = np.random.default_rng(0)
    bands = np.exp(-(np.subtract.outer(np.linspace(0, 1, 12), np.linspace(0, 1, 100)) ** 2) * 8)
    spectra = rng.normal(size=(1200, 12)) @ bands + 1e-5 * rng.normal(size=(1200, 100))
    model = ds.KDE().fit(spectra[:200])
    level = model.levels(0.5, log=True)
    # The folds lack a twentieth of the rows, which in so many columns lowers the level.
    assert 0.5 < np.mean(model.logpdf(spectra[200:]) >= level) < 0.9


@pytest.mark.parametrize("model", [ds.KDE(log=True), ds.KNNDensity(), ds.Histogram()], ids=repr)
def test_two_columns_of_tiny_values_overflow_neither_pdf_nor_grid(model):
    tiny = 1e-160 * np.exp(X[:, :2])
    model.fit(tiny)
    for call in (lambda: model.pdf(tiny[0]), lambda: model.grid(9)):
        with pytest.raises(ValueError, match=r"A density is about 1e\+3\d\d, "):
            call()
