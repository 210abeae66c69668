import numpy as np
import pytest
import reference
from awkward_data import SHAPES, draw, queries_for, uneven_weights, whitening_for
from engine_setup import grid_small_inputs, sum_of

from densest._engine import costs
from densest._engine.sums.planner import trace_routes


@pytest.fixture(autouse=True)
def _slice_small_inputs(monkeypatch):
    grid_small_inputs(monkeypatch, 300_000)
    monkeypatch.setattr(costs, "slice_is_dense", lambda m, n: n > 3)


@pytest.mark.parametrize("d", [3, 4])
@pytest.mark.parametrize("shape", SHAPES)
def test_slices_keep_the_tolerance_on_awkward_data(shape, d):
    rng = np.random.default_rng(SHAPES.index(shape))
    samples, whitening = draw(shape, 600, d, rng), whitening_for(d, 1.5, rng)
    queries, weights = queries_for(samples, 30, rng), uneven_weights(600, rng)
    with trace_routes("slices"):
        logs = sum_of(samples, whitening, 1e-4, weights=weights).evaluate(queries)
    reference.assert_sum_within(logs, 1e-4, samples, queries, whitening, "gaussian", weights)


@pytest.mark.parametrize("rtol", [1e-2, 1e-4, 1e-6])
def test_slices_resolve_the_bulk_with_its_samples_left_out(rtol):
    samples = np.random.default_rng(0).standard_normal((800, 4))
    rows, whitening = np.arange(40), np.eye(4) / 2
    with trace_routes("slices") as resolved:
        logs = sum_of(samples, whitening, rtol).evaluate(samples[rows], leave_out=rows)
    assert resolved["slices"] > 30
    terms = "gaussian", None, None, rows
    reference.assert_sum_within(logs, rtol, samples, samples[rows], whitening, *terms)
