"""The rules on frequency tables and chains."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import densest as ds


@pytest.mark.parametrize("rule", ["auto", "scott", "lscv", "mlcv"])
@pytest.mark.parametrize("d", [1, 2])
def test_a_frequency_table_gets_the_bandwidth_of_its_rows(rule, d):
    X = np.random.default_rng(0).normal(size=(1000, d)).round(1)
    rows, counts = np.unique(X, axis=0, return_counts=True)
    tally = ds.KDE(rule).fit(rows, sample_weight=counts, weight_kind="counts")
    assert_allclose(tally.covariance_.diagonal(), ds.KDE(rule).fit(X).covariance_.diagonal(), 0.01)


def test_a_serial_chain_predicts_new_states_better():
    rng, memory = np.random.default_rng(0), 0.99
    chain = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(5000, 3)), axis=0)
    new = rng.normal(size=(2000, 3))
    serial, independent = (
        ds.KDE().fit(chain, dependence=each).logpdf(new).mean() for each in ("serial", "none")
    )
    assert serial > independent + 0.2
