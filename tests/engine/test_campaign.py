"""Random cases against the direct reference, through the public interface.

`DENSEST_CAMPAIGN=first:last` chooses the seeds; a failure names its seed.
"""

import math
import os
from collections import Counter

import image_reference
import numpy as np
import pytest
import reference
from awkward_data import SHAPES, draw, queries_for, uneven_weights
from engine_setup import grid_small_inputs

import densest as ds
from densest._compiled.constants import Precision
from densest._engine import costs, threads
from densest._engine.sums.planner import trace_routes

FIRST, LAST = map(int, os.environ.get("DENSEST_CAMPAIGN", "0:400").split(":"))


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def shrink_sizes(rng, monkeypatch):
    """Let small inputs have the deep trees, blocks and threads of large ones."""
    leaf_size, block_size = pick(rng, 1, 5, 24, 130, 10**6), pick(rng, 1, 3, 17, 64)
    for name in ("sum_leaf_size", "window_leaf_size", "search_leaf_size"):
        monkeypatch.setattr(costs, name, lambda *_: leaf_size)
    monkeypatch.setattr(costs, "SMALLEST_SEARCH_TREE", 0)
    monkeypatch.setattr(costs, "OCTAVE_LEAF_SIZE", leaf_size)
    monkeypatch.setattr(costs, "block_size", lambda *_: block_size)
    monkeypatch.setattr(costs, "FEW_BALLS", pick(rng, 0, 1000))
    for name in ("shortlists_pay", "ranks_beat_tree"):
        pays = rng.random() < 0.6
        monkeypatch.setattr(costs, name, lambda *_, pays=pays: pays)
    packing_queries = pick(rng, 0, 0, math.inf)
    monkeypatch.setattr(costs, "packing_queries", lambda *_: packing_queries)
    precision, large_terms = pick(rng, Precision.FLOATS, Precision.INTEGERS), pick(rng, 0, 16)
    monkeypatch.setattr(costs, "screen_precision", lambda _: precision)
    monkeypatch.setattr(costs, "large_terms", lambda _: large_terms)
    monkeypatch.setattr(costs, "RUN_SIZE", pick(rng, 3, 64))
    monkeypatch.setattr(costs, "slice_is_dense", lambda m, n: n > 3)
    monkeypatch.setattr(costs, "CORE_DEPTH", pick(rng, 2, 6))
    monkeypatch.setattr(costs, "most_outer_centres", lambda n: n)
    monkeypatch.setattr(costs, "SMALLEST_CLUSTER", 2)
    monkeypatch.setattr(threads, "THREAD_START_NS", pick(rng, 1, 10**9))
    grid_small_inputs(monkeypatch, 300_000)


def pick_routes(rng):
    """Some routes to force, and the exact one that finishes what they leave."""
    names = ["split", "adaptive_grid", "grid", "slices", "underflow", "outer", "product"]
    forced = [name for name in names if rng.random() < 0.5]
    return [*forced, *pick(rng, ["direct"], ["tree"], *[["tilted_grid", "tree"]] * 2)]


def laid_out(array, rng):
    """The same numbers, with other strides or the other byte order."""
    return pick(
        rng,
        array,
        np.asfortranarray(array),
        np.repeat(array, 2, axis=0)[::2],
        array[::-1].copy()[::-1],
        array.astype(array.dtype.newbyteorder()),
    )


