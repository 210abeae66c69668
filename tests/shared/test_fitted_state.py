"""A fit is replaced whole, and cannot be changed from outside."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import densest as ds


def test_a_query_during_a_refit_sees_one_fit_or_the_other():
    rng = np.random.default_rng(0)
    tables = rng.normal(size=(300, 2)), rng.normal(3, 2, size=(700, 2))
    queries = rng.normal(size=(20, 2))
    expected = [ds.KDE("scott").fit(X).logpdf(queries) for X in tables]
    model = ds.KDE("scott").fit(tables[0])
    with ThreadPoolExecutor(1) as pool:
        refits = [pool.submit(model.fit, tables[turn % 2]) for turn in range(200)]
        answers = [model.logpdf(queries) for _ in range(200)]
    assert all(refit.result() is model for refit in refits)
    assert all(any(np.array_equal(answer, each) for each in expected) for answer in answers)


def test_fitted_attributes_are_read_only():
    model = ds.KDE().fit([1.0, 2.5, 2.9, 4.0])
    with pytest.raises(AttributeError):
        model.covariance_ = np.eye(1)
    with pytest.raises(ValueError, match="read-only"):
        model.covariance_[0, 0] = 1


@pytest.mark.parametrize("method", ["fit", "pdf", "cdf", "sample"])
def test_a_method_shows_its_own_source(method):
    assert f"def {method}(" in inspect.getsource(getattr(ds.KDE, method))


@pytest.mark.parametrize("make", [lambda: ds.Histogram(8), lambda: ds.ParzenWindow(0.5)])
def test_a_marginal_is_the_model_of_its_column(make):
    X = np.random.default_rng(0).normal(size=(500, 2))
    queries = np.linspace(-2, 2, 17)
    np.testing.assert_allclose(
        make().fit(X).marginal([1]).pdf(queries), make().fit(X[:, 1]).pdf(queries)
    )
