import numpy as np
import pytest
import reference
from awkward_data import SHAPES, draw, queries_for, uneven_weights, whitening_for
from engine_setup import grid_small_inputs, mixture_of, sum_of, threads
from scipy.interpolate import BSpline
from scipy.special import ndtr, softmax

from densest._engine.sums.grid.local_grid import GridRegion, LocalGrid
from densest._engine.sums.grid.resolution import choose_resolution
from densest._engine.sums.planner import trace_routes
from densest._engine.sums.route import Quantity, Request

TOLERANCES = [0.5, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8, 1e-10]


@pytest.fixture
def small_inputs(monkeypatch):
    grid_small_inputs(monkeypatch, 2_000_000)


def logs_on_one_grid(samples, half_width, tolerance, queries, weights=None):
    """NaN where the query is unresolved."""
    d = samples.shape[1]
    box = np.repeat([[-half_width], [half_width]], d, 1) * 1.0
    region = GridRegion(np.zeros(d), box, choose_resolution(tolerance, d, len(samples)).stencil())
    mixture = mixture_of(samples, np.eye(d), weights=weights)
    request = Request(Quantity.SUM, queries, log=True)
    return LocalGrid(mixture, region, tolerance).evaluate(request, mixture.log_peak, None)[0]


@pytest.mark.parametrize("tolerance", TOLERANCES)
@pytest.mark.parametrize("level", [0, 5, 10])
def test_the_envelope_bounds_the_stencil_between_its_nodes(tolerance, level):
    resolution = choose_resolution(tolerance, 1, 10**6, level)
    stencil, rng = resolution.stencil(), np.random.default_rng(0)
    spline = BSpline.basis_element(np.arange(9) - 4, extrapolate=False)
    x, y = rng.uniform(0, stencil.reach + 10, 3000), rng.random(3000)
    i, j = (np.floor(z)[:, None] + np.arange(-3, 5) for z in (x, y))
    apart = np.abs(i[:, :, None] - j[:, None]).astype(int)
    value, upper = (
        np.einsum(
            "pi,pij,pj->p",
            spline(x[:, None] - i),
            np.pad(taps, (0, 999))[apart],
            spline(y[:, None] - j),
        )
        for taps in stencil.taps
    )
    exact = np.exp(-(((x - y) * resolution.spacing) ** 2) / 2)
    assert (np.abs(value - exact) <= upper - value + stencil.beyond_reach + 1e-13 * exact).all()


@pytest.mark.parametrize("tolerance", TOLERANCES)
@pytest.mark.parametrize("d", [1, 2, 3])
def test_one_sample_on_either_side_of_the_threshold(tolerance, d):
    # With one sample no errors average out, and the queries run across the limit of acceptance.
    rng = np.random.default_rng(d)
    sample = rng.uniform(-0.5, 0.5, (1, d))
    queries = rng.standard_normal((400, d))
    queries *= rng.uniform(0, 10, (400, 1)) / np.linalg.norm(queries, axis=1, keepdims=True)
    logs = logs_on_one_grid(sample, 10, tolerance, queries)
    resolved = ~np.isnan(logs)
    assert 40 < resolved.sum() < 400
    expected = reference.log_kernel_sum(sample, queries, np.eye(d))
    assert np.abs(np.expm1(logs - expected)[resolved]).max() <= tolerance


@pytest.mark.parametrize("distance", [7, 8, 9, 10, 12, 14, 30])
@pytest.mark.parametrize("weight", [1e3, 1e9, 1e17])
def test_a_heavy_sample_beyond_the_reach_or_the_region_is_not_forgotten(distance, weight):
    samples, weights = np.array([[0.0], [distance]]), np.array([1, weight])
    queries = np.linspace(-13, 13, 200)[:, None]
    logs = logs_on_one_grid(samples, 13, 1e-6, queries, weights)
    errors = np.abs(logs - reference.log_kernel_sum(samples, queries, np.eye(1), weights=weights))
    is_resolved = ~np.isnan(logs)
    assert (errors[is_resolved] <= 1e-6).all()
    # A weight of 1e17 outside the region leaves no query within the bound.
    assert is_resolved.any() or (distance > 13 and weight > 1e3)


