"""The estimators under scikit-learn's checks and inside its meta-estimators."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import densest as ds

DENSITIES = ["KDE", "ParzenWindow", "KNNDensity", "Histogram", "Gaussian", "GaussianMixture"]
CLASSIFIERS = ["BayesClassifier", "KNNClassifier"]
BY_DESIGN = {
    "check_fit1d": "one column may be given as (n,)",
    "check_fit2d_predict1d": "one point may be given as (d,)",
    "check_sample_weight_equivalence_on_dense_data": "weights are relative, not repeat counts",
}
X, Y = load_iris(return_X_y=True)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 2, 150)
FOLDS = KFold(3, shuffle=True, random_state=0)


def make(name):
    return (
        ds.GaussianMixture(2, random_state=0) if name == "GaussianMixture" else getattr(ds, name)()
    )


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.filterwarnings("ignore:.*does not inherit from", "ignore:sample_weight holds whole")
@pytest.mark.parametrize("name", [*DENSITIES, *CLASSIFIERS, "OutlierDetector"])
def test_check_estimator(name):
    results = check_estimator(
        getattr(ds, name)(), expected_failed_checks=BY_DESIGN, on_skip=None, on_fail=None
    )
    assert len(results) > 30
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


@pytest.mark.parametrize("name", DENSITIES + CLASSIFIERS)
def test_in_a_pipeline(name):
    method = "predict_proba" if name in CLASSIFIERS else "score_samples"
    pipeline = make_pipeline(StandardScaler(), make(name))
    assert is_classifier(pipeline) == (name in CLASSIFIERS)
    with pytest.raises(NotFittedError):
        getattr(pipeline[-1], method)(X)
    scaled = StandardScaler().fit_transform(X)
    expected = getattr(make(name).fit(scaled, Y), method)(scaled)
    assert_allclose(getattr(pipeline.fit(X, Y), method)(X), expected)
    assert name in pipeline._repr_html_()


def test_grid_search_over_nested_parameters_in_two_processes():
    pipeline = make_pipeline(StandardScaler(), ds.BayesClassifier(ds.KDE()))
    grid = [
        {"bayesclassifier__density__bandwidth": [0.3, 30.0]},
        {
            "bayesclassifier__density": [ds.Gaussian()],
            "bayesclassifier__density__covariance": ["full", "spherical"],
        },
    ]
    search = GridSearchCV(pipeline, grid, cv=FOLDS, n_jobs=2, error_score="raise").fit(X, Y)
    expected = [
        cross_validate(make_pipeline(StandardScaler(), ds.BayesClassifier(density)), X, Y, cv=FOLDS)
        for density in (ds.KDE(0.3), ds.KDE(30.0), ds.Gaussian("full"), ds.Gaussian("spherical"))
    ]
    means = [result["test_score"].mean() for result in expected]
    assert_allclose(search.cv_results_["mean_test_score"], means)
    assert len(set(means)) > 2
    assert pipeline[-1].density.bandwidth == "auto"


def test_grid_search_scores_a_density_by_its_likelihood():
    search = GridSearchCV(ds.KDE(), {"bandwidth": [0.01, 0.2, 5]}, cv=FOLDS, n_jobs=2).fit(X)
    assert search.best_params_ == {"bandwidth": 0.2}


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_calibration(name):
    assert CalibratedClassifierCV(make(name), cv=3).fit(X, Y).score(X, Y) > 0.9


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("name", ["KDE", "Gaussian", "GaussianMixture", *CLASSIFIERS])
@pytest.mark.parametrize(("in_fit", "in_score"), [(True, True), (True, False), (False, True)])
def test_weights_are_routed_as_requested(name, in_fit, in_score):
    model = make(name).set_fit_request(sample_weight=in_fit)
    model = pickle.loads(pickle.dumps(model.set_score_request(sample_weight=in_score)))
    result = cross_validate(model, X, Y, cv=FOLDS, params={"sample_weight": WEIGHTS})
    expected = [
        make(name)
        .fit(X[old], Y[old], WEIGHTS[old] if in_fit else None)
        .score(X[new], Y[new], WEIGHTS[new] if in_score else None)
        for old, new in FOLDS.split(X)
    ]
    assert_allclose(result["test_score"], expected)


@pytest.mark.usefixtures("routing")
def test_an_alias_is_routed_through_a_search_and_a_pipeline():
    density = ds.Gaussian().set_fit_request(sample_weight="mass")
    pipeline = make_pipeline(StandardScaler(with_mean=False, with_std=False), density)
    search = GridSearchCV(pipeline, {"gaussian__ddof": [0, 1]}, cv=FOLDS, error_score="raise")
    fitted = search.fit(X, mass=WEIGHTS).best_estimator_[-1]
    assert_allclose(fitted.mean_, np.average(X, axis=0, weights=WEIGHTS))


@pytest.mark.usefixtures("routing")
def test_requests_are_checked_and_belong_to_one_model():
    with pytest.raises(UnsetMetadataPassedError):
        cross_validate(ds.KDE(), X, params={"sample_weight": WEIGHTS})
    with pytest.raises(ValueError, match="alias"):
        ds.KDE().set_fit_request(sample_weight="not a name")
    with pytest.raises(AttributeError, match="KNNDensity has no score"):
        ds.KNNDensity().set_score_request(sample_weight=True)
    model = ds.KDE().set_fit_request(sample_weight=True).set_fit_request().fit(X)
    clone(model).set_fit_request(sample_weight=False)
    assert model.get_metadata_routing().fit.requests == {"sample_weight": True}
    assert b"sklearn" not in pickle.dumps(model)


def test_a_request_without_routing_is_refused():
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        ds.KDE().set_fit_request(sample_weight=True)


def test_scikit_learn_is_not_needed():
    program = f"""
import sys, numpy as np, densest as ds
X, y = np.random.default_rng(0).normal(size=(60, 4)), np.arange(60) % 2
for name in {DENSITIES + CLASSIFIERS}:
    model = getattr(ds, name)().fit(X, y)
    getattr(model, "logpdf", None) and model.logpdf(X)
    getattr(model, "predict", None) and model.predict(X)
assert "sklearn" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
