"""The measure of quality, against closed forms."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import densest as ds
from benchmarks.quality import known, real


def exact_ise(truth, sample, covariance):
    """The integral of the product of two normals is a normal at the difference of their means."""

    def product(differences, total):
        return multivariate_normal(cov=total).pdf(differences).mean()

    parts = list(zip(truth.weights, truth.normals, strict=True))
    own = product((sample[:, None] - sample).reshape(-1, sample.shape[1]), 2 * covariance)
    cross = sum(w * product(sample - a.mean, covariance + a.cov) for w, a in parts)
    true = sum(v * w * product(a.mean - b.mean, a.cov + b.cov) for v, a in parts for w, b in parts)
    return own - 2 * cross + true


@pytest.mark.parametrize("h", [0.05, 0.2, 0.8])
def test_squared_error_matches_its_closed_form(h):
    one = list(known.marron_wand(300, repeats=1))[9]
    two = list(known.wand_jones(300, repeats=1))[8]
    for case, tolerance in (one, 1e-4), (two, 0.04):
        exact = exact_ise(case.truth, case.sample, h * h * np.eye(case.sample.shape[1]))
        assert case.ise(ds.KDE(h).fit(case.sample)) == pytest.approx(exact, rel=tolerance)


def test_the_truth_has_no_error():
    for case in known.tails(50, repeats=1):
        assert case.ise(case.truth) == case.kl(case.truth) == 0


def test_rounding_steps():
    np.testing.assert_allclose(real.rounding_steps(np.array([0.5, 0.7, 0.7, 1.3])), 0.2)
    np.testing.assert_allclose(real.rounding_steps(np.array([0, 0, 1, 3.14159])), [1, 1, 0, 0])


def test_the_unseen_bucket_is_refused():
    with pytest.raises(ValueError, match="buckets"):
        next(real.columns([3]))