@pytest.mark.usefixtures("small_inputs")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("d", "rtol"), [(1, 1e-10), (1, 1e-6), (2, 1e-2), (2, 1e-6), (2, 1e-10), (3, 1e-4)]
)
def test_awkward_data(shape, d, rtol):
    rng = np.random.default_rng([d, SHAPES.index(shape)])
    samples, whitening = draw(shape, 3001, d, rng), whitening_for(d, 0.3, rng)
    queries, rows = queries_for(samples, 61, rng), np.append(rng.permutation(3001)[:60], -1)
    for weights, n_threads in [(None, 1), (uneven_weights(3001, rng), 2)]:
        total = sum_of(samples, whitening, rtol, weights=weights)
        for points, out in [(queries, None), (samples[rows], rows), (samples[rows] + 0.1, rows)]:
            expected = reference.log_kernel_sum(
                samples, points, whitening, "gaussian", weights, None, out
            )
            with threads(n_threads), trace_routes("grid") as resolved:
                logs = total.evaluate(points, leave_out=out)
                values = total.evaluate(points, leave_out=out, log=False)
            reference.assert_logs_within(logs, expected, rtol)
            np.testing.assert_allclose(values, np.exp(expected), rtol, 1e-320)
            assert resolved["grid"] >= 20


@pytest.mark.usefixtures("small_inputs")
@pytest.mark.parametrize("d", [1, 2])
def test_distant_clusters_get_a_region_each(d):
    rng = np.random.default_rng(0)
    samples = draw("blob", 6000, d, rng) + rng.choice([0, 1e4, 1e12], (6000, 1))
    with trace_routes("grid") as resolved:
        logs = sum_of(samples, np.eye(d) * 3, 1e-6).evaluate(samples)
    expected = reference.log_kernel_sum(samples, samples[:50], np.eye(d) * 3)
    reference.assert_logs_within(logs[:50], expected, 1e-6)
    assert resolved["grid"] > 5940


@pytest.mark.parametrize(("d", "rtol"), [(1, 1e-6), (1, 1e-8), (2, 1e-6), (2, 1e-3), (3, 1e-3)])
@pytest.mark.parametrize("distance", [0, 5, 20, 500])
def test_tilted_grids_resolve_clusters_in_the_tails(monkeypatch, d, rtol, distance):
    grid_small_inputs(monkeypatch, 11_000_000)
    rng = np.random.default_rng(d)
    samples, weights = draw("cube", 4000, d, rng) * 3, rng.random(4000) * 7
    queries, rows = 8 + rng.random((3000, d)) * 2, rng.integers(4000, size=3000)
    queries[:, 0] += distance
    whitening = whitening_for(d, 1, rng)
    with trace_routes("tilted_grid") as resolved:
        logs = sum_of(samples, whitening, rtol, weights=weights).evaluate(queries, leave_out=rows)
    assert resolved["tilted_grid"] > 1500
    expected = reference.log_kernel_sum(
        samples, queries[::30], whitening, "gaussian", weights, None, rows[::30]
    )
    reference.assert_logs_within(logs[::30], expected, rtol)


@pytest.mark.usefixtures("small_inputs")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("rtol", [1e-3, 1e-6, 1e-10])
def test_cumulative_sums(shape, rtol):
    rng = np.random.default_rng(0)
    samples, weights = draw(shape, 4000, 1, rng), rng.random(4000)
    queries = np.vstack(
        [queries_for(samples, 200, rng), samples.min() - np.linspace(0, 2, 30)[:, None]]
    )
    total = sum_of(samples, np.eye(1) * 16, rtol, weights=weights)
    expected = ndtr((queries - samples.T) * 16) @ weights
    with trace_routes("grid"):
        np.testing.assert_allclose(total.cdf(queries), expected, rtol, 1e-300)
    with trace_routes("grid") as resolved:
        total.cdf(samples)
    assert resolved["grid"] > 3600


def test_a_large_grid_is_visited_by_tiles_and_gives_the_same_bits_again():
    rng = np.random.default_rng(0)
    samples, queries = draw("blob", 200_000, 3, rng), draw("blob", 150_001, 3, rng)
    total = sum_of(samples, np.eye(3) * 3, 1e-6)
    with trace_routes() as resolved:
        first_small, logs = total.evaluate(queries[:3]), total.evaluate(queries)
    assert resolved["grid"] > 150_000 * 0.99
    chosen = np.r_[np.argsort(logs)[:5], -5:0]
    reference.assert_logs_within(
        logs[chosen], reference.log_kernel_sum(samples, queries[chosen], np.eye(3) * 3), 1e-6
    )
    np.testing.assert_array_equal(total.evaluate(queries[:3]), first_small)
    with threads(1):
        one_thread = sum_of(samples, np.eye(3) * 3, 1e-6).evaluate(queries)
    np.testing.assert_allclose(one_thread, logs, atol=1e-12)


