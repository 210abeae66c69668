"""Adaptive Gaussians on quadrature nodes, against the direct sum."""

import numpy as np
import pytest
import reference
from awkward_data import SHAPES, draw, queries_for, uneven_weights, whitening_for
from engine_setup import grid_small_inputs, mixture_of, sum_of
from scipy.special import ndtr, softmax

import densest as ds
from densest._engine.sums.adaptive import AdaptiveGridRoute
from densest._engine.sums.planner import trace_routes
from densest._engine.sums.route import Quantity, Request

TOLERANCES = [0.5, 1e-3, 1e-6, 1e-9]


@pytest.fixture
def resolved(monkeypatch):
    """Forces the route, and counts the queries that each route resolves."""
    grid_small_inputs(monkeypatch, 600_000)
    with trace_routes("adaptive_grid", "grid") as counts:
        yield counts


@pytest.mark.parametrize("rtol", TOLERANCES)
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("factor", [1, 1.999])
def test_one_sample_on_either_side_of_the_threshold(resolved, rtol, d, factor):
    # No errors average out, and the queries run across the limit of what is resolved. The second
    # sample only sets the octave.
    rng = np.random.default_rng(d)
    samples = np.vstack([rng.uniform(-1, 1, (1, d)), np.zeros((1, d))])
    weights, factors = np.array([1, 1e-30]), np.array([factor, 1.0])
    queries = rng.standard_normal((500, d))
    queries *= rng.uniform(0, 9 * factor, (500, 1)) / np.linalg.norm(queries, axis=1)[:, None]
    route = AdaptiveGridRoute(mixture_of(samples, np.eye(d), "gaussian", weights, factors), rtol)
    logs, unresolved, _ = route.answer(Request(Quantity.SUM, queries, log=True))
    assert 50 < len(unresolved) < 400
    expected = reference.log_kernel_sum(samples, queries, np.eye(d), "gaussian", weights, factors)
    assert np.abs(np.expm1(np.delete(logs - expected, unresolved))).max() <= rtol


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [1, 2])
def test_awkward_data(resolved, shape, d):
    rng = np.random.default_rng(d)
    for rtol in TOLERANCES[1:]:
        samples, whitening = draw(shape, 400, d, rng), whitening_for(d, 0.2, rng)
        queries, factors = queries_for(samples, 60, rng), rng.lognormal(0, 0.7, 400)
        weights = uneven_weights(400, rng) if rtol == 1e-6 else None
        total = sum_of(samples, whitening, rtol, weights=weights, factors=factors)
        terms = (whitening, "gaussian", weights, factors)
        reference.assert_sum_within(total.evaluate(queries), rtol, samples, queries, *terms)
        rows = rng.permutation(400)[:40]
        logs = total.evaluate(samples[rows], leave_out=rows)
        reference.assert_sum_within(logs, rtol, samples, samples[rows], *terms, rows)
    assert resolved["adaptive_grid"] > 50


@pytest.mark.parametrize("rtol", TOLERANCES[1:])
def test_the_distribution_function(resolved, rtol):
    rng = np.random.default_rng(0)
    samples, weights = rng.standard_t(3, (500, 1)), rng.random(500)
    factors, queries = rng.lognormal(0, 0.6, 500), np.linspace(-25, 15, 300)[:, None]
    total = sum_of(samples, np.eye(1) * 4, rtol, weights=weights, factors=factors)
    expected = ndtr(4 * (queries - samples.T) / factors) @ weights
    np.testing.assert_allclose(total.cdf(queries), expected, rtol, atol=1e-300)
    assert resolved["adaptive_grid"] > 100


@pytest.mark.parametrize("d", [1, 2])
def test_the_gradient(resolved, d):
    rng = np.random.default_rng(0)
    samples, factors = rng.standard_normal((500, d)), rng.lognormal(0, 0.5, 500).clip(0.6)
    queries = rng.standard_normal((300, d)) * rng.choice([1, 3, 30], (300, 1))
    total = sum_of(samples, np.eye(d), 1e-6, factors=factors)
    steps = (samples - queries[:, None]) / factors[:, None]
    logs = -(steps**2).sum(axis=2) / 2 - d * np.log(factors)
    expected = np.einsum("qn,qnj->qj", softmax(logs, axis=1) / factors, steps)
    np.testing.assert_allclose(total.gradient(queries)[1], expected, rtol=1e-6, atol=1e-6)
    assert resolved["adaptive_grid"] > 100


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("options", [{}, {"bounds": (0, None)}], ids=str)
def test_a_large_model_takes_this_route_with_any_threads(d, options):
    rng = np.random.default_rng(d)
    X, queries = rng.exponential(size=(20_000, d)), rng.exponential(2, (5000, d))
    model = ds.KDE(0.2, adaptive=True, **options)
    expected = model.set_params(rtol=0).fit(X).logpdf(queries[:200])
    with trace_routes() as resolved:
        one, two = (model.set_params(rtol=1e-6, n_threads=n).fit(X).logpdf(queries) for n in (1, 2))
    assert resolved["adaptive_grid"] > len(queries)
    np.testing.assert_array_equal(one, two)
    np.testing.assert_allclose(one[:200], expected, rtol=0, atol=1e-5)  # the pilot has its rtol too
