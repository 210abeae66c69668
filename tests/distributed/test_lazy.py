"""Dask queries of a model on one machine."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import densest as ds
from densest._engine.threads import thread_limit
from densest.distributed import Sharded

rng = np.random.default_rng(0)
X, QUERIES = rng.normal(size=(400, 2)), rng.normal(size=(60, 2))
LABELS = np.where(X[:, 0] > 0, "east", "west")


@pytest.mark.parametrize(
    ("model", "methods"),
    [
        (ds.KDE(rtol=0), "pdf logpdf score_samples grad_logpdf"),
        (ds.ParzenWindow(), "pdf logpdf count"),
        (ds.KNNDensity(), "pdf logpdf radius volume count"),
        (ds.SphericalKDE(rtol=0), "pdf logpdf"),
        (ds.Histogram(), "pdf logpdf"),
        (ds.Gaussian(), "pdf logpdf grad_logpdf"),
        (ds.GaussianMixture(2, random_state=0), "pdf predict predict_proba"),
        (ds.BayesClassifier(ds.KDE(rtol=0)), "predict predict_proba predict_log_proba logpdf"),
        (ds.KNNClassifier(), "predict predict_proba"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_lazy_answers_equal_the_plain_ones(model, methods):
    model.fit(X, LABELS)
    for name in methods.split():
        lazy = getattr(model, name)(da.from_array(QUERIES, ((25, 0, 1, 34), 1)))
        expected = getattr(model, name)(QUERIES)
        assert isinstance(lazy, da.Array)
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        if expected.dtype.kind == "f":
            assert_allclose(lazy.compute(), expected, rtol=1e-10, atol=1e-13)
        else:
            assert_array_equal(lazy.compute(), expected)


@pytest.mark.parametrize(
    ("d", "shape"), [(2, (4, 5, 2)), (2, (2,)), (2, (0, 2)), (1, (7,)), (1, (7, 1)), (1, (4, 3))]
)
def test_shapes_follow_the_same_rules(d, shape):
    model, queries = ds.Gaussian().fit(X[:, :d]), rng.integers(-3, 3, shape)
    for method in (model.logpdf, model.grad_logpdf):
        lazy = method(da.from_array(queries, 2))
        assert lazy.shape == np.shape(method(queries))
        assert_allclose(lazy.compute(), method(queries), strict=True)


def test_nothing_is_read_until_it_is_asked_for():
    def unreadable(chunk):
        raise OSError("read")

    queries = da.zeros((10**12, 2), chunks=(10**9, 2)).map_blocks(unreadable, meta=X[:0])
    assert ds.KDE().fit(X).pdf(queries).shape == (10**12,)


def test_a_later_fit_does_not_change_an_earlier_answer():
    model = ds.Gaussian().fit(X)
    lazy, expected = model.pdf(da.from_array(QUERIES)), model.pdf(QUERIES)
    model.fit(X + 5)
    assert_allclose(lazy.compute(), expected)


def test_frames_keep_their_names_and_need_no_known_length():
    model = ds.Gaussian().fit(pd.DataFrame(X, columns=["a", "b"]))
    frame = dd.from_pandas(pd.DataFrame(QUERIES, columns=["a", "b"]), npartitions=3)
    assert_allclose(model.pdf(frame).compute(), model.pdf(QUERIES))
    assert_allclose(
        model.marginal("a").pdf(frame["a"]).compute(), model.marginal("a").pdf(QUERIES[:, 0])
    )
    with pytest.raises(ValueError, match=r"columns \['b', 'a'\]"):
        model.pdf(frame[["b", "a"]])


def test_errors_come_early_or_name_the_row_of_the_whole_array():
    model, queries = ds.Gaussian().fit(X), QUERIES.copy()
    with pytest.raises(ValueError, match="expecting 2 features"):
        model.pdf(da.zeros((5, 3)))
    with pytest.raises(ValueError, match="Complex"):
        model.pdf(da.zeros((5, 2), dtype=complex))
    queries[47, 1] = np.nan
    with pytest.raises(ValueError, match="row 47, column 1"):
        model.pdf(da.from_array(queries, 10)).compute()


class Probe:
    """A density that answers with its thread count."""

    def fit(self, X):
        return self

    def score_samples(self, X):
        return np.full(len(X), float(thread_limit.get() or 0))


def test_a_task_takes_one_thread_even_in_a_nested_model():
    model = ds.BayesClassifier(Probe()).fit(X, LABELS)
    assert_allclose(model.logpdf(QUERIES), 0, atol=1e-15)
    assert_allclose(model.logpdf(da.from_array(QUERIES, 10)).compute(), 1)


def test_the_model_travels_to_each_worker_once(client):
    class Copy:
        """Each class's density tells which copy of it answered."""

        def fit(self, X):
            return self

        def score_samples(self, X):
            return np.full(len(X), vars(self).setdefault("mark", np.random.default_rng().random()))

    model = ds.BayesClassifier(Copy()).fit(X, LABELS)
    marks = model.logpdf(da.from_array(QUERIES[:30], (1, 2))).compute()
    assert len(np.unique(marks)) <= 2


def test_workers_give_the_same_answer(client):
    model = ds.KDE(rtol=0).fit(X)
    assert_allclose(model.pdf(da.from_array(QUERIES, 7)).compute(), model.pdf(QUERIES), rtol=1e-11)


def test_scores_of_a_frame_take_weights():
    frame = dd.from_pandas(pd.DataFrame(X, columns=["a", "b"]).assign(w=np.exp(X[:, 0])), 3)
    table, weights = frame[["a", "b"]], np.exp(X[:, 0])
    mixture, classifier = ds.GaussianMixture(1).fit(X), ds.KNNClassifier(9).fit(X, LABELS)
    for given in (weights, frame["w"], da.from_array(weights, 70)):
        for score in (ds.KDE(rtol=0).fit(X).score, classifier.score):
            assert_allclose(score(table, LABELS, given), score(X, LABELS, weights))
        assert_allclose(
            mixture.bic(table, sample_weight=given), mixture.bic(X, sample_weight=weights)
        )


@pytest.mark.filterwarnings("error")
def test_a_dask_series_is_one_column_of_labels_or_weights():
    frame = dd.from_pandas(
        pd.DataFrame(X, columns=["a", "b"]).assign(y=LABELS, w=1 + X[:, 0] ** 2), 3
    )
    model = ds.KNNClassifier(9).fit(frame[["a", "b"]], frame["y"], frame["w"])
    expected = ds.KNNClassifier(9).fit(X, LABELS, 1 + X[:, 0] ** 2)
    assert_allclose(model.predict_proba(QUERIES), expected.predict_proba(QUERIES))
    assert_allclose(ds.KDE().fit(frame["a"]).cdf(frame["b"]), ds.KDE().fit(X[:, 0]).cdf(X[:, 1]))


def test_a_density_that_overflows_is_refused_as_for_an_array():
    tiny = 1e-5 * np.random.default_rng(0).normal(size=(30, 100))
    lazy = da.from_array(tiny, (10, 100))
    for model in (ds.KDE(1e-5).fit(tiny), Sharded(ds.KDE(1e-5)).fit(lazy)):
        with pytest.raises(ValueError, match=r"A density is about 1e\+\d+, .* Use logpdf"):
            model.pdf(lazy).compute()
        assert_array_equal(model.pdf(lazy + 1).compute(), 0)
    model = ds.KNNDensity(3).fit(tiny[:, :3])
    assert_allclose(model.pdf(lazy[:, :3]).compute(), model.pdf(tiny[:, :3]), rtol=1e-13)