def test_a_left_out_term_that_underflows_is_still_left_out():
    rng = np.random.default_rng(0)
    samples, queries = np.r_[rng.random((100_000, 1)), [[1.05]]], 60 + rng.random((20_000, 1)) / 10
    with trace_routes("tilted_grid") as resolved:
        logs = sum_of(samples, np.eye(1), 1e-6).evaluate(
            queries, leave_out=np.full(20_000, 100_000)
        )
    assert resolved["tilted_grid"] == 20_000
    reference.assert_logs_within(
        logs[:3], reference.log_kernel_sum(samples[:-1], queries[:3], np.eye(1)), 1e-6
    )


@pytest.mark.usefixtures("small_inputs")
@pytest.mark.parametrize("shape", ["clusters", "offset", "cube"])
@pytest.mark.parametrize("d", [1, 2])
def test_gradients_on_grids(shape, d):
    rng = np.random.default_rng(d)
    samples, whitening = draw(shape, 3000, d, rng), whitening_for(d, 0.3, rng)
    queries, weights = np.vstack([queries_for(samples, 300, rng), [[1e7] * d]]), rng.random(3000)
    with trace_routes("gradient_grid", "grid") as resolved:
        logs, gradients = sum_of(samples, whitening, 1e-6, weights=weights).gradient(queries)
    assert 250 < resolved["gradient_grid"] <= 300
    assert resolved["grid"] > 150 * (d + 1)
    steps = (samples - queries[:, None]) @ whitening.T
    fractions = softmax(np.log(weights) - (steps**2).sum(axis=2) / 2, axis=1)
    expected = np.einsum("qn,qnj->qj", fractions, steps) @ whitening
    np.testing.assert_allclose(gradients, expected, 1e-6, 5e-6)
    expected = reference.log_kernel_sum(samples, queries[-30:], whitening, weights=weights)
    reference.assert_logs_within(logs[-30:], expected, 1e-6)


@pytest.mark.parametrize("wild", [9999.0, -1e12, 1e300])
def test_a_wild_value_leaves_the_other_gradients_on_grids(wild):
    rng = np.random.default_rng(0)
    samples, queries = rng.standard_normal((2, 2000, 2))
    samples[0, 0] = wild
    # Beside the wild sample, and midway, where the two parts weigh the same.
    queries[:2] = samples[0] + [0, 0.1], [wild / 2, 0]
    total = sum_of(samples, np.eye(2) * 4, 1e-6)
    with trace_routes("gradient_split", "gradient_grid") as resolved:
        gradients = total.gradient(queries)[1]
    assert resolved["gradient_grid"] > 1990
    checked = np.r_[0 : 2 if abs(wild) < 1e4 else 1, 2:100]
    steps = 4 * (samples - queries[checked, None]).clip(-1e100, 1e100)
    expected = 4 * np.einsum("qn,qnj->qj", softmax(-(steps**2).sum(axis=2) / 2, axis=1), steps)
    np.testing.assert_allclose(gradients[checked], expected, 1e-6, 5e-6)


def test_a_gradient_beside_a_wild_value_is_left_to_the_tree():
    samples = draw("wild values", 3000, 2, np.random.default_rng(0))
    with trace_routes("gradient_grid") as resolved:
        sum_of(samples, np.eye(2) * 3, 1e-6).gradient(samples[:100])
    assert resolved == {"tree": 100}


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("log_scale", [0.0, 300.0])
def test_only_what_underflows_is_answered_without_a_sum(d, log_scale):
    rng = np.random.default_rng(d)
    samples, whitening = rng.standard_normal((300, d)), whitening_for(d, 0.5, rng)
    queries = rng.standard_normal((3000, d))
    queries *= rng.uniform(10, 50, (3000, 1)) / np.linalg.norm(queries, axis=1, keepdims=True)
    expected = np.exp(reference.log_kernel_sum(samples, queries, whitening) + log_scale)
    with trace_routes("underflow") as resolved:
        values = sum_of(samples, whitening, 1e-6).evaluate(queries, log=False, log_scale=log_scale)
    np.testing.assert_allclose(values, expected.astype(float), rtol=1e-6, atol=1e-323)
    assert resolved["underflow"] > 500
    assert np.count_nonzero(values) > 0