def check_kde(rng, samples, queries, weights, unit, n_threads):
    n, d = samples.shape
    kernel = pick(rng, "gaussian", pick(rng, *reference.KERNELS))
    rtol = pick(rng, 0, 1e-10, 1e-8, 1e-6, 1e-6, 1e-4, 1e-3, 1e-2)
    root = np.diag(rng.uniform(0.5, 2, d))
    root += np.tril(rng.uniform(-1, 1, (d, d)), -1) * pick(rng, 0, 1 / d)
    covariance = root @ root.T * (unit * pick(rng, 0.03, 0.3, 0.3, 1, 10)) ** 2
    adaptive = pick(rng, False, False, "tails", kernel == "gaussian")
    model = ds.KDE(covariance, kernel, adaptive=adaptive, rtol=rtol, n_threads=n_threads)
    model.fit(laid_out(samples, rng), sample_weight=weights)
    factors = model.local_factors_
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    weights = np.ones(n) if weights is None else weights
    log_determinant = np.log(np.diag(whitening)).sum()
    # The logarithm of the normalising factor is rounded too, which shows at extreme scales.
    rtol = max(rtol, 1e-12 + 1e-15 * abs(log_determinant))

    sums = model.logpdf(laid_out(queries, rng)) - (log_determinant - np.log(weights.sum()))
    reference.assert_sum_within(sums, rtol, samples, queries, whitening, kernel, weights, factors)
    if np.count_nonzero(weights) > 1 and rng.random() < 0.3:
        rows = rng.permutation(n)[:8]
        rest = np.array([np.delete(weights, row).sum() for row in rows])
        sums = model.loo_logpdf()[rows] - (log_determinant - np.log(rest))
        terms = (weights, factors, rows)
        reference.assert_sum_within(sums, rtol, samples, samples[rows], whitening, kernel, *terms)


def check_domain(rng, samples, queries, weights, unit, n_threads):
    """Bounds, periods and logarithms, against the sum over a block of images."""
    samples, queries = samples[:40, :3], queries[:6, :3]
    n, d = samples.shape
    weights = None if weights is None else np.maximum(weights[:n], 1e-30)
    kinds = [pick(rng, *image_reference.COLUMNS) for _ in range(d)]
    # Any data becomes rows between 1 and 3, with its ties, and with values on the lower bound.
    samples, queries = (1 + np.abs(rows / unit) % 1.99 for rows in (samples, queries))
    samples[0] = 1
    kernel = pick(rng, "gaussian", "gaussian", "epanechnikov", "tricube")
    rtol = pick(rng, 1e-10, 1e-6, 1e-6, 1e-3)
    covariance = pick(rng, 0.03, 0.3) ** 2 * (np.eye(d) + pick(rng, 0, 0.5))
    adaptive = kernel == "gaussian" and rng.random() < 0.3
    model = image_reference.model_of(
        kinds, covariance, kernel, adaptive=adaptive, rtol=rtol, n_threads=n_threads
    ).fit(samples, sample_weight=weights)
    turns = 8 if adaptive and covariance[0, 0] > 0.01 else 3
    expected = image_reference.direct(model, kinds, samples, queries, weights, turns)
    reference.assert_logs_within(model.logpdf(queries), expected, rtol)


def check_window(rng, samples, queries, weights, unit, n_threads):
    width = unit * rng.choice([0.2, 1, 2, 6], samples.shape[1])
    model = ds.ParzenWindow(width, n_threads=n_threads)
    model.fit(laid_out(samples, rng), sample_weight=weights)
    weights = np.ones(len(samples)) if weights is None else weights
    inside = (np.abs(queries[:, None] - samples) <= width / 2).all(axis=2)
    np.testing.assert_array_equal(model.count(queries), inside @ (weights > 0).astype(int))
    with np.errstate(divide="ignore"):
        expected = np.log(inside @ weights / weights.sum()) - np.log(width).sum()
    reference.assert_logs_within(model.logpdf(laid_out(queries, rng)), expected, 0)


