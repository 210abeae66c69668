"""`OutlierDetector`: its calibration, its screening of one table, and its explanations."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from auto_tables import messy_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import is_outlier_detector
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import densest as ds

DENSITIES = [
    None,
    ds.KDE(),
    ds.KDE("scott", "epanechnikov"),
    ds.KNNDensity(5),
    ds.ParzenWindow(),
    ds.Histogram(6),
    ds.Gaussian(),
    GaussianMixture(2, random_state=0),
]


def related(n, seed=0, d=4):
    """Columns in mixed units that share one factor."""
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(n, 1)) + 0.3 * rng.normal(size=(n, d))) * 3.0 ** (np.arange(d) % 4)


def mixed(n, seed=0):
    rng = np.random.default_rng(seed)
    is_large = rng.random(n) < 0.4
    size = rng.normal(10 * is_large)
    return pd.DataFrame(
        {
            "kind": np.where(is_large, "large", "small"),
            "size": size,
            "weight": np.exp(size / 5 + rng.normal(0, 0.05, n)),
            "rain": np.maximum(rng.normal(size=n), 0),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(365, size=n), "D"),
        },
        index=np.arange(n)[::-1],
    )


@pytest.fixture(scope="module")
def of_mixed():
    table = mixed(600)
    table.loc[table.index[::10], "weight"] = np.nan
    return ds.OutlierDetector(false_alarm=0.05).fit(table)


@pytest.mark.parametrize("density", DENSITIES, ids=repr)
def test_false_alarms_are_as_asked_with_any_density(density):
    X, new = related(3000), related(10_000, 1)
    detector = ds.OutlierDetector(density).fit(X)
    is_flagged, p_values = detector.predict(new) == -1, detector.p_values(new)
    assert 0.005 < is_flagged.mean() < 0.015
    assert_array_equal(is_flagged, p_values < 0.01)
    assert_array_equal(is_flagged, detector.decision_function(new) < 0)
    assert detector.predict(np.full((1, 4), 1e4)) == -1
    assert not hasattr(density, "n_features_in_")


def test_a_wide_table_where_each_row_is_its_own_peak():
    X, new = related(1000, d=40), related(3000, 1, d=40)
    detector = ds.OutlierDetector(ds.KDE(), false_alarm=0.1)
    assert np.mean(detector.fit_predict(X) == -1) == pytest.approx(0.1, abs=0.002)
    assert np.mean(detector.predict(new) == -1) == pytest.approx(0.1, abs=0.03)
    assert_allclose(detector.p_values(X), detector.training_p_values_, atol=2e-3)


def test_p_values_are_those_of_the_true_density():
    X, new = np.random.default_rng(0).normal(size=(2, 4000, 3))
    expected = stats.chi2(3).sf((new**2).sum(axis=1))
    assert_allclose(ds.OutlierDetector(ds.Gaussian()).fit(X).p_values(new), expected, atol=0.06)


def test_few_rows_still_flag_a_gross_outlier():
    detector = ds.OutlierDetector().fit(related(30))
    assert np.mean(detector.predict(related(1000, 1)) == -1) < 0.03
    assert detector.predict([0, 0, 0, 1e4]) == -1


@pytest.mark.parametrize("density", [None, ds.KDE(), ds.KNNDensity(3, scale="std")], ids=repr)
@pytest.mark.parametrize("decimals", [1, 12])
def test_copies_do_not_vouch_for_each_other(density, decimals):
    X = np.vstack([related(800).round(decimals), [[2, -6, 18, -54]] * 6])
    p_values = ds.OutlierDetector(density).fit(X).training_p_values_
    assert p_values[800:].max() < p_values[:800].min()


def test_a_table_of_repeats_is_calibrated_for_new_rows():
    X = related(700).repeat(8, axis=0)
    detector = ds.OutlierDetector(ds.KDE(), false_alarm=0.1).fit(X)
    assert np.mean(detector.predict(related(3000, 1)) == -1) == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("as_tally", [False, True])
def test_common_rows_of_a_discrete_table_are_normal(as_tally):
    tally = pd.DataFrame({"a": list("xxyyz"), "b": list("uvuvu")})
    counts = np.array([500, 300, 150, 48, 2])
    detector = ds.OutlierDetector()
    if as_tally:
        detector.fit(tally, sample_weight=counts, weight_kind="counts")
    else:
        detector.fit(tally.loc[tally.index.repeat(counts)])
    assert detector.predict(tally).tolist() == [1, 1, 1, 1, -1]
    assert detector.predict({"a": "new", "b": "u"}) == -1


def test_weights_say_which_rows_are_normal():
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(-6, 6, 4000), np.nan)
    weights = np.nan_to_num(stats.norm.pdf(x))
    detector = ds.OutlierDetector(ds.Gaussian()).fit(x, sample_weight=weights)
    assert_allclose(detector.p_values([1, 2, 3]), 2 * stats.norm.sf([1, 2, 3]), rtol=0.2)
    assert np.isnan(detector.training_p_values_).tolist() == [False] * 4000 + [True]


def test_a_chain_is_calibrated_for_another_chain():
    from scipy.signal import lfilter

    X, new = lfilter([1], [1, -0.97], np.random.default_rng(0).normal(size=(2, 6000, 3)), axis=1)
    detector = ds.OutlierDetector(ds.KNNDensity(3), false_alarm=0.1)
    assert 0.05 < np.mean(detector.fit(X, dependence="serial").predict(new) == -1) < 0.15


@pytest.mark.parametrize("density", [ds.KDE(), ds.Gaussian()], ids=repr)
def test_the_only_row_that_varies_a_column_is_found(density):
    X = np.column_stack([related(200), np.arange(200) == 7])
    assert ds.OutlierDetector(density).fit(X).training_p_values_.argmin() == 7


@pytest.mark.parametrize("missing", [[], ["weight"], ["size", "day"], ["kind", "rain", "weight"]])
def test_rows_with_missing_cells_are_calibrated_too(of_mixed, missing):
    new = mixed(3000, 1).assign(**dict.fromkeys(missing))
    assert np.mean(of_mixed.predict(new) == -1) == pytest.approx(0.05, abs=0.025)


def test_a_common_category_on_its_own_is_not_unusual(of_mixed):
    assert (
        of_mixed.p_values(mixed(30).assign(size=None, weight=None, rain=None, day=None)).min() > 0.3
    )


def test_a_row_without_cells_is_not_unusual(of_mixed):
    row = dict.fromkeys(mixed(1).columns)
    assert of_mixed.p_values(row) > 0.99
    assert of_mixed.explain(row) == dict.fromkeys(row, 0)


def test_units_and_the_order_of_rows_do_not_matter():
    table, new = mixed(200), mixed(50, 1)
    new.loc[::3, "size"] = np.nan

    def rescaled(frame):
        return frame.assign(size=frame["size"] * 1024, rain=frame["rain"] / 4096)

    first, second = ds.OutlierDetector().fit(table), ds.OutlierDetector().fit(rescaled(table))
    assert_allclose(second.p_values(rescaled(new)), first.p_values(new), atol=1e-4)
    assert_allclose(second.explain(rescaled(new)), first.explain(new), atol=1e-3)
    X, detector = related(300), ds.OutlierDetector(ds.Gaussian())
    expected = detector.fit(X).training_p_values_
    assert_allclose(detector.fit(X[::-1]).training_p_values_[::-1], expected, atol=1e-9)


@pytest.mark.parametrize("density", [*DENSITIES[:2], *DENSITIES[-2:]], ids=repr)
def test_explain_points_at_a_cell_that_is_ordinary_for_its_column(density):
    X, new = related(600), related(1000, 1)
    new = new[abs(new[:, 0]) > 1.2][:100]
    columns = np.arange(100) % 4
    new[np.arange(100), columns] *= -1
    found = ds.OutlierDetector(density).fit(X).explain(new).argmax(axis=1)
    assert np.mean(found == columns) >= 0.95


@pytest.mark.parametrize("density", [ds.Gaussian(), GaussianMixture(1)], ids=["exact", "numeric"])
def test_a_surprise_is_half_the_squared_conditional_score_less_its_median(density):
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 6], [6, 100]], 5000)
    scores = np.array([2 - 0.06 * -5, -5 - 6 * 2]) / [0.8, 8]
    found = ds.OutlierDetector(density).fit(X).explain([2, -5])
    assert_allclose(found, (scores**2 - stats.chi2(1).median()) / 2, atol=0.3)


def test_explain_judges_a_training_row_without_itself():
    X = related(300, d=12)
    X[5, 3] = 300
    assert ds.OutlierDetector(ds.KDE()).fit(X).explain(X[5]).argmax() == 3


def test_explain_gives_a_frame_for_a_frame(of_mixed):
    new = mixed(20, 1)
    new.loc[3, "kind"] = {"large": "small", "small": "large"}[new.loc[3, "kind"]]
    new.loc[4, "day"], new.loc[5, "weight"] = pd.Timestamp("1990-01-01"), np.nan
    found = of_mixed.explain(new)
    assert found.index.equals(new.index)
    assert found.loc[[3, 4]].idxmax(axis=1).tolist() == ["kind", "day"]
    assert found.loc[5, "weight"] == 0
    for convert in (pl.from_pandas, pa.Table.from_pandas):
        table = convert(new.reset_index(drop=True))
        assert type(of_mixed.explain(table)) is type(table)
        assert_allclose(of_mixed.explain(table).to_pandas(), found)


@pytest.mark.parametrize("columns", [slice(None), "size", "id", "day", "unit"], ids=str)
def test_the_default_takes_what_auto_density_takes(columns):
    table, new = messy_table(40).loc[:, columns], messy_table(8, 1).loc[:, columns]
    detector = ds.OutlierDetector().fit(table)
    for p_values in (detector.training_p_values_, detector.p_values(new)):
        assert ((p_values > 0) & (p_values <= 1)).all()
        assert np.median(p_values) > 0.1
    assert np.isfinite(np.asarray(detector.explain(new))).all()


def test_bounds_and_periods_reach_every_fold():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"hour": rng.normal(0, 1, 300) % 24, "share": rng.beta(1, 4, 300)})
    new = pd.DataFrame({"hour": [24.1, 12, 0], "share": [0.01, 0.1, -0.01]})
    for kind in (ds.AutoDensity, ds.KDE):
        density = kind(bounds={"share": (0, 1)}, period={"hour": 24})
        detector = ds.OutlierDetector(density).fit(table)
        assert detector.predict(new).tolist() == [1, -1, -1]
        assert detector.explain(new)[1:].idxmax(axis=1).tolist() == ["hour", "share"]


def test_a_pickle_answers_alike_and_names_no_private_module(of_mixed):
    new = mixed(30, 1).assign(size=np.nan)
    expected = of_mixed.p_values(new)
    stored = pickle.dumps(of_mixed)
    assert b"densest._" not in stored
    assert_array_equal(pickle.loads(stored).p_values(new), expected)
    assert_array_equal(pickle.loads(stored).training_p_values_, of_mixed.training_p_values_)


def test_in_a_pipeline_and_on_dask_and_empty_queries():
    X = related(300)
    pipeline = make_pipeline(StandardScaler(), ds.OutlierDetector(KernelDensity()))
    assert is_outlier_detector(pipeline)
    assert np.sum(pipeline.fit_predict(X) == -1) == 3
    detector = ds.OutlierDetector(ds.KDE()).fit(X)
    for call in (detector.p_values, detector.predict, detector.explain):
        assert_allclose(call(da.from_array(X, (100, 4))).compute(), call(X), atol=0.01)
        assert len(call(X[:0])) == 0


@pytest.mark.parametrize(
    ("options", "X", "error", "message"),
    [
        ({"false_alarm": 1}, related(50), ValueError, "false_alarm must be between 0 and 1"),
        ({"density": ds.KDE}, related(50), TypeError, r"such as KDE\(\)"),
        ({"density": ds.KDE()}, mixed(50), (TypeError, ValueError), "AutoDensity"),
        ({"density": ds.Gaussian()}, related(5), ValueError, "fitted to 4 of the 5 rows"),
        ({}, related(50)[:1], ValueError, "1 sample"),
    ],
)
def test_bad_input_is_refused_with_its_cause(options, X, error, message):
    with pytest.raises(error, match=message):
        ds.OutlierDetector(**options).fit(X)
