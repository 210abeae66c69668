"""Each worked example runs, and finds what docs/examples.md says it finds."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: plt.gcf().canvas.draw())
    yield lambda name: runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    plt.close("all")


def test_scatter(run):
    found = run("scatter")
    typical, plausible, odd = found["coverage"]
    assert typical < 0.5 < plausible < 0.9 < 0.99 < odd


def test_anomalies(run):
    found = run("anomalies")
    diamonds, at_fault = found["diamonds"], found["at_fault"]
    assert set(diamonds.index[diamonds["depth"] == 0]) <= set(at_fault.index)
    assert found["suspects"].duplicated().any()
    assert set(at_fault[found["suspects"].query("depth == 0 < length").index]) == {"depth"}


def test_drift(run):
    found = run("drift")
    assert found["p_values"]["dearer"] < 0.05 < found["p_values"]["steady"]
    assert found["without"].idxmin() == "price"


def test_posterior(run):
    found = run("posterior")
    # The same posterior by quadrature over both τ and the mean effect.
    tau, mean = np.linspace(0.02, 39.98, 1000), np.linspace(-60, 80, 141)
    spread = np.hypot(found["error"], tau[:, None, None])
    density = stats.norm.pdf(found["effect"], mean[:, None], spread).prod(axis=2).sum(axis=1)
    # It falls from τ = 0, so its densest 90% starts there.
    exact = np.interp([0, 0.5, 0.9], density.cumsum() / density.sum(), tau + 0.02)
    assert_allclose([found[name] for name in ("low", "median", "high")], exact, atol=0.15)
    assert 0 <= found["mode"] < 1.5  # the exact density is flat to 2% there
    assert found["draws"].min() >= 0


def test_classifier(run):
    assert run("classifier")["accuracy"] > 0.95


def test_messy_table(run):
    found = run("messy_table")
    assert found["draws"].dtypes.equals(found["penguins"].dtypes)
    assert not found["filled"].isna().any(axis=None)
    assert 0.8 < found["share_inside"] < 0.98
    assert np.median(found["high"] - found["low"]) < 1300  # half the range without the other cells


def test_hot_spots(run):
    spots = run("hot_spots")["spots"][["latitude", "longitude"]]
    greece, honshu = (39, 22), (37, 141)
    assert_allclose(spots[:2], [greece, honshu], atol=2)
