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


def test_a_refit_to_another_width_gives_the_old_answer_or_the_error_on_the_width():
    rng = np.random.default_rng(0)
    tables, queries = (rng.normal(size=(300, 2)), rng.normal(size=(90, 5))), np.zeros((20, 2))
    model = ds.KDE("scott").fit(tables[0])
    outcomes = {model.logpdf(queries).tobytes(), "X has 2 features, but KDE is expecting 5"}

    def outcome():
        try:
            return model.logpdf(queries).tobytes()
        except ValueError as error:
            return str(error).partition(" features as")[0]

    with ThreadPoolExecutor(1) as pool:
        for turn in range(200):
            pool.submit(model.fit, tables[turn % 2])
        assert {outcome() for _ in range(200)} <= outcomes


def test_the_classes_of_a_classifier_cannot_be_cut():
    labels = np.arange(500)
    model = ds.KNNClassifier(1).fit(labels, labels)
    with pytest.raises(AttributeError, match="read-only"):
        model.classes_ = model.classes_[:2]
    assert np.array_equal(model.predict(labels), labels)
