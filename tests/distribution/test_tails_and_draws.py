"""cdf, sf, ppf and sample of KDE, against closed forms in high precision."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import KERNELS, PROFILES, radius_and_log_peak
from scipy import integrate, stats

import densest as ds

SHAPES = {
    "plain": {},
    "above": {"bounds": (1, None)},
    "below": {"bounds": (None, 3)},
    "between": {"bounds": (1, 3)},
    "periodic": {"bounds": (1, 3), "period": 2},
    "logged": {"log": True},
    "logged between": {"log": True, "bounds": (1, 3)},
}
X, WEIGHTS = np.array([1.0, 1.2, 1.25, 2.1, 2.9]), np.array([1.0, 3, 2, 0.5, 1e-3])


def kernel_cdf(kernel, u):
    if kernel == "gaussian":
        return mpmath.ncdf(u)
    if kernel == "exponential":
        half = mpmath.exp(-mpmath.sqrt(2) * abs(u)) / 2
        return half if u < 0 else 1 - half
    u = min(max(u / mpmath.sqrt(3 if kernel == "tophat" else 5), -1), 1)
    return (u + 1) / 2 if kernel == "tophat" else (2 + 3 * u - u**3) / 4


def mass_between(model, a, b):
    """The plain density's mass over the images of [a, b]."""
    scale = mpmath.log if model.log else mpmath.mpf
    low, high = (end and scale(end) for end in model.bounds or (None, None))
    a = (-mpmath.inf if low is None else low) if a is None else scale(a)
    b = (mpmath.inf if high is None else high) if b is None else scale(b)
    factors = getattr(model, "local_factors_", np.ones(len(X)))
    spans, wall = [(a, b)], high if low is None else low
    if wall is not None and not model.period:
        spans.append((2 * wall - b, 2 * wall - a))
    if low is not None and high is not None:
        cycle = len(spans) * (high - low)
        turns = 1 + int(20 * model.bandwidth * factors.max() / cycle)
        spans = [(p + k * cycle, q + k * cycle) for p, q in spans for k in range(-turns, turns + 1)]
    total = 0
    for centre, weight, h in zip(map(scale, X), WEIGHTS, model.bandwidth * factors, strict=True):
        for p, q in spans:
            p, q = (centre - q, centre - p) if p > centre else (p - centre, q - centre)
            total += weight * (kernel_cdf(model.kernel, q / h) - kernel_cdf(model.kernel, p / h))
    return float(total / WEIGHTS.sum())


@pytest.mark.parametrize("kernel", ["gaussian", "exponential", "tophat", "epanechnikov"])
@pytest.mark.parametrize("shape", SHAPES)
def test_both_tails_keep_their_relative_accuracy(kernel, shape):
    x = [1 + 1e-13, 1 + 1e-5, 1.004, 1.6, 2.97, 3 - 1e-11]
    for h, adaptive in [(0.01, False), (0.15, True)]:
        model = ds.KDE(h, kernel, adaptive=adaptive, **SHAPES[shape]).fit(X, sample_weight=WEIGHTS)
        with mpmath.workdps(35):
            assert_allclose(model.cdf(x), [mass_between(model, None, at) for at in x], rtol=1e-6)
            assert_allclose(model.sf(x), [mass_between(model, at, None) for at in x], rtol=1e-6)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("shape", SHAPES)
def test_ppf_and_sample_agree_with_cdf(kernel, shape):
    model = ds.KDE(0.3, kernel, adaptive=True, **SHAPES[shape]).fit(X, sample_weight=WEIGHTS)
    shares = np.array([1e-7, 0.01, 0.3, 0.5])
    assert_allclose(model.cdf(model.ppf(shares)), shares, rtol=2e-6)
    assert_allclose(model.sf(model.ppf(1 - shares)), shares, rtol=2e-6)
    draws, (low, high) = model.sample(3000, random_state=0)[:, 0], model.ppf([0, 1])
    assert low <= draws.min() <= draws.max() <= high
    assert stats.kstest(draws, model.cdf).pvalue > 1e-4
    x = np.linspace(1.1, 2.8, 2001)
    assert_allclose(np.diff(model.cdf(x[[0, -1]])), integrate.trapezoid(model.pdf(x), x), rtol=1e-3)