def check_neighbours(rng, samples, queries, weights, unit, n_threads):
    kept = samples if weights is None else samples[weights > 0]
    if len(kept) > 1 and not np.ptp(kept, axis=0).any():
        return
    k = min(len(kept), pick(rng, 1, 2, 7, 30, 60, 200))
    metric = pick(rng, "euclidean", "chebyshev", "manhattan")
    scale = pick(rng, None, unit * rng.uniform(0.5, 2, samples.shape[1]))
    model = ds.KNNDensity(k, metric=metric, scale=scale, n_threads=n_threads)
    model.fit(laid_out(samples, rng), sample_weight=weights)
    distances, rows = model.kneighbors(laid_out(queries, rng))
    exact = reference.distances(samples, queries, metric, scale).astype(float)
    np.testing.assert_allclose(distances, np.take_along_axis(exact, rows, axis=1), 1e-14)
    exact = np.sort(exact if weights is None else exact[:, weights > 0])
    np.testing.assert_allclose(distances, exact[:, :k], 1e-14)
    assert all(len(set(row)) == k for row in rows.tolist())
    tolerance = 1e-15 * (np.abs(queries) / (1 if scale is None else scale)).sum(axis=1)
    assert (model.radius(queries) + tolerance >= distances[:, -1]).all()
    assert (model.count(queries) >= (exact <= exact[:, [k - 1]]).sum(axis=1)).all()
    logs = model.logpdf(queries)
    assert not np.isnan(logs).any()
    # Where no other distance is near the k-th, the textbook formula holds exactly.
    radius, d = exact[:, k - 1], samples.shape[1]
    is_near = np.abs(exact - radius[:, None]) <= (100 * tolerance + 1e-12 * radius)[:, None]
    is_untied = (is_near.sum(axis=1) == 1) & (radius > 100 * tolerance)
    np.testing.assert_allclose(model.radius(queries)[is_untied], radius[is_untied], 1e-14)
    assert (model.count(queries)[is_untied] == k).all()
    mass = k / len(kept) if weights is None else weights[rows].sum(axis=1) / weights.sum()
    log_unit_ball = {
        "euclidean": d / 2 * math.log(math.pi) - math.lgamma(d / 2 + 1),
        "chebyshev": d * math.log(2),
        "manhattan": d * math.log(2) - math.lgamma(d + 1),
    }[metric] + (0 if scale is None else np.log(scale).sum())
    with np.errstate(divide="ignore"):
        expected = np.log(mass) - log_unit_ball - d * np.log(radius)
    np.testing.assert_allclose(logs[is_untied], expected[is_untied], 1e-12, 1e-10)


def check_case(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    shrink_sizes(rng, monkeypatch)
    n = int(np.exp(rng.uniform(0, math.log(700))))
    d = pick(rng, 1, 1, 2, 2, 2, 3, 3, 4, 6, 11, 37)
    samples = draw(pick(rng, *SHAPES), n, d, rng)
    if rng.random() < 0.2:
        samples = samples[rng.integers(1 + n // 10, size=n)]
    queries = queries_for(samples, pick(rng, 1, 2, 9, 20, 70 if n * d < 500 else 5), rng)
    weights = pick(rng, None, None, rng.random(n), uneven_weights(n, rng) ** 5)
    if weights is not None and rng.random() < 0.3:
        weights[1:] *= rng.random(n - 1) < 0.5
    unit = pick(rng, 1.0, 0.1, 10 ** rng.uniform(-150, 150))
    offset = pick(rng, 0, 0, 1e4, -1.7e9)
    check = pick(rng, check_kde, check_kde, check_kde, check_domain, check_window, check_neighbours)
    samples, queries = (samples + offset) * unit, (queries + offset) * unit
    with trace_routes(*pick_routes(rng)) as resolved:
        check(rng, samples, queries, weights, unit, pick(rng, 1, 2, 3))
    return resolved


@pytest.mark.parametrize("first", range(FIRST, LAST, 200))
def test_campaign(first):
    seeds, resolved = range(first, min(first + 200, LAST)), Counter()
    for seed in seeds:
        with pytest.MonkeyPatch.context() as monkeypatch:
            try:
                resolved += check_case(seed, monkeypatch)
            except Exception as error:
                error.add_note(f"DENSEST_CAMPAIGN={seed}:{seed + 1}")
                raise
    if seeds == range(200):
        assert {"split", "adaptive_grid", "grid", "tilted_grid", "direct", "tree"} <= set(resolved)
        assert {"images", "product"} <= set(resolved)


@pytest.mark.parametrize("kernel", ["tophat", "epanechnikov"])
def test_a_compact_kernel_too_wide_for_its_height_to_be_a_double(kernel):
    samples = np.random.default_rng(0).normal(size=(40, 37))
    samples[:2] *= 1e13
    model, weights, rows = ds.KDE(1.0, kernel, adaptive="tails"), np.ones(40), np.arange(40)
    terms = (np.eye(37), kernel, weights, model.fit(samples).local_factors_)
    sums = model.logpdf(samples) + math.log(40)
    assert -np.inf < sums.min() < -800
    reference.assert_sum_within(sums, 1e-6, samples, samples, *terms)
    sums = model.loo_logpdf() + math.log(39)
    reference.assert_sum_within(sums, 1e-6, samples, samples, *terms, rows)
