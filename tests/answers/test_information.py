"""Entropy, mutual information and divergence, against closed forms."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import densest as ds

N, TOLERANCE = 40_000, 0.03
DATA = Path(__file__).parents[2] / "examples" / "data"
CORRELATED = np.array([[1, 0.8, 0.3], [0.8, 1, 0.5], [0.3, 0.5, 1]])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["exact", "rounded"])
def record(request):
    """Leaves a table as it is, or rounds it to a quarter of its spread (or of another's)."""

    def rounded(X, like=None):
        steps = (X if like is None else like).std(axis=0) / 4
        return np.round(X / steps) * steps

    return rounded if request.param == "rounded" else lambda X, like=None: X


def normal(rng, covariance, n=N):
    return rng.multivariate_normal(np.zeros(len(covariance)), covariance, n)


def log_determinant(matrix):
    return np.linalg.slogdet(matrix)[1]


@pytest.mark.parametrize("d", [1, 2, 3])
def test_entropy_of_a_normal(d, rng, record):
    covariance = CORRELATED[:d, :d]
    expected = stats.multivariate_normal(cov=covariance).entropy()
    assert ds.entropy(record(normal(rng, covariance))) == pytest.approx(expected, abs=TOLERANCE)


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("law", [stats.uniform(), stats.expon(), stats.t(5)], ids=["U", "E", "t"])
def test_entropy_with_bounds_and_long_tails(law, d, rng, record):
    X = record(law.rvs((N, d), random_state=rng))
    assert ds.entropy(X) == pytest.approx(d * law.entropy(), abs=TOLERANCE)


@pytest.mark.parametrize("correlation", [0, 0.6, 0.9])
def test_information_between_two_normals(correlation, rng, record):
    x, y = record(normal(rng, [[1, correlation], [correlation, 1]])).T
    expected = -np.log1p(-(correlation**2)) / 2
    assert ds.mutual_information(x, y) == pytest.approx(expected, abs=TOLERANCE)


def test_information_of_two_columns_about_a_third(rng, record):
    X = record(normal(rng, CORRELATED))
    expected = (log_determinant(CORRELATED[1:, 1:]) - log_determinant(CORRELATED)) / 2
    assert ds.mutual_information(X[:, 1:], X[:, 0]) == pytest.approx(expected, abs=TOLERANCE)


@pytest.mark.parametrize("labels", [["a", "b"], [0, 1], [False, True]])
def test_information_about_labels(labels, rng, record):
    codes = rng.integers(2, size=N)
    x = record(rng.normal(2.0 * codes))

    def minus_p_log_p(x):
        p = (stats.norm.pdf(x) + stats.norm.pdf(x, 2)) / 2
        return -p * np.log(p)

    expected = integrate.quad(minus_p_log_p, -10, 12)[0] - stats.norm.entropy()
    found = ds.mutual_information(x, np.array(labels)[codes])
    assert found == pytest.approx(expected, abs=TOLERANCE)


def test_information_between_labels_is_that_of_their_table(rng):
    table = np.array([[0.3, 0.1, 0.05], [0.05, 0.2, 0.3]])
    first, second = np.divmod(rng.choice(6, 10_000, p=table.ravel()), 3)
    expected = stats.entropy(table.ravel(), np.outer(table.sum(1), table.sum(0)).ravel())
    found = ds.mutual_information(first.astype(str), second.astype(str))
    assert found == pytest.approx(expected, abs=TOLERANCE)


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (0.9, 1), (0.3, 1.4)])
def test_divergence_between_normals(shift, scale, d, rng, record):
    P = rng.normal(size=(N, d))
    Q = rng.normal(shift * np.eye(d)[0], scale, (N, d))
    expected = d * np.log(scale) + (d + shift**2) / (2 * scale**2) - d / 2
    assert ds.kl_divergence(record(P), record(Q, P)) == pytest.approx(expected, abs=TOLERANCE)


def test_divergence_between_tables_of_unequal_length(rng):
    short, long = rng.normal(size=4000), rng.normal(0.6, size=N)
    assert ds.kl_divergence(short, long) == pytest.approx(0.18, abs=0.05)
    assert ds.kl_divergence(long, short) == pytest.approx(0.18, abs=0.05)


