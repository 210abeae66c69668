"""Confidence intervals for a kernel estimate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import densest as ds


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def terms_of(x, queries, stds):
    return stats.norm.pdf(queries[:, None], x, stds)


def limits_from(terms, peak, level=0.95):
    """From all terms at once: the beta distribution that matches a Dirichlet-weighted mean."""
    limits = []
    for extra, tail in ((0, (1 - level) / 2), (1, (1 + level) / 2)):
        values = np.column_stack([terms / peak, np.full(len(terms), extra)])
        mean, variance = values.mean(axis=1), values.var(axis=1) / (values.shape[1] + 1)
        total = mean * (1 - mean) / variance - 1
        limits.append(peak * stats.beta.ppf(tail, mean * total, (1 - mean) * total))
    return limits


@pytest.mark.parametrize("adaptive", [False, True])
def test_the_limits_are_those_of_the_terms(adaptive):
    x, queries = normal(200), np.linspace(-3, 3, 13)
    model = ds.KDE(0.3, adaptive=adaptive).fit(x)
    stds = 0.3 * model.local_factors_
    expected = limits_from(terms_of(x, queries, stds), stats.norm.pdf(0, scale=stds.min()), 0.9)
    assert_allclose(model.interval(queries, 0.9), expected, rtol=1e-4)


def test_with_terms_of_zero_and_the_peak_they_are_clopper_and_pearsons():
    low, high = ds.KDE(1.0).fit(np.repeat([0, 100], [7, 33])).interval([0, 50])
    for k, limits in zip((7, 0), np.transpose([low, high]), strict=True):
        expected = stats.binomtest(k, 40).proportion_ci(method="exact")
        assert_allclose(limits / stats.norm.pdf(0), expected, rtol=1e-4, atol=1e-200)


@pytest.mark.parametrize(("n", "tolerance"), [(100, 0.03), (3000, 0.25)])
def test_beside_a_bound_the_width_allows_for_the_images(n, tolerance):
    x, queries = np.random.default_rng(0).beta(0.3, 3, n), np.linspace(0, 0.3, 7)
    terms = terms_of(x, queries, 0.15) + terms_of(-x, queries, 0.15)
    low, high = ds.KDE(0.15, bounds=(0, None)).fit(x).interval(queries)
    peak = stats.norm.pdf(0, scale=0.15) * (1 + np.exp(-((queries / 0.15) ** 2)))
    expected = [limits_from(row[None], top) for row, top in zip(terms, peak, strict=True)]
    assert_allclose(high - low, np.diff(expected, axis=1).ravel(), rtol=tolerance)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_level_holds_in_simulation(is_weighted):
    queries, hits = np.array([0, 1, 2, 3, 4.5]), []
    # These weights turn a standard normal into one with a mean of 0.5.
    smoothed = stats.norm.pdf(queries, 0.5 * is_weighted, np.hypot(1, 0.4))
    for x in normal(400, 200):
        weights = np.exp(x / 2) if is_weighted else None
        low, high = ds.KDE(0.4).fit(x, None, weights).interval(queries, 0.9)
        hits.append((low <= smoothed) & (smoothed <= high))
    rates = np.mean(hits, axis=0)
    assert rates.min() > 0.86
    assert rates[:2].max() < (0.98 if is_weighted else 0.95)


def test_counts_act_as_repeated_rows_and_a_chain_as_fewer():
    x, counts, queries = normal(50), np.arange(1, 51), np.linspace(-2, 2, 5)
    expected = ds.KDE(0.3).fit(x.repeat(counts)).interval(queries)
    counted = ds.KDE(0.3).fit(x, None, counts, weight_kind="counts")
    assert_allclose(counted.interval(queries), expected, rtol=1e-4)
    chain = normal(400).repeat(10)
    widths = [
        np.ptp(ds.KDE(0.3).fit(chain, dependence=kind).interval(0.0)) for kind in ("serial", "none")
    ]
    assert widths[0] / widths[1] == pytest.approx(10**0.5, rel=0.25)


def test_logarithms_shapes_and_the_outside():
    X, queries = normal(100, 2), normal(3, 4, 2, seed=1)
    expected = ds.KDE(0.5).fit(X).interval(queries) / np.exp(queries.sum(axis=-1))
    model = ds.KDE(0.5, log=True).fit(np.exp(X))
    assert_allclose(model.interval(np.exp(queries)), expected, rtol=1e-4)
    assert_array_equal(model.interval([-1, 1]), [0, 0])
    low, high = ds.KDE(0.5).fit(X).interval([[1e300, 0], [30, 0], [6, 0]])
    assert ((low >= 0) & (low < 1e-15)).all()
    assert_allclose(high, (1 - 0.025 ** (1 / 100)) / (2 * np.pi * 0.25), rtol=1e-4)


def test_bad_intervals():
    with pytest.raises(ValueError, match="level must be above 0"):
        ds.KDE(1.0).fit([0, 1]).interval(0, 95)
    with pytest.raises(ValueError, match="interval needs kernel='gaussian'"):
        ds.KDE(1.0, "tophat").fit([0, 1]).interval(0)


@pytest.mark.parametrize("count", [999, 1000, 175_500 - 999, 175_500 - 1000])
def test_limits_where_scipys_inverse_fails(count):
    model = ds.ParzenWindow(1.0).fit([0, 9], None, [count, 175_500 - count], weight_kind="counts")
    low, high = model.interval(0)
    tails = stats.binom.sf(count - 1, 175_500, low), stats.binom.cdf(count, 175_500, high)
    assert_allclose(tails, 0.025, rtol=1e-5)


def test_a_long_call_gives_each_query_the_interval_that_a_short_one_does():
    rng = np.random.default_rng(0)
    model, queries = ds.KDE(0.3, rtol=1e-10).fit(rng.normal(size=500)), rng.normal(size=25_000)
    long, short = model.interval(queries), model.interval(queries[::250])
    np.testing.assert_allclose(np.asarray(long)[:, ::250], short, rtol=1e-5)
