import math

import numpy as np
import pytest
import reference

import densest as ds

UNIT_BALLS = {"euclidean": 4 / 3 * math.pi, "chebyshev": 8, "manhattan": 4 / 3}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


@pytest.mark.parametrize("metric", UNIT_BALLS)
@pytest.mark.parametrize("k", [1, 7, 200])
@pytest.mark.parametrize("scale", [None, "std", [1, 2, 0.1]])
def test_the_textbook_formula(metric, k, scale):
    X, Q = normal(200, 3), normal(30, 3, seed=1)
    divisors = {"None": np.ones(3), "std": X.std(axis=0)}.get(str(scale), scale)
    radius = np.sort(reference.distances(X, Q, metric, divisors))[:, k - 1].astype(float)
    volume = UNIT_BALLS[metric] * radius**3 * np.prod(divisors)
    model = ds.KNNDensity(k, metric=metric, scale=scale).fit(X)
    np.testing.assert_allclose(model.radius(Q), radius, 1e-13)
    np.testing.assert_allclose(model.volume(Q), volume, 1e-13)
    np.testing.assert_allclose(model.pdf(Q), k / (200 * volume), 1e-13)
    assert model.count(Q).dtype == np.int64
    assert (model.count(Q) == k).all()


def test_one_sample_and_the_default_k():
    np.testing.assert_allclose(ds.KNNDensity().fit([3.0]).pdf([3, 4]), [np.inf, 0.5])
    assert ds.KNNDensity().fit(normal(1000)).k_ == 32


def test_samples_tied_on_the_surface():
    # One inside, and four on the surface that count 5/8 each.
    X = [[0.1, 0], [1, 0], [0, 1], [-1, 0], [0, -1], [9, 9]]
    for k in (2, 5):
        model = ds.KNNDensity(k).fit(X)
        assert model.count([0, 0]) == 5
        assert model.pdf([0, 0]) == pytest.approx(3.5 / (6 * math.pi))


def test_weights_are_a_share_of_the_total():
    model = ds.KNNDensity(2).fit([0.0, 1, 1.5, 3, 10], sample_weight=[1, 2, 0, 3, 4])
    assert model.pdf(1.75) == pytest.approx((2 + 3) / 10 / 2.5)
    np.testing.assert_array_equal(model.kneighbors([1.75])[1], [[1, 3]])
    np.testing.assert_array_equal(model.kneighbors()[1], [[1, 3], [0, 3], [1, 0], [1, 0], [3, 1]])


def test_rounded_data_gives_the_histogram():
    X = np.round(normal(1000), 1)
    values, counts = np.unique(X, return_counts=True)
    values, counts = values[counts >= 5], counts[counts >= 5]
    model = ds.KNNDensity(5).fit(X)
    for step in (0, 0.03):
        np.testing.assert_allclose(model.pdf(values + step), counts / 100, 1e-12)
    np.testing.assert_allclose(model.radius(values), 0.05)
    np.testing.assert_array_equal(model.count(values), counts)


def test_binary_columns_give_their_frequencies():
    X = np.random.default_rng(0).integers(2, size=(20_000, 8))
    counts = (X[:20, None] == X).all(axis=2).sum(axis=1)
    np.testing.assert_allclose(ds.KNNDensity(5).fit(X).pdf(X[:20]), counts / 20_000)


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("k", [1, 5, 60])
@pytest.mark.parametrize("metric", UNIT_BALLS)
def test_a_decimal_unit_changes_only_the_jacobian(d, k, metric):
    X, Q = np.round(normal(800, d) * 4), np.round(normal(200, d, seed=1) * 8) / 2
    plain, tenths = (ds.KNNDensity(k, metric=metric).fit(X * unit) for unit in (1, 0.1))
    np.testing.assert_allclose(tenths.pdf(Q * 0.1), plain.pdf(Q) * 10**d, 1e-12)
    np.testing.assert_allclose(tenths.loo_logpdf(), plain.loo_logpdf() + d * np.log(10), atol=1e-12)


def test_near_ties():
    model = ds.KNNDensity(5).fit([0.3] * 10 + [0.1 + 0.2] * 10 + [1, 2, 3])
    np.testing.assert_allclose(model.pdf([0.3, 0.1 + 0.2]), 20 / 23 / 0.7)


def test_a_query_one_bit_from_a_lone_sample_is_at_that_sample():
    assert ds.KNNDensity(1).fit([0.3, 1, 2]).pdf(0.1 + 0.2) == np.inf


def test_an_offset_changes_no_neighbour():
    X = normal(500, 20)
    X[:, 3] += 1.7e9
    order = np.argsort(reference.distances(X, X[:50]), axis=1)[:, :6]
    np.testing.assert_array_equal(ds.KNNDensity(6).fit(X).kneighbors(X[:50])[1], order)


@pytest.mark.parametrize("rounded", [False, True])
def test_leaving_a_row_out_equals_refitting(rounded):
    X, weights = normal(60, 2), np.random.default_rng(1).random(60)
    X, weights[:2] = np.round(X) if rounded else X, [0, 1e17]
    expected = [
        ds.KNNDensity(4).fit(np.delete(X, i, 0), sample_weight=np.delete(weights, i)).logpdf(X[i])
        for i in range(60)
    ]
    model = ds.KNNDensity(4).fit(X, sample_weight=weights)
    np.testing.assert_allclose(model.loo_logpdf(), expected, 1e-12)


def test_many_columns_and_far_queries_stay_finite_in_logs():
    model = ds.KNNDensity(3).fit(normal(400, 120) * 1e3)
    assert np.isfinite(model.logpdf([normal(120), np.full(120, 1e200)])).all()


def test_it_is_not_a_distribution():
    assert not any(hasattr(ds.KNNDensity(), name) for name in ("sample", "cdf", "score"))


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (ds.KNNDensity(4), [1, 2, 3], "k=4 is more than the 3"),
        (ds.KNNDensity(0), [1, 2, 3], "k must be at least 1"),
        (ds.KNNDensity("sqrt"), [1, 2, 3], "Unknown k 'sqrt'"),
        (ds.KNNDensity(metric="cosine"), [1, 2, 3], "'euclidean', 'chebyshev', 'manhattan'"),
        (ds.KNNDensity(), [0.3, 0.1 + 0.2], "All 2 rows of X are the same"),
        (ds.KNNDensity(scale="std"), [[1, 5], [2, 5]], "column 1 is constant"),
        (ds.KNNDensity(scale=[1, 0]), [[1, 5], [2, 5]], "scale for column 1 must be positive"),
    ],
)
def test_bad_input(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)


def test_leaving_out_needs_k_other_rows():
    with pytest.raises(ValueError, match="fewer than k=3"):
        ds.KNNDensity(3).fit([1, 2, 3]).loo_logpdf()


def test_the_radius_is_the_last_neighbours_distance_to_the_bit():
    model, queries = ds.KNNDensity(14, scale=0.124821).fit(normal(300)), normal(500, seed=1)
    np.testing.assert_array_equal(model.radius(queries), model.kneighbors(queries)[0][:, -1])
