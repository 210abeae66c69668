import numpy as np
import pytest
import reference
from engine_setup import sum_of

from densest._engine.sums.planner import trace_routes


@pytest.mark.parametrize(("d", "bandwidth"), [(1, 0.02), (2, 0.05)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_outer_samples_answer_what_the_grid_leaves(d, bandwidth, is_weighted):
    rng = np.random.default_rng(d)
    samples, whitening = rng.standard_normal((60_000, d)), np.eye(d) / bandwidth
    weights = rng.lognormal(0, 2, len(samples)) if is_weighted else None
    directions = rng.standard_normal((40, d))
    queries = directions * (np.geomspace(5, 200, 40) / np.linalg.norm(directions, axis=1))[:, None]
    with trace_routes("grid", "outer") as resolved:
        logs = sum_of(samples, whitening, 1e-6, weights=weights).evaluate(queries)
    assert resolved["outer"] >= 20
    reference.assert_sum_within(logs, 1e-6, samples, queries, whitening, "gaussian", weights)


def test_a_heavy_core_is_not_dropped():
    rng = np.random.default_rng(0)
    samples, whitening = rng.standard_normal((60_000, 1)), np.eye(1) * 20
    samples[:50] = np.linspace(6, 30, 50)[:, None]
    weights = np.where(np.arange(len(samples)) < 50, 1e-300, 1.0)
    queries, rows = samples[:50], np.arange(50)
    with trace_routes("grid", "outer"):
        logs = sum_of(samples, whitening, 1e-6, weights=weights).evaluate(queries, leave_out=rows)
    terms = "gaussian", weights, None, rows
    reference.assert_sum_within(logs, 1e-6, samples, queries, whitening, *terms)
