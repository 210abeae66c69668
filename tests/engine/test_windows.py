import numpy as np
import pytest
from awkward_data import SHAPES, draw, queries_for, uneven_weights
from engine_setup import threads

from densest._engine import costs
from densest._engine.neighbours.windows import WindowSum
from densest._engine.sorting import sorted_column


def inside(samples, queries, widths):
    return (np.abs(queries[:, None] - samples) <= widths / 2).all(axis=2)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("n", "d"), [(1, 1), (9, 2), (3001, 1), (3001, 2), (3001, 3), (1500, 7)])
@pytest.mark.parametrize("n_threads", [1, 2])
def test_counts_and_weights(shape, n, d, n_threads):
    rng = np.random.default_rng([n, d])
    samples, weights = draw(shape, n, d, rng), uneven_weights(n, rng)
    queries, widths = queries_for(samples, 301, rng), rng.choice([0.5, 2.0, 4.0], d)
    windows, expected = WindowSum(samples, widths, weights), inside(samples, queries, widths)
    with threads(n_threads):
        np.testing.assert_array_equal(windows.count(queries), expected.sum(axis=1))
        np.testing.assert_allclose(windows.weight(queries), expected @ weights, 1e-12)

    rows = rng.permutation(n)[:200]
    weights[rows[0]] = 1e17
    others = inside(samples, samples[rows], widths) & (np.arange(n) != rows[:, None])
    for given, expected in [(None, others.sum(axis=1)), (weights, others @ weights)]:
        with threads(n_threads):
            actual = WindowSum(samples, widths, given).weight(samples[rows], rows)
        np.testing.assert_allclose(actual, expected, 1e-12)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("width", [0.2, 0.6, 1.4])
def test_rounded_data_on_the_edge(d, width):
    samples = np.round(np.random.default_rng(0).standard_normal((4000, d)), 1)
    widths = np.full(d, width)
    expected = inside(samples, samples[:500], widths).sum(axis=1)
    np.testing.assert_array_equal(WindowSum(samples, widths).count(samples[:500]), expected)


def test_differences_that_overflow():
    samples = np.array([[1e308], [-1e308], [0.0]] * 50)
    counts = WindowSum(samples, np.array([1e308])).count(samples[:3])
    np.testing.assert_array_equal(counts, [50, 50, 50])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n", [1, 31, 32, 4096, 70_000])
def test_counts_from_ranks_in_two_columns(shape, n, monkeypatch):
    monkeypatch.setattr(costs, "ranks_beat_tree", lambda m, n: True)
    rng = np.random.default_rng(n)
    samples, widths = draw(shape, n, 2, rng), rng.choice([0.5, 2.0, 1e300], 2)
    queries = queries_for(samples, 70, rng)
    with threads(2):
        counts = WindowSum(samples, widths).count(queries)
    np.testing.assert_array_equal(counts, inside(samples, queries, widths).sum(axis=1))


@pytest.mark.parametrize("scale", [5e-324, 1e-300, 1e-9, 1e307])
def test_keys_leave_close_calls_to_the_numbers(scale):
    rng = np.random.default_rng(0)
    samples = rng.integers(-8, 9, (3000, 3)) * scale
    samples[::2] = np.nextafter(samples[::2], rng.choice([-np.inf, np.inf], (1500, 3)))
    queries, widths = samples[:200], np.full(3, 6 * scale)
    expected = inside(samples, queries, widths).sum(axis=1)
    np.testing.assert_array_equal(WindowSum(samples, widths).count(queries), expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_long_column_is_sorted_as_numpy_sorts_it(shape):
    table = draw(shape, costs.LONG_SORT + 1, 2, np.random.default_rng(0))
    with threads(2):
        np.testing.assert_array_equal(sorted_column(table, 1), np.sort(table[:, 1]))
