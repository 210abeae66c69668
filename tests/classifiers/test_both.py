"""What the two classifiers have in common: labels, shapes, weights, ownership and bad input."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import densest as ds

CODES = np.arange(90) % 3
X = np.random.default_rng(0).normal(size=(90, 2)) + 2 * np.eye(3, 2)[CODES]
QUERIES = np.random.default_rng(1).normal(1, 2, size=(24, 2))


@pytest.fixture(params=["BayesClassifier", "KNNClassifier"])
def make(request):
    return getattr(ds, request.param)


LABELS = {
    "text": np.array(["a", "bb", "c"]),
    "long strings": np.array([letter * 20 for letter in "abc"], "T"),
    "objects": np.array(["a", "bb", "c"], object),
    "bytes": np.array([b"a", b"b", b"c"]),
    "negative": np.array([-7, 0, 5], np.int8),
    "sparse": np.array([2, 7, 40], np.uint8),
    "huge": np.array([1, 2**63, 2**63 + 1], np.uint64),
    "fractions": np.array([0.25, 0.5, 1.5]),
    "dates": np.array(["2020", "2021", "2022"], "M8[D]"),
    "date objects": np.array([datetime.date(2020, 1, day) for day in (1, 2, 3)]),
    "tuples": np.fromiter([(0, "a"), (0, "b"), (1, "a")], object),
}


@pytest.mark.parametrize("classes", LABELS.values(), ids=LABELS)
def test_labels_of_any_sortable_type(make, classes):
    plain, model = make().fit(X, CODES), make().fit(X, classes[CODES])
    assert_array_equal(model.classes_, classes, strict=True)
    assert_array_equal(model.predict(QUERIES), classes[plain.predict(QUERIES)], strict=True)
    assert model.score(X, classes[CODES]) == plain.score(X, CODES)


@pytest.mark.parametrize(
    "column",
    [
        list,
        pd.Series,
        pd.Categorical,
        lambda labels: pd.Series(labels, dtype="string", index=range(90, 0, -1)),
        pl.Series,
        lambda labels: pl.Series(labels, dtype=pl.Categorical),
    ],
)
def test_labels_from_lists_and_frames(make, column):
    labels = LABELS["text"][CODES].tolist()
    model = make().fit(X, column(labels))
    assert model.classes_.tolist() == ["a", "bb", "c"]
    assert model.score(X, column(labels)) == make().fit(X, CODES).score(X, CODES)


@pytest.mark.parametrize("labels", [CODES == 1, pd.array(CODES == 1, "boolean")])
def test_boolean_labels_stay_boolean(make, labels):
    assert make().fit(X, labels).predict(QUERIES).dtype == bool


def test_query_shapes(make):
    model = make().fit(X, CODES)
    for shape in [(24,), (2, 3, 4), (0,), ()]:
        queries = QUERIES[: int(np.prod(shape))].reshape(*shape, 2)
        assert np.shape(model.predict(queries)) == shape
        assert model.predict_proba(queries).shape == (*shape, 3)
        assert model.predict_log_proba(queries).shape == (*shape, 3)
    assert make().fit(X[:, 0], CODES).predict_proba([0.0, 1.0]).shape == (2, 3)


def test_the_three_answers_agree_even_far_away(make):
    model = make().fit(X, CODES)
    queries = np.vstack([QUERIES, [[1e9, 0], [1e200, -1e200], [-1.7e308, 1.7e308]]])
    posterior = model.predict_proba(queries)
    assert_allclose(posterior.sum(axis=1), 1, rtol=1e-14)
    assert_allclose(np.exp(model.predict_log_proba(queries)), posterior, rtol=1e-12)
    assert_array_equal(model.predict(queries), posterior.argmax(axis=1))


def test_score_is_the_weighted_accuracy(make):
    model, weights = make().fit(X, CODES), np.arange(90.0)
    is_right = model.predict(X) == CODES
    assert model.score(X, CODES) == pytest.approx(is_right.mean())
    assert model.score(X, CODES, weights) == pytest.approx(weights[is_right].sum() / weights.sum())
    with pytest.raises(ValueError, match="labels such as 'a'"):
        model.score(X, LABELS["text"][CODES])
    with pytest.raises(ValueError, match="labels such as b'a'"):
        model.score(X, LABELS["text"][CODES].astype("S"))
    with pytest.raises(ValueError, match="one label for each row"):
        model.score(X, CODES[1:])
    with pytest.raises(ValueError, match="no rows"):
        model.score(X[:0], CODES[:0])


def test_weights_are_relative_and_zero_drops_a_row_or_a_class(make):
    weights = np.random.default_rng(2).uniform(0.5, 2, 90) * (CODES != 1) * (np.arange(90) > 9)
    kept = weights > 0
    model = make().fit(X, CODES, weights * 1e30)
    assert model.classes_.tolist() == [0, 2]
    expected = make().fit(X[kept], CODES[kept], weights[kept]).predict_proba(QUERIES)
    assert_allclose(model.predict_proba(QUERIES), expected, atol=1e-6)


def test_the_model_owns_its_data_and_survives_pickling_and_a_refused_fit(make):
    points, labels = X.copy(), CODES.copy()
    model = make().fit(points, labels)
    points[:], labels[:] = 0, 0
    with pytest.raises(ValueError, match="only one class"):
        model.fit(points, labels)
    expected = make().fit(X, CODES).predict_proba(QUERIES)
    assert_array_equal(model.predict_proba(QUERIES), expected)
    pickled = pickle.dumps(model)
    assert b"densest._" not in pickled
    assert_array_equal(pickle.loads(pickled).predict_proba(QUERIES), expected)


def test_column_names_are_checked(make):
    model = make().fit(pd.DataFrame(X, columns=["u", "v"]), CODES)
    assert model.feature_names_in_.tolist() == ["u", "v"]
    with pytest.raises(ValueError, match=r"\['v', 'u'\]"):
        model.predict(pd.DataFrame(X, columns=["v", "u"]))


def with_gap(labels, gap):
    return [*labels[:5].tolist(), gap, *labels[6:].tolist()]


TEXT = LABELS["text"][CODES]
BAD_LABELS = {
    "none": (None, "y is None"),
    "one class": (np.ones(90), "only one class"),
    "short": (CODES[1:], r"y has shape \(89,\), but X has 90"),
    "one-hot": (np.eye(3)[CODES], "one label for each row"),
    "ragged": (with_gap(CODES, [1, 2]), "one label for each row"),
    "nan": (with_gap(CODES, np.nan), "missing label .* row 5"),
    "inf": (with_gap(CODES, np.inf), "missing label .* row 5"),
    "nan in text": (with_gap(TEXT, np.nan), "missing label .* row 5"),
    "None in text": (with_gap(TEXT, None), "missing label .* row 5"),
    "NaT": (np.array(with_gap(LABELS["dates"][CODES], None), "M8[D]"), "missing label .* row 5"),
    "masked": (np.ma.array(CODES, mask=np.arange(90) == 5), "missing label .* row 5"),
    "pandas NA": (pd.Series(with_gap(TEXT, None), dtype="string"), "missing label .* row 5"),
    "pandas Int64": (pd.Series(with_gap(CODES, None), dtype="Int64"), "missing label .* row 5"),
    "polars null": (pl.Series(with_gap(TEXT, None)), "missing label .* row 5"),
    "continuous": (X[:, 0], "continuous"),
    "complex": (CODES + 1j, "Complex"),
}


@pytest.mark.parametrize(("labels", "message"), BAD_LABELS.values(), ids=BAD_LABELS)
def test_bad_labels(make, labels, message):
    with pytest.raises(ValueError, match=message):
        make().fit(X, labels)


def test_labels_of_mixed_types(make):
    with pytest.raises(TypeError, match="cannot be sorted"):
        make().fit(X, with_gap(TEXT, 1))


def test_a_column_of_labels_is_taken_with_a_warning(make):
    with pytest.warns(UserWarning, match="column-vector") as caught:
        model = make().fit(X, CODES[:, None])
    assert caught[0].filename == __file__
    assert_array_equal(model.predict(QUERIES), make().fit(X, CODES).predict(QUERIES))
