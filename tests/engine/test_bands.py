"""Adaptive Gaussians on lattices, against the direct sum."""

import numpy as np
import pytest
import reference
from awkward_data import SHAPES, draw, queries_for, uneven_weights, whitening_for
from scipy.special import ndtr, softmax

import densest as ds
from densest._engine import costs
from densest._engine.kernels import KERNELS
from densest._engine.sums.adaptive import AdaptiveGridRoute
from densest._engine.sums.mixture import Request, Terms
from densest._engine.sums.planner import KernelSum

GAUSSIAN = KERNELS["gaussian"]
TOLERANCES = [0.5, 1e-3, 1e-6, 1e-9]


@pytest.fixture
def always_bands(monkeypatch):
    monkeypatch.setattr(costs, "nominal_queries", lambda m, n: 10**12)
    monkeypatch.setattr(costs, "MANY_QUERIES", 10**9)
    monkeypatch.setattr(costs, "GRID_CELLS", 500_000)
    monkeypatch.setattr(costs, "SMALLEST_OCTAVE", 1)
    monkeypatch.setattr(costs, "octave_query_ns", lambda d: 0)
    monkeypatch.setattr(costs, "most_nodes", lambda n: 60_000)


@pytest.mark.parametrize("rtol", TOLERANCES)
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("factor", [1, 1.999])
def test_one_sample_on_either_side_of_the_threshold(always_bands, rtol, d, factor):
    # No errors average out, and the queries run across the limit of acceptance. The second sample
    # only sets the octave.
    rng = np.random.default_rng(d)
    samples = np.vstack([rng.uniform(-1, 1, (1, d)), np.zeros((1, d))])
    weights, factors = np.array([1, 1e-30]), np.array([factor, 1.0])
    queries = rng.standard_normal((500, d))
    queries *= rng.uniform(0, 9 * factor, (500, 1)) / np.linalg.norm(queries, axis=1)[:, None]
    bands = AdaptiveGridRoute(
        Terms(samples, np.eye(d), GAUSSIAN, rtol, weights, factors), KernelSum, 2
    )
    logs, n_refused = bands.evaluate(Request(queries, True, 0.0, None, None, 2))
    assert bands.pays_for(1)
    assert 50 < n_refused == np.isnan(logs).sum() < 400
    expected = reference.log_kernel_sum(samples, queries, np.eye(d), "gaussian", weights, factors)
    assert np.nanmax(np.abs(np.expm1(logs - expected))) <= rtol


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [1, 2])
def test_awkward_data(always_bands, shape, d):
    rng = np.random.default_rng(d)
    for rtol in TOLERANCES[1:]:
        samples, whitening = draw(shape, 400, d, rng), whitening_for(d, 0.2, rng)
        queries, factors = queries_for(samples, 60, rng), rng.lognormal(0, 0.7, 400)
        weights = uneven_weights(400, rng) if rtol == 1e-6 else None
        total = KernelSum(samples, whitening, GAUSSIAN, rtol, weights=weights, factors=factors)
        terms = (whitening, "gaussian", weights, factors)
        reference.assert_sum_within(total.evaluate(queries), rtol, samples, queries, *terms)
        rows = rng.permutation(400)[:40]
        logs = total.evaluate(samples[rows], leave_out=rows)
        reference.assert_sum_within(logs, rtol, samples, samples[rows], *terms, rows)


@pytest.mark.parametrize("rtol", TOLERANCES[1:])
def test_the_distribution_function(always_bands, rtol):
    rng = np.random.default_rng(0)
    samples, weights = rng.standard_t(3, (500, 1)), rng.random(500)
    factors, queries = rng.lognormal(0, 0.6, 500), np.linspace(-25, 15, 300)[:, None]
    total = KernelSum(samples, np.eye(1) * 4, GAUSSIAN, rtol, weights=weights, factors=factors)
    expected = ndtr(4 * (queries - samples.T) / factors) @ weights
    np.testing.assert_allclose(total.below(queries), expected, rtol, atol=1e-300)


@pytest.mark.parametrize("d", [1, 2])
def test_the_gradient(always_bands, d):
    rng = np.random.default_rng(0)
    samples, factors = rng.standard_normal((500, d)), rng.lognormal(0, 0.5, 500).clip(0.6)
    queries = rng.standard_normal((300, d)) * rng.choice([1, 3, 30], (300, 1))
    total = KernelSum(samples, np.eye(d), GAUSSIAN, 1e-6, factors=factors)
    steps = (samples - queries[:, None]) / factors[:, None]
    logs = -(steps**2).sum(axis=2) / 2 - d * np.log(factors)
    expected = np.einsum("qn,qnj->qj", softmax(logs, axis=1) / factors, steps)
    np.testing.assert_allclose(total.gradient(queries)[1], expected, rtol=1e-6, atol=1e-6)
    assert total._grid.value._parts.value


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("options", [{}, {"bounds": (0, None)}], ids=str)
def test_a_large_model_takes_this_route_with_any_threads(d, options, monkeypatch):
    rng = np.random.default_rng(d)
    X, queries = rng.exponential(size=(20_000, d)), rng.exponential(2, (5000, d))
    model = ds.KDE(0.2, adaptive=True, **options)
    expected = model.set_params(rtol=0).fit(X).logpdf(queries[:200])
    calls, evaluate = [], AdaptiveGridRoute.evaluate
    monkeypatch.setattr(
        AdaptiveGridRoute, "evaluate", lambda *given: calls.append(1) or evaluate(*given)
    )
    one, two = (
        model.set_params(rtol=1e-6, n_threads=threads).fit(X).logpdf(queries) for threads in (1, 2)
    )
    assert calls
    np.testing.assert_array_equal(one, two)
    np.testing.assert_allclose(one[:200], expected, rtol=0, atol=1e-5)  # the pilot has its rtol too