def test_halves_of_a_real_table_do_not_diverge():
    diamonds = pd.read_csv(DATA / "diamonds.csv").sample(frac=1, random_state=0)
    assert abs(ds.kl_divergence(diamonds[::2], diamonds[1::2])) < 0.05


def test_repeated_rows_are_not_taken_for_structure(rng):
    X, other = rng.normal(size=(2, 8000, 2))
    repeated = X.repeat(rng.integers(1, 6, len(X)), axis=0)
    assert ds.entropy(repeated) == pytest.approx(2 * stats.norm.entropy(), abs=0.05)
    assert abs(ds.mutual_information(*repeated.T)) < 0.05
    assert abs(ds.kl_divergence(repeated, other)) < 0.05


def all_three(P, Q, **options):
    return np.array(
        [
            ds.entropy(P, **options),
            ds.mutual_information(P[:, :2], P[:, 2], **options),
            ds.kl_divergence(P, Q, **options),
        ]
    )


def test_units_order_and_threads_change_nothing(rng, record):
    P, Q = np.split(record(normal(rng, CORRELATED, 2000)), 2)
    expected, units = all_three(P, Q), np.array([1e-150, 7, 1e120])
    assert (all_three(P, Q, n_threads=1) == expected).all()
    assert_allclose(all_three(rng.permutation(P), Q[::-1]), expected, atol=1e-9)
    jacobian = [np.log(units).sum(), 0, 0]
    assert_allclose(all_three((P + 5) * units, (Q + 5) * units) - jacobian, expected, atol=1e-6)


def test_frames_are_matched_by_name_and_may_hold_labels_and_dates():
    penguins = pd.read_csv(DATA / "penguins.csv").sample(frac=1, random_state=0)
    penguins["day"] = pd.Timestamp("2008-01-01") + pd.to_timedelta(penguins.index % 90, "D")
    P, Q = penguins[::2], penguins[1::2]
    expected = ds.kl_divergence(P, Q)
    assert abs(expected) < 0.15
    assert ds.kl_divergence(P, Q[Q.columns[::-1]]) == expected
    assert ds.kl_divergence(pl.from_pandas(P), Q) == expected
    assert ds.kl_divergence(P[P["species"] == "Gentoo"], Q) > 0.7


X = np.random.default_rng(0).normal(size=(100, 2))
FRAME = pd.DataFrame(X, columns=["a", "b"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ds.entropy(X[:4]), r"4 row\(s\), but k=4"),
        (lambda: ds.mutual_information(*X[:3].T), r"3 row\(s\), but k=4"),
        (lambda: ds.kl_divergence(X, X[:2]), r"Q has 2 row\(s\)"),
        (lambda: ds.entropy(FRAME.assign(b=1.0)), "same value in column 'b'"),
        (lambda: ds.mutual_information(X, np.ones(100)), "same value in .* of Y"),
        (lambda: ds.kl_divergence(FRAME.assign(b=1), FRAME.assign(b=1)), "same value in .*'b'"),
        (lambda: ds.entropy(FRAME.assign(b=2 * FRAME["a"])), "minus infinity.*collinear"),
        (lambda: ds.entropy(np.maximum(X[:, 0], 0)), "minus infinity.*one exact value"),
        (lambda: ds.mutual_information(X, X[1:]), "100 row.*but Y has 99"),
        (lambda: ds.mutual_information(FRAME["a"], FRAME["b"][::-1]), "order"),
        (lambda: ds.kl_divergence(X, X[:, 0]), "P has 2 column.*Q has 1"),
        (lambda: ds.kl_divergence(FRAME, FRAME.rename(columns={"b": "c"})), "same columns"),
        (lambda: ds.kl_divergence(FRAME, FRAME.assign(b="x")), "P holds numbers but Q holds"),
        (lambda: ds.kl_divergence(X, np.where(X > 2, np.nan, X)), "Q contains a missing value"),
        (lambda: ds.entropy(X, k=0), "k must be"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
