"""The generic algorithms, on functions whose answers are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from densest._stats.levels import SampleRanks
from densest._stats.modes import local_maxima
from densest._stats.quantiles import invert_tails

SHARES = np.array([1e-100, 1e-30, 1e-9, 0.01, 0.3, 0.5, 0.77, 1 - 1e-9, 1 - 2e-16])


@pytest.mark.parametrize(
    "law", [stats.norm(3, 1e-3), stats.t(1), stats.expon(), stats.beta(0.5, 2), stats.t(3)]
)
def test_inversion_reaches_both_tails(law):
    def tail(x, upper):
        return law.sf(x) if upper else law.cdf(x)

    nodes = np.linspace(*law.ppf([0.01, 0.99]), 50)
    with np.errstate(over="ignore"):
        found = invert_tails(SHARES, tail, law.pdf, nodes, law.support())
    lower = SHARES <= 0.5
    assert_allclose(law.cdf(found[lower]), SHARES[lower], rtol=1e-7)
    assert_allclose(law.sf(found[~lower]), 1 - SHARES[~lower], rtol=1e-7)


def bumps(centres):
    def log_gradient(points):
        offsets = centres - points[:, None]
        terms = -(offsets**2).sum(axis=2) / 2
        shares = special.softmax(terms, axis=1)
        return special.logsumexp(terms, axis=1), (shares[:, :, None] * offsets).sum(axis=1)

    return log_gradient


def test_a_start_on_a_saddle_reaches_the_maxima_on_both_sides():
    found = local_maxima(bumps(np.array([[-4.0, 0], [4, 0]])), np.zeros((1, 2)), np.eye(2))
    assert_allclose(found, [[-4, 0], [4, 0]], atol=1e-7)


def test_a_maximum_without_curvature_is_found_once():
    starts = np.linspace(-3, 3, 20)[:, None]
    found = local_maxima(bumps(np.array([[-1.0], [1]])), starts, np.eye(1))
    assert_allclose(found, [[0]], atol=5e-3)


def test_a_plateau_gives_one_point():
    centres = np.arange(-50.0, 51)[:, None] / 2
    assert len(local_maxima(bumps(centres), centres[40:60], np.eye(1))) == 1


def test_levels_are_weighted_quantiles():
    values, coverage = np.log([1.0, 4, 2, 3]), np.array([0.25, 0.5, 0.51])
    assert_allclose(SampleRanks(values).log_levels(coverage), np.log([4, 3, 2]))
    weighted = SampleRanks(values, np.array([7.0, 1, 1, 1]))
    assert_allclose(weighted.log_levels(coverage), np.log([2, 1, 1]))
    assert_allclose(weighted.coverage(np.log([5, 4, 2.5, 1, 0.5])), [0, 0, 0.2, 0.3, 1])