def test_far_tails():
    model = ds.KDE("scott").fit([-1, 0, 1])
    assert_allclose([model.sf(10), model.cdf(-10)], 5.9626e-30, rtol=1e-4)
    assert_allclose(model.cdf(model.ppf([1e-300, 1e-30])), [1e-300, 1e-30], rtol=1e-6)
    assert_array_equal(model.cdf([-np.inf, -1e300, 1e300, np.inf]), [0, 0, 1, 1])
    assert_array_equal(model.sf([-np.inf, np.inf]), [1, 0])
    assert_array_equal(model.ppf([0, 1]), [-np.inf, np.inf])


def test_a_kernel_wider_than_its_bounds_is_uniform():
    model, x = ds.KDE(20.0, bounds=(0, 1)).fit([0.2]), np.array([1e-200, 0.3, 0.9])
    assert_allclose([model.cdf(x), model.ppf(x)], [x, x], rtol=1e-6)
    assert_allclose(model.sf(x), 1 - x, rtol=1e-6)


def test_ppf_across_a_gap_and_to_an_outlier():
    model = ds.KDE(0.1, "epanechnikov").fit([0, 1e12])
    assert_allclose(model.ppf([0.25, 0.75]), [0, 1e12], atol=1e-3, rtol=0)
    assert_allclose(model.ppf([0, 1]), [-(0.05**0.5), 1e12 + 0.05**0.5], rtol=1e-15)


def test_shapes_and_refusals():
    model = ds.KDE(1.0).fit(pd.DataFrame({"a": X}))
    for call in (model.cdf, model.sf, model.ppf):
        assert np.ndim(call(0.5)) == 0
        assert call(np.full((3, 1), 0.5)).shape == (3,)
        assert call(np.full((2, 3), 0.5)).shape == (2, 3)
        assert call([]).shape == (0,)
        with pytest.raises(ValueError, match="NaN at position 1"):
            call([0.5, np.nan])
    assert model.cdf(pd.DataFrame({"a": [np.inf]})) == 1
    with pytest.raises(ValueError, match="fitted on"):
        model.cdf(pd.DataFrame({"b": [1.0]}))
    with pytest.raises(ValueError, match="from 0 to 1"):
        model.ppf(50)
    with pytest.raises(ValueError, match="marginal"):
        ds.KDE(1.0).fit([[0, 0]]).cdf(0)
    with pytest.raises(ValueError, match="not fitted"):
        ds.KDE().sample()


@pytest.mark.parametrize("kernel", KERNELS)
def test_draws_have_the_kernels_covariance_and_profile(kernel):
    covariance = np.array([[2, 1, 0], [1, 1, 0], [0, 0, 0.5]])
    draws = ds.KDE(covariance, kernel).fit([[0, 0, 0]]).sample(20_000, random_state=0)
    assert_allclose(np.cov(draws.T), covariance, atol=0.08)
    if kernel in PROFILES:
        radii = np.sqrt((draws @ np.linalg.inv(covariance) * draws).sum(axis=1))
        r = np.linspace(0, 1, 2001)
        mass = integrate.cumulative_trapezoid(r**2 * PROFILES[kernel](r).astype(float), initial=0)
        shares = np.interp(radii / float(radius_and_log_peak(kernel, 3)[0]), r, mass / mass[-1])
        assert stats.kstest(shares, "uniform").pvalue > 1e-3


def test_draws_are_seeded_and_independent():
    model = ds.KDE(1e-3).fit([0, 1], sample_weight=[1, 3])
    assert (model.sample().shape, model.sample(0).shape) == ((1, 1), (0, 1))
    assert_array_equal(model.sample(5, 7), model.sample(5, np.random.default_rng(7)))
    legacy = np.random.RandomState(0)
    assert (model.sample(5, legacy) != model.sample(5, legacy)).all()
    draws = model.sample(10_000, 0)[:, 0]
    assert_allclose([draws[:5000].mean(), draws[5000:].mean()], 0.75, atol=0.025)
    with pytest.raises(ValueError, match="n_samples"):
        model.sample(-1)
    with pytest.raises(TypeError, match="random_state"):
        model.sample(1, "seed")


def test_quantiles_stay_inside_the_period():
    model = ds.KDE(2.0, period=24).fit([23.0])
    assert_array_equal(model.ppf([0, 1]), [0, np.nextafter(24, 0)])
    assert_array_equal(model.cdf([-1, 0, 24, 25]), [0, 0, 1, 1])
