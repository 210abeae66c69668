import numpy as np
import pytest
import reference
from awkward_data import draw, queries_for, uneven_weights
from engine_setup import threads

from densest._engine.neighbours.search import METRICS, Balls, NeighbourSearch
from densest._engine.neighbours.votes import NeighbourVotes

SIZES = [(1, 2, 1), (9, 1, 9), (700, 1, 3), (2000, 1, 90), (2000, 2, 1), (2000, 2, 10)]
SIZES += [
    (2000, 2, 300),
    (1000, 2, 600),
    (2000, 3, 50),
    (900, 9, 17),
    (1100, 20, 5),
    (1000, 33, 60),
]


def balls_of(search, *arguments):
    def read(balls):
        return np.column_stack(np.broadcast_arrays(*balls))

    return Balls(*search.map_balls(read, *arguments).T)


def case(shape, n, d, metric):
    """Samples, queries, scales and their distances. Ties are exact or far from it."""
    rng = np.random.default_rng([n, d])
    samples = draw(shape, n, d, rng)
    queries = queries_for(samples, 2 * n, rng)
    if shape == "integers":
        queries = np.round(queries * 4) / 4
    scales = rng.choice([0.5, 1, 2], d) if n % 200 else None
    return samples, queries, scales, reference.distances(samples, queries[:120], metric, scales)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", ["clusters", "heavy tails", "integers"])
@pytest.mark.parametrize(("n", "d", "k"), SIZES)
def test_balls_and_lists(metric, shape, n, d, k):
    samples, queries, scales, distances = case(shape, n, d, metric)
    weights = uneven_weights(n, np.random.default_rng(0))
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    nearest = np.take_along_axis(distances, order, axis=1)
    inside, surface = distances < nearest[:, -1:], distances == nearest[:, -1:]
    for given, n_threads in [(None, 1), (weights, 2)]:
        search = NeighbourSearch(samples, metric, scales, given)
        with threads(n_threads):
            balls = balls_of(search, queries, k)
        expected = [nearest[:, -1].astype(float), inside.sum(axis=1), surface.sum(axis=1)]
        expected += expected[1:] if given is None else [inside @ weights, surface @ weights]
        for result in (balls, search.balls_of_radii(queries, balls.radius)):
            for actual, value in zip(result, expected, strict=False):
                np.testing.assert_allclose(np.broadcast_to(actual, 2 * n)[:120], value, 1e-13)
    listed, rows = search.nearest(queries, k)
    np.testing.assert_allclose(listed[:120], nearest.astype(float), 1e-14)
    np.testing.assert_array_equal(rows[:120], order)


@pytest.mark.parametrize("shape", ["blob", "integers"])
@pytest.mark.parametrize(("d", "k"), [(1, 1), (2, 5), (2, 80), (6, 5)])
def test_leaving_out_equals_deleting(shape, d, k):
    rng = np.random.default_rng(d)
    samples, weights = draw(shape, 900, d, rng), uneven_weights(900, rng)
    weights[0] = 1e17
    search = NeighbourSearch(samples, "euclidean", None, weights)
    balls, (_, rows) = (
        balls_of(search, samples, k, np.arange(900)),
        search.nearest(samples, k, np.arange(900)),
    )
    for row in range(12):
        rest = np.delete(np.arange(900), row)
        without = NeighbourSearch(samples[rest], "euclidean", None, weights[rest])
        expected = balls_of(without, samples[[row]], k)
        np.testing.assert_allclose(np.array(balls)[:, row], np.ravel(expected), 1e-12)
        np.testing.assert_array_equal(rows[row], rest[without.nearest(samples[[row]], k)[1][0]])


@pytest.mark.parametrize("scale", [1e-200, 1e-150, 1e150, 1e200])
@pytest.mark.parametrize("d", [1, 3])
def test_squares_neither_overflow_nor_underflow(scale, d):
    samples, queries, _, distances = case("blob", 400, d, "euclidean")
    radii = balls_of(NeighbourSearch(samples * scale, "euclidean"), queries[:120] * scale, 5).radius
    np.testing.assert_allclose(radii / scale, np.sort(distances)[:, 4].astype(float), 1e-11)


def test_one_far_query_among_near_ones():
    samples, queries, _, distances = case("blob", 400, 2, "euclidean")
    queries[0] = 3e200, 4e200
    radii = balls_of(NeighbourSearch(samples, "euclidean"), queries[:120], 60).radius
    np.testing.assert_allclose(radii, [5e200, *np.sort(distances)[1:, 59].astype(float)], 1e-14)


