"""Floats and integers only rule samples out, or add little, so no answer may depend on them."""

import numpy as np
import pytest
import reference
from awkward_data import SHAPES, draw, queries_for, uneven_weights
from engine_setup import mixture_of

from densest import KNNDensity
from densest._compiled.constants import Precision
from densest._engine import costs
from densest._engine.neighbours.search import NeighbourSearch
from densest._engine.neighbours.votes import NeighbourVotes
from densest._engine.sums.route import Quantity, Request
from densest._engine.sums.tree_sum import TreeSum
from densest._engine.tree import SampleTree


@pytest.fixture(params=[Precision.FLOATS, Precision.INTEGERS], ids=lambda each: each.name)
def _screen(request, monkeypatch):
    monkeypatch.setattr(costs, "screen_precision", lambda d: request.param)
    monkeypatch.setattr(costs, "packing_queries", lambda *_: 0)
    monkeypatch.setattr(costs, "large_terms", lambda d: 16)


def answers(samples, queries, k, is_screened, monkeypatch, scales=None):
    monkeypatch.setattr(costs, "shortlists_pay", lambda *_: is_screened)
    rng, rows = np.random.default_rng(0), np.arange(50)
    weights, labels = rng.random(len(samples)) + 0.1, rng.integers(3, size=len(samples))
    search = NeighbourVotes(samples, "euclidean", scales, weights, labels, 3, True)
    exact = [*search.nearest(queries, k), *search.nearest(samples[rows], k, rows)]
    balls = search.map_balls(np.column_stack, queries, k)
    fractions = search.own_class_fractions(rows, np.array([1, k]))
    return exact, [balls, search.posterior(queries, k, 0, False), fractions]


def assert_same_neighbours(*arguments, **keywords):
    *data, monkeypatch = arguments
    screened, plain = (answers(*data, each, monkeypatch, **keywords) for each in (True, False))
    for actual, expected in zip(screened[0], plain[0], strict=True):
        np.testing.assert_array_equal(actual, expected)
    for actual, expected in zip(screened[1], plain[1], strict=True):
        np.testing.assert_allclose(actual, expected, 1e-12)


@pytest.mark.usefixtures("_screen")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("d", "k"), [(2, 7), (7, 1), (40, 20), (301, 150)])
def test_shortlists_change_no_neighbour(shape, d, k, monkeypatch):
    rng = np.random.default_rng(d)
    samples = draw(shape, 1500, d, rng)
    scales = rng.uniform(0.5, 2, d) if k % 2 else None
    assert_same_neighbours(samples, queries_for(samples, 70, rng), k, monkeypatch, scales=scales)


@pytest.mark.usefixtures("_screen")
@pytest.mark.parametrize("scale", [1e-200, 1e-25, 1e-15, 3e13, 1e15, 1e19, 1e200])
@pytest.mark.parametrize("n_scaled", [5, 700, 1500])
def test_shortlists_beyond_the_range_of_floats(scale, n_scaled, monkeypatch):
    rng = np.random.default_rng(0)
    samples = rng.standard_normal((1500, 12))
    samples[:n_scaled] *= scale
    queries = np.vstack([samples[:30] * 1.1, samples[-30:] * 1.1])
    assert_same_neighbours(samples, queries, 8, monkeypatch)


@pytest.mark.usefixtures("_screen")
@pytest.mark.parametrize("noise", [0, 1e-9, 1e-5])
@pytest.mark.parametrize("n", [300, 2000])
def test_shortlists_of_distances_that_no_screen_can_order(noise, n, monkeypatch):
    rng = np.random.default_rng(0)
    samples = rng.standard_normal((n, 24))
    samples *= (1 + noise * rng.random((n, 1))) / np.linalg.norm(samples, axis=1, keepdims=True)
    assert_same_neighbours(samples, np.zeros((3, 24)), 5, monkeypatch)


@pytest.mark.usefixtures("_screen")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("d", "bandwidth"), [(5, 0.15), (5, 1), (40, 0.5), (301, 0.7), (301, 9)])
@pytest.mark.parametrize("rtol", [0, 1e-6, 1e-2])
def test_screened_sums_keep_their_tolerance(shape, d, bandwidth, rtol):
    rng = np.random.default_rng(d)
    n = 3000 if d == 5 else 500
    samples, whitening, rows = draw(shape, n, d, rng), np.eye(d) / bandwidth, np.arange(12)
    for queries, weights, leave_out in [
        (queries_for(samples, 12, rng), None, None),
        (samples[rows], uneven_weights(n, rng), rows),
    ]:
        total = TreeSum(mixture_of(samples, whitening, weights=weights), max(rtol, 1e-12), 400)
        logs = total.answer(Request(Quantity.SUM, queries, True, leave_out=leave_out)).values
        terms = "gaussian", weights, None, leave_out
        reference.assert_sum_within(logs, rtol, samples, queries, whitening, *terms)


@pytest.mark.usefixtures("_screen")
@pytest.mark.parametrize("radius", np.linspace(4, 8, 9))
def test_weak_and_negligible_rows_cannot_add_up_past_the_tolerance(radius):
    # A sphere of samples, each negligible alone, around the one that carries the sum.
    samples = np.random.default_rng(0).standard_normal((20_000, 8))
    samples *= radius / np.linalg.norm(samples, axis=1, keepdims=True)
    samples[0], queries = 0, np.zeros((1, 8))
    total = TreeSum(mixture_of(samples, np.eye(8)), 1e-6, 512)
    logs = total.answer(Request(Quantity.SUM, queries, True)).values
    reference.assert_sum_within(logs, 1e-6, samples, queries, np.eye(8), "gaussian")


@pytest.mark.parametrize("shape", SHAPES)
def test_a_wide_tree_orders_and_bounds_every_column(shape):
    samples = draw(shape, 900, 70, np.random.default_rng(0))
    tree = SampleTree(samples, 100, run_size=10).nodes
    ordered = samples[tree.order]
    np.testing.assert_array_equal(tree.coordinates()[:, :900].T, ordered)
    for start, stop, box, _ in zip(*tree.leaves(), strict=True):
        leaf = ordered[start:stop]
        np.testing.assert_array_equal(box, [leaf.min(axis=0), leaf.max(axis=0)])
    np.testing.assert_array_equal(tree.box(), [samples.min(axis=0), samples.max(axis=0)])


def test_rows_tied_in_their_last_bits_have_a_finite_density_in_any_order(monkeypatch):
    rng = np.random.default_rng(2)
    samples = 1e6 + rng.normal(size=(3000, 8)) * 10.0 ** rng.uniform(-26, 0, (3000, 1))
    assert_same_neighbours(samples, samples[:100], 64, monkeypatch)
    assert np.isfinite(KNNDensity(64).fit(samples).logpdf(samples[:100])).all()


def test_neighbours_in_a_column_wider_than_the_largest_double(monkeypatch):
    samples = np.random.default_rng(0).normal(size=(400, 20)) * 1000
    samples[:, 0], samples[:3, 0] = -1e308, 0.85e308
    queries = np.column_stack([np.full(3, 0.7e308), samples[:3, 1:]])
    monkeypatch.setattr(costs, "shortlists_pay", lambda *_: True)
    search = NeighbourSearch(samples, "euclidean", np.array([1e307, *np.ones(19)]))
    np.testing.assert_allclose(search.nearest(queries, 1)[0], 1.5)
