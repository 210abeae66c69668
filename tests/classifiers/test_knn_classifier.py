import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import densest as ds
from densest._selection.classifier import neighbour_count

SCIPY_METRICS = {"euclidean": "euclidean", "chebyshev": "chebyshev", "manhattan": "cityblock"}


def tally(distances, y, k, weights=1.0, by_distance=False):
    """Votes and summed distances, straight from the definition."""
    votes = (distances <= np.sort(distances, axis=1)[:, [k - 1]]) * weights
    summed = np.where(votes > 0, distances, 0) * votes
    if by_distance:
        is_on = distances == 0
        votes = votes * np.where(is_on.any(axis=1)[:, None], is_on, 1 / (distances + is_on))
    membership = y[:, None] == np.unique(y)
    return votes @ membership.astype(float), summed @ membership


def decide(votes, summed):
    leads = np.isclose(votes, votes.max(axis=1, keepdims=True), rtol=1e-12, atol=0)
    return np.where(leads, summed.round(9), np.inf).argmin(axis=1)


def blobs(n, d=2, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    return rng.normal(size=(n, d)) + 1.5 * np.eye(3, d)[y], y


@pytest.mark.parametrize("metric", SCIPY_METRICS)
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("is_rounded", [False, True])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_votes_match_the_definition(metric, weights, is_rounded, is_weighted):
    (X, y), (queries, _) = blobs(200, 3), blobs(300, 3, seed=1)
    if is_rounded:
        X, queries = X.round(), queries.round()
    w = np.random.default_rng(2).uniform(0.1, 1, 200) if is_weighted else np.ones(200)
    model = ds.KNNClassifier(6, metric=metric, weights=weights).fit(X, y, w)
    votes, summed = tally(cdist(queries, X, SCIPY_METRICS[metric]), y, 6, w, weights == "distance")
    posterior = model.predict_proba(queries)
    assert_allclose(posterior, votes / votes.sum(axis=1, keepdims=True), rtol=1e-12)
    assert_array_equal(model.predict(queries), decide(votes, summed))
    assert_array_equal(model.predict(queries), posterior.argmax(axis=1))
    assert_array_equal(model.predict(queries), model.predict_log_proba(queries).argmax(axis=1))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_without_ties_it_is_scikit_learns(weights):
    (X, y), (queries, _) = blobs(300), blobs(100, seed=1)
    theirs = KNeighborsClassifier(7, weights=weights).fit(X, y).predict_proba(queries)
    assert_allclose(ds.KNNClassifier(7, weights=weights).fit(X, y).predict_proba(queries), theirs)


def test_a_tied_vote_goes_to_the_nearer_class_then_to_the_first():
    model = ds.KNNClassifier(2).fit([0.0, 1.0], ["b", "a"])
    assert model.predict([0.4, 0.5, 0.6]).tolist() == ["b", "a", "a"]
    assert_allclose(model.predict_proba([0.4, 0.5, 0.6]), 0.5, rtol=1e-14)


@pytest.mark.parametrize("k", [5, "auto"])
@pytest.mark.parametrize("scale", [None, "std"])
def test_order_and_names_do_not_matter(k, scale):
    rng = np.random.default_rng(0)
    (X, y), (queries, _) = blobs(300, 4), blobs(400, 4, seed=1)
    X, queries = X.round(), queries.round()
    rows, columns, names = rng.permutation(300), [2, 0, 3, 1], np.array([2, 0, 1])
    model = ds.KNNClassifier(k, scale=scale).fit(X, y)
    shuffled = ds.KNNClassifier(k, scale=scale).fit(X[rows][:, columns], y[rows])
    assert_array_equal(shuffled.predict(queries[:, columns]), model.predict(queries))

    renamed = ds.KNNClassifier(k, scale=scale).fit(X, names[y])
    assert renamed.k_ == model.k_
    divisors = X.std(axis=0) if scale else 1
    votes, summed = tally(cdist(queries / divisors, X / divisors).round(11), y, model.k_)
    is_clear = decide(votes, summed) == 2 - decide(votes[:, ::-1], summed[:, ::-1])
    assert is_clear.mean() > 0.8
    assert_array_equal(renamed.predict(queries)[is_clear], names[model.predict(queries)][is_clear])


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("n_parts", [1, 13])
def test_auto_has_the_least_leave_one_out_log_loss(weights, is_weighted, n_parts):
    X, y = blobs(150)
    X = X.round(1)
    classes, y = np.unique(y + 3 * (X[:, 0].argsort().argsort() * n_parts // 150), False, True)
    w = np.random.default_rng(2).uniform(0.1, 1, 150) if is_weighted else np.ones(150)
    distances = cdist(X, X).round(11) + np.diag(np.full(150, 1e9))
    losses = {}
    for k in range(1, 33):
        votes, _ = tally(distances, y, k, w, weights == "distance")
        fractions = votes[np.arange(150), y] / votes.sum(axis=1)
        for smoothing in 0.5 ** np.arange(1, 15, 2):
            least = smoothing / len(classes)
            logs = np.log((1 - smoothing) * fractions + least)
            losses[k, smoothing] = -np.average(logs, weights=w) - np.log(least) / 150
    model = ds.KNNClassifier(weights=weights).fit(X, y, w)
    assert losses[model.k_, model.smoothing_] == pytest.approx(min(losses.values()))


def test_auto_smooths_the_vote_and_decides_as_its_k_does():
    (X, y), (queries, _) = blobs(200), blobs(500, seed=1)
    model = ds.KNNClassifier().fit(X.round(), y)
    plain = ds.KNNClassifier(model.k_).fit(X.round(), y)
    assert plain.smoothing_ == 0 < model.smoothing_
    expected = (1 - model.smoothing_) * plain.predict_proba(queries) + model.smoothing_ / 3
    assert_allclose(model.predict_proba(queries), expected, rtol=1e-13)
    assert_array_equal(model.predict(queries), plain.predict(queries))
    assert_array_equal(model.predict(queries), model.predict_log_proba(queries).argmax(axis=1))


def test_the_memory_of_auto_does_not_grow_with_the_classes():
    X, _ = blobs(1000)
    tracemalloc.start()
    ds.KNNClassifier().fit(X, np.arange(1000) // 2)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1000 * 500 * 8


@pytest.mark.parametrize("copies", [1, 8])
def test_the_memory_of_predict_does_not_grow_with_the_classes(copies):
    X, y = np.repeat(blobs(8000 // copies)[0], copies, axis=0), np.arange(8000) // 8
    model = ds.KNNClassifier(1).fit(X, y)
    tracemalloc.start()
    assert_array_equal(model.predict(X), y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8000 * 200


def test_a_tie_among_many_classes_shows_in_the_logarithm():
    x = np.arange(5000.0)
    model = ds.KNNClassifier(5000).fit(x, x.astype(int))
    assert model.predict_log_proba([77.1, 4999]).argmax(axis=1).tolist() == [77, 4999]


def test_auto_on_part_of_the_rows_ignores_order_and_units(monkeypatch):
    monkeypatch.setattr(neighbour_count, "VALIDATION_ROWS", 100)
    X, y = blobs(1000, 3)
    X = X.round(1)
    rows = np.random.default_rng(0).permutation(1000)
    k = ds.KNNClassifier(scale="std").fit(X, y).k_
    assert ds.KNNClassifier(scale="std").fit(X[rows, ::-1] * [1, 8, 1 / 64], 2 - y[rows]).k_ == k


def test_auto_on_two_rows():
    model = ds.KNNClassifier().fit([0, 1], [0, 1])
    assert model.k_ == 1
    assert model.predict([0.1, 0.9]).tolist() == [0, 1]


def test_batches_do_not_change_the_answers(monkeypatch):
    X, y = blobs(200)
    whole = ds.KNNClassifier().fit(X, y)
    expected = whole.predict_proba(X), whole.predict(X)
    monkeypatch.setattr(neighbour_count, "BATCH_ROWS", 30)
    batched = ds.KNNClassifier().fit(X, y)
    assert_array_equal(batched.predict_proba(X), expected[0])
    assert_array_equal(batched.predict(X), expected[1])


def test_scales_offsets_and_constant_columns():
    (X, y), (queries, _) = blobs(200), blobs(100, seed=1)
    expected = ds.KNNClassifier(5).fit(X / X.std(axis=0), y).predict(queries / X.std(axis=0))

    def moved(points):
        return np.column_stack([points * [1e-6, 1e3] + [0, 1.7e9], np.full(len(points), 3.0)])

    for scale in ("std", [*(X.std(axis=0) * [1e-6, 1e3]), 1]):
        model = ds.KNNClassifier(5, scale=scale).fit(moved(X), y)
        assert_array_equal(model.predict(moved(queries)), expected)


def test_memory_does_not_grow_with_k():
    (X, y), (queries, _) = blobs(2000), blobs(10_000, seed=1)
    tracemalloc.start()
    ds.KNNClassifier(1000).fit(X, y).predict(queries)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000 * 1000 * 8 / 10


def test_a_real_table_of_mixed_units():
    assert cross_val_score(ds.KNNClassifier(scale="std"), *load_wine(return_X_y=True)).mean() > 0.93


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"k": 0}, ValueError, "k must be at least 1"),
        ({"k": 21}, ValueError, "only 20 rows"),
        ({"k": 2.5}, TypeError, "k must be an integer"),
        ({"k": "best"}, ValueError, "'auto'"),
        ({"metric": "cosine"}, ValueError, "'euclidean'"),
        ({"weights": "rank"}, ValueError, "'distance'"),
        ({"scale": [1, 0]}, ValueError, "scale"),
        ({"n_threads": 0}, ValueError, "n_threads"),
    ],
)
def test_bad_parameters(params, error, message):
    with pytest.raises(error, match=message):
        ds.KNNClassifier(**params).fit(*blobs(20))
