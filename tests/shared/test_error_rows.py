"""An error about one row has that row, as the caller counts it, in a field."""

import pickle

import numpy as np
import pytest

import densest as ds

ROW = 7
X = np.random.default_rng(0).uniform(0.1, 0.9, (40, 2))
Y = np.arange(40) % 2
WEIGHTS = np.where(np.arange(40) < 3, 0.0, 1.5)  # the dropped rows still count in a row's number


def spoilt(values, bad, column=1):
    values = values.astype(float if isinstance(bad, float) else object)
    values[(ROW, column)[: values.ndim]] = bad
    return values


CALLS = {
    "NaN": (lambda: ds.KDE().fit(spoilt(X, np.nan), sample_weight=WEIGHTS), 1),
    "counting pass": (lambda: ds.Histogram(3, range=(0, 1)).fit(spoilt(X, np.inf)), 1),
    "query": (lambda: ds.Gaussian().fit(X).pdf(spoilt(X, np.nan)), 1),
    "bounds": (lambda: ds.KDE(bounds=(0, 1)).fit(spoilt(X, 2.0), sample_weight=WEIGHTS), 1),
    "logarithm": (lambda: ds.KDE(log=True).fit(spoilt(X, -1.0), sample_weight=WEIGHTS), 1),
    "one class": (lambda: ds.BayesClassifier(ds.KDE(log=True)).fit(spoilt(X, -1.0), Y, WEIGHTS), 1),
    "latitude": (lambda: ds.SphericalKDE().fit(spoilt(X, 91.0, 0), sample_weight=WEIGHTS), 0),
    "weight": (lambda: ds.GaussianMixture().fit(X, sample_weight=spoilt(WEIGHTS, -1.0)), None),
    "label": (lambda: ds.KNNClassifier().fit(X, spoilt(Y, np.nan)), None),
    "text": (lambda: ds.KDE().fit(spoilt(X, "high")), None),
    "mask": (lambda: ds.KDE().fit(np.ma.masked_invalid(spoilt(X, np.nan))), None),
}


@pytest.mark.parametrize(("call", "column"), CALLS.values(), ids=CALLS)
def test_the_error_has_the_callers_row(call, column):
    with pytest.raises(ValueError, match=rf"row {ROW}\b") as caught:
        call()
    error = caught.value
    assert error.row == ROW
    assert column is None or error.column == column
    copy = pickle.loads(pickle.dumps(error))  # as from a worker
    assert (type(copy), str(copy), copy.row) == (type(error), str(error), ROW)
