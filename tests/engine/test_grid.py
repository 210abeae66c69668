import numpy as np
import pytest
import reference
from awkward_data import SHAPES, draw, queries_for, uneven_weights, whitening_for
from scipy.interpolate import BSpline
from scipy.special import ndtr

from densest._engine import costs
from densest._engine.kernels import KERNELS
from densest._engine.sums.grid.layout import choose_resolution
from densest._engine.sums.grid.local_grid import GridRegion, LocalGrid
from densest._engine.sums.grid.stencil import design
from densest._engine.sums.grid.tilted import TiltedGridRoute
from densest._engine.sums.mixture import Request, Terms
from densest._engine.sums.planner import KernelSum
from densest._engine.sums.tree_sum import TreeSum

GAUSSIAN = KERNELS["gaussian"]
TOLERANCES = [0.5, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8, 1e-10]


@pytest.fixture
def always_grid(monkeypatch):
    monkeypatch.setattr(costs, "nominal_queries", lambda m, n: 10**12)
    monkeypatch.setattr(costs, "MANY_QUERIES", 10**9)
    monkeypatch.setattr(costs, "GRID_CELLS", 2_000_000)


def patch_on(samples, box, tolerance, weights=None, level=0):
    d = samples.shape[1]
    fine = choose_resolution(tolerance, d, len(samples), level)
    block = GridRegion(
        np.zeros(d), np.repeat([[-box], [box]], d, 1) * 1.0, design(fine.spacing, fine.reach)
    )
    return LocalGrid(samples, weights, np.eye(d), block, tolerance, 2)


def logs_from(patch, queries):
    return patch.evaluate(queries, True, GAUSSIAN.log_peak(queries.shape[1]), 0.0, None, None, 2)[0]


@pytest.mark.parametrize("tolerance", TOLERANCES)
@pytest.mark.parametrize("level", [0, 5, 10])
def test_the_envelope_bounds_the_stencil_between_its_nodes(tolerance, level):
    fine = choose_resolution(tolerance, 1, 10**6, level)
    stencil, rng = design(fine.spacing, fine.reach), np.random.default_rng(0)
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
    exact = np.exp(-(((reference.LONG(x) - y) * fine.spacing) ** 2) / 2)
    assert (np.abs(value - exact) <= upper - value + stencil.beyond + 1e-13 * exact).all()


@pytest.mark.parametrize("tolerance", TOLERANCES)
@pytest.mark.parametrize("d", [1, 2, 3])
def test_one_sample_on_either_side_of_the_threshold(tolerance, d):
    # With one sample no errors average out, and the queries run across the limit of acceptance.
    rng = np.random.default_rng(d)
    sample = rng.uniform(-0.5, 0.5, (1, d))
    queries = rng.standard_normal((400, d))
    queries *= rng.uniform(0, 10, (400, 1)) / np.linalg.norm(queries, axis=1, keepdims=True)
    logs = logs_from(patch_on(sample, 10, tolerance), queries)
    accepted = ~np.isnan(logs)
    assert 40 < accepted.sum() < 400
    expected = reference.log_kernel_sum(sample, queries, np.eye(d))
    assert np.abs(np.expm1(logs - expected)[accepted]).max() <= tolerance


@pytest.mark.parametrize("distance", [7, 8, 9, 10, 12, 14, 30])
@pytest.mark.parametrize("weight", [1e3, 1e9, 1e17])
def test_a_heavy_sample_beyond_the_reach_or_the_block_is_not_forgotten(distance, weight):
    samples, weights = np.array([[0.0], [distance]]), np.array([1, weight])
    queries = np.linspace(-13, 13, 200)[:, None]
    logs = logs_from(patch_on(samples, 13, 1e-6, weights), queries)
    errors = np.abs(logs - reference.log_kernel_sum(samples, queries, np.eye(1), weights=weights))
    assert not (errors > 1e-6).any()


@pytest.mark.usefixtures("always_grid")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("d", "rtol"), [(1, 1e-10), (1, 1e-6), (2, 1e-2), (2, 1e-6), (2, 1e-10), (3, 1e-4)]
)
def test_awkward_data(shape, d, rtol):
    rng = np.random.default_rng([d, SHAPES.index(shape)])
    samples, whitening = draw(shape, 3001, d, rng), whitening_for(d, 0.3, rng)
    queries, rows = queries_for(samples, 61, rng), np.append(rng.permutation(3001)[:60], -1)
    for weights, n_threads in [(None, 1), (uneven_weights(3001, rng), 2)]:
        total = KernelSum(samples, whitening, GAUSSIAN, rtol, weights=weights)
        for points, out in [(queries, None), (samples[rows], rows), (samples[rows] + 0.1, rows)]:
            expected = reference.log_kernel_sum(
                samples, points, whitening, "gaussian", weights, None, out
            )
            actual = total.evaluate(points, leave_out=out, n_threads=n_threads)
            reference.assert_logs_within(actual, expected, rtol)
        np.testing.assert_allclose(
            total.evaluate(points, leave_out=out, log=False), np.exp(actual), 1e-12
        )
        assert total._grid.value._patches.value


@pytest.mark.usefixtures("always_grid")
@pytest.mark.parametrize("d", [1, 2])
def test_distant_clusters_get_a_block_each(d):
    rng = np.random.default_rng(0)
    samples = draw("blob", 6000, d, rng) + rng.choice([0, 1e4, 1e12], (6000, 1))
    total = KernelSum(samples, np.eye(d) * 3, GAUSSIAN, 1e-6)
    expected = reference.log_kernel_sum(samples, samples[:50], np.eye(d) * 3)
    reference.assert_logs_within(total.evaluate(samples)[:50], expected, 1e-6)
    assert total._grid.value.evaluate(Request(samples, True, 0.0, None, None, 1))[1] < 60