def test_spacing():
    samples = np.repeat([[0.3], [0.1 + 0.2], [1.0], [5.0]], [100, 3, 2, 1], axis=0)
    copies, distances = NeighbourSearch(samples, "euclidean").duplicates_and_spacing(
        np.array([[0.3], [1], [4]])
    )
    np.testing.assert_array_equal(copies, [103, 2, 0])
    np.testing.assert_allclose(distances, [0.7, 0.7, 1])


@pytest.mark.parametrize("by_distance", [False, True])
@pytest.mark.parametrize("shape", ["blob", "integers"])
@pytest.mark.parametrize("leaves_out", [False, True])
@pytest.mark.parametrize("n_classes", [3, 300])
def test_votes(by_distance, shape, leaves_out, n_classes):
    samples, queries, _, distances = case(shape, 1000, 2, "manhattan")
    rng = np.random.default_rng(0)
    labels, weights, ks = (
        rng.integers(n_classes, size=1000),
        uneven_weights(1000, rng),
        np.array([1, 4, 70]),
    )
    queries, rows = queries[:120], np.arange(120)
    if leaves_out:
        distances = reference.distances(samples, samples[rows], "manhattan")
        distances[rows, rows] = 1e300
    search = NeighbourVotes(samples, "manhattan", None, weights, labels, n_classes, by_distance)
    for column, k in enumerate(ks):
        voters = (distances <= np.sort(distances)[:, [k - 1]]) * weights
        if by_distance:
            least = distances.min(axis=1, keepdims=True)
            voters = voters * np.where(
                least > 0, least / np.maximum(distances, 1e-99), distances == 0
            )
        votes = voters.astype(float) @ np.eye(n_classes)[labels]
        fractions = votes / votes.sum(axis=1, keepdims=True)
        if leaves_out:
            own = search.own_class_fractions(rows, ks)[:, column]
            np.testing.assert_allclose(own, fractions[rows, labels[rows]], 1e-11)
        else:
            np.testing.assert_allclose(search.posterior(queries, k, 0, False), fractions, 1e-11)


@pytest.mark.parametrize("k", [2, 60, 301])
@pytest.mark.parametrize(("near", "far"), [(1e-161, 1), (1e-250, 1), (1, 1e200), (1, 1e300)])
def test_tiny_and_huge_distances_in_one_table(k, near, far):
    samples = np.vstack([draw("blob", 300, 2, np.random.default_rng(0)) * near, [far, far]])
    exact = reference.distances(samples, samples[:100])
    search = NeighbourSearch(samples, "euclidean")
    distances, rows = search.nearest(samples[:100], k)
    np.testing.assert_array_equal(rows, np.argsort(exact)[:, :k])
    np.testing.assert_allclose(distances, np.sort(exact)[:, :k].astype(float), 1e-14)
    np.testing.assert_allclose(balls_of(search, samples[:100], k).radius, distances[:, -1], 1e-14)


def test_a_spacing_whose_square_overflows():
    samples = np.array([[0, 0], [0, 0], [1e160, 0]])
    assert balls_of(NeighbourSearch(samples, "euclidean"), samples[:1], 2).spacing == 1e160


@pytest.mark.parametrize("offset", [1.7e12, 1.7e15, 1.7e18])
@pytest.mark.parametrize("days", [1, 3])
def test_a_timestamp_column_does_not_tie_the_other_columns(offset, days):
    rng = np.random.default_rng(0)
    samples = np.column_stack([offset + 864e5 * rng.integers(days, size=300), rng.random(300)])
    balls = balls_of(NeighbourSearch(samples, "euclidean"), np.array([[offset, 0.4]]), 10)
    assert (balls.inside, balls.surface) == (9, 1)


@pytest.mark.parametrize("only", [True, False])
def test_shells_allow_for_what_each_query_leaves_out(only):
    samples = draw("blob", 300, 2, np.random.default_rng(0))
    exact = reference.distances(samples, [[0, 0]])[0].astype(float)
    leaves_out = (np.arange(512) % 64 == 32) == only
    rows = np.where(leaves_out, exact.argmin(), -1)
    radii = balls_of(NeighbourSearch(samples, "euclidean"), np.zeros((512, 2)), 50, rows).radius
    np.testing.assert_allclose(radii, np.sort(exact)[49 + leaves_out], 1e-14)
