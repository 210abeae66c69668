"""Results that come from SciPy's inverse functions, against mpmath's forward ones."""

import mpmath
import numpy as np
import pytest

import densest as ds
from densest._stats.levels import GaussianRanks, StudentRanks

SHARES = np.array([1e-9, 0.05, 0.5, 0.95, 1 - 1e-9])
WIDTHS = [1, 2, 3, 40, 1998, 2000, 4096]  # the inverse beta function has failed at 2000 / 2


def assert_shares(found):
    tails = np.minimum(SHARES, 1 - SHARES)
    assert (np.abs(np.array(found, float) - SHARES) <= 1e-5 * tails).all()


@pytest.mark.parametrize("d", WIDTHS)
def test_levels_of_a_gaussian(d):
    half_squares = -GaussianRanks(0.0, d).log_levels(SHARES)
    assert_shares([mpmath.gammainc(d / 2, 0, x, regularized=True) for x in half_squares])


@pytest.mark.parametrize("dof", [3.5, 2000.0])
@pytest.mark.parametrize("d", WIDTHS)
def test_levels_of_students_t(d, dof):
    log_outer = StudentRanks(0.0, d, dof).log_levels(SHARES) * 2 / (dof + d)
    with mpmath.workdps(30):
        inner = [-mpmath.expm1(each) for each in log_outer]
        assert_shares([mpmath.betainc(d / 2, dof / 2, 0, x, regularized=True) for x in inner])


def test_quantiles_of_a_gaussian():
    model = ds.Gaussian().fit([-1.0, 1.0])
    assert_shares([mpmath.ncdf(x / model.covariance_.item() ** 0.5) for x in model.ppf(SHARES)])