@pytest.mark.parametrize(("d", "rtol"), [(1, 1e-6), (1, 1e-8), (2, 1e-6), (2, 1e-3), (3, 1e-3)])
@pytest.mark.parametrize("distance", [0, 5, 20, 500])
def test_tilted_grids_serve_crowds_in_the_tails(monkeypatch, d, rtol, distance):
    monkeypatch.setattr(costs, "TILTED_GRID_NS", {d: 0})
    monkeypatch.setattr(costs, "tilted_grid_ns", lambda _: 0)
    rng = np.random.default_rng(d)
    samples, weights = draw("cube", 4000, d, rng) * 3, rng.random(4000) * 7
    queries, rows = 8 + rng.random((3000, d)) * 2, rng.integers(4000, size=3000)
    queries[:, 0] += distance
    terms = Terms(samples, whitening_for(d, 1, rng), GAUSSIAN, rtol, weights, None)
    logs = TiltedGridRoute(terms, TreeSum(terms, 64, 1), 2).logs(queries, rows, None)
    accepted = np.flatnonzero(~np.isnan(logs))
    assert len(accepted) > 1500
    chosen = accepted[:: 1 + len(accepted) // 50]
    expected = reference.log_kernel_sum(
        samples, queries[chosen], terms.whitening, "gaussian", weights, None, rows[chosen]
    )
    reference.assert_logs_within(logs[chosen], expected, rtol)


@pytest.mark.usefixtures("always_grid")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("rtol", [1e-3, 1e-6, 1e-10])
def test_cumulative_sums(shape, rtol):
    rng = np.random.default_rng(0)
    samples, weights = draw(shape, 4000, 1, rng), rng.random(4000)
    queries = np.vstack(
        [queries_for(samples, 200, rng), samples.min() - np.linspace(0, 2, 30)[:, None]]
    )
    total = KernelSum(samples, np.eye(1) * 16, GAUSSIAN, rtol, weights=weights)
    expected = ndtr((queries - samples.T) * 16) @ weights
    np.testing.assert_allclose(total.below(queries), expected, rtol, 1e-300)
    assert total._grid.value.below(samples, 1)[1] < 400


def test_a_large_grid_is_visited_by_tiles_and_gives_the_same_bits_again():
    rng = np.random.default_rng(0)
    samples, queries = draw("blob", 200_000, 3, rng), draw("blob", 150_001, 3, rng)
    total = KernelSum(samples, np.eye(3) * 3, GAUSSIAN, 1e-6)
    first_small, logs = total.evaluate(queries[:3]), total.evaluate(queries)
    chosen = np.r_[np.argsort(logs)[:5], -5:0]
    reference.assert_logs_within(
        logs[chosen], reference.log_kernel_sum(samples, queries[chosen], np.eye(3) * 3), 1e-6
    )
    np.testing.assert_array_equal(total.evaluate(queries[:3]), first_small)
    one_thread = KernelSum(samples, np.eye(3) * 3, GAUSSIAN, 1e-6).evaluate(queries, n_threads=1)
    np.testing.assert_allclose(one_thread, logs, atol=1e-12)


def test_a_left_out_term_that_underflows_is_still_left_out():
    rng = np.random.default_rng(0)
    samples, queries = np.r_[rng.random((100_000, 1)), [[1.05]]], 60 + rng.random((20_000, 1)) / 10
    rows = np.full(20_000, 100_000)
    logs = KernelSum(samples, np.eye(1), GAUSSIAN, 1e-6).evaluate(queries, leave_out=rows)
    reference.assert_logs_within(
        logs[:3], reference.log_kernel_sum(samples[:-1], queries[:3], np.eye(1)), 1e-6
    )


@pytest.mark.parametrize("shape", ["clusters", "offset", "wild values"])
@pytest.mark.parametrize("d", [1, 2])
def test_gradients_on_grids_agree_with_the_tree(monkeypatch, shape, d):
    rng = np.random.default_rng(d)
    samples, whitening = draw(shape, 5000, d, rng), whitening_for(d, 0.3, rng)
    queries, weights = np.vstack([queries_for(samples, 2000, rng), [[1e7] * d]]), rng.random(5000)
    exact = TreeSum(Terms(samples, whitening, GAUSSIAN, 0, weights, None), 64, 1).gradient(
        queries, 1
    )
    monkeypatch.setattr(costs, "gradient_pays_on_grids", lambda *_: True)
    total = KernelSum(samples, whitening, GAUSSIAN, 1e-6, weights=weights)
    for actual, expected in zip(total.gradient(queries), exact, strict=True):
        np.testing.assert_allclose(actual, expected, 1e-6, 5e-6)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("log_scale", [0.0, 300.0])
def test_only_what_underflows_is_answered_without_a_sum(always_grid, d, log_scale):
    rng = np.random.default_rng(d)
    samples, whitening = rng.standard_normal((300, d)), whitening_for(d, 0.5, rng)
    queries = rng.standard_normal((3000, d))
    queries *= rng.uniform(10, 50, (3000, 1)) / np.linalg.norm(queries, axis=1, keepdims=True)
    box = np.array([samples.min(axis=0), samples.max(axis=0)])
    total = KernelSum(samples, whitening, GAUSSIAN, 1e-6, box=box)
    expected = np.exp(reference.log_kernel_sum(samples, queries, whitening) + log_scale)
    values = total.evaluate(queries, log=False, log_scale=log_scale)
    np.testing.assert_allclose(values, expected.astype(float), rtol=1e-6, atol=1e-323)
    assert 0 < np.count_nonzero(values) < 3000
