"""Histograms, Gaussians, mixtures and classifiers."""

from functools import partial

import densest as ds

from . import direct
from .workload import Workload


def fitted_attribute(fit, name):
    """A method that only fits, and answers with one attribute."""

    def method(p):
        value = getattr(fit(p), name)
        return lambda _: value

    return method


def second_class(model):
    return lambda Q: model.predict_proba(Q)[:, 1]


def _histogram(d, bins):
    return Workload(
        f"Histogram, {bins} bins a column",
        fitted_attribute(lambda p: ds.Histogram(**p.settings).fit(p.X), "counts_"),
        direct.histogram_counts,
        n=10**7,
        m=0,
        d=d,
        settings={"bins": bins, "range": [(-4.0, 4.0)] * d},
    )


def _em(n, d):
    def fit(p):
        return ds.GaussianMixture(8, max_iter=20, tol=0, random_state=0).fit(p.X)

    return Workload(
        "Mixture of 8 Gaussians, 20 EM steps", fitted_attribute(fit, "means_"), n=n, m=0, d=d
    )


def _knn_classifier(**sizes):
    return Workload(
        "k-NN classifier, k = 15",
        lambda p: second_class(ds.KNNClassifier(p.k).fit(p.X, p.labels)),
        direct.knn_vote,
        settings={"k": 15},
        **sizes,
    )


def _mixture(p):
    return ds.GaussianMixture(3, random_state=0).fit(p.X)


def _calls(size, rows):
    query = partial(Workload, n=min(rows, 10_000), m=rows, fitted=True)
    auto = partial(Workload, n=rows, m=0)
    calls = {
        "normal-logpdf": query(
            "`Gaussian.logpdf`",
            lambda p: ds.Gaussian().fit(p.X).logpdf,
            direct.normal_logpdf,
            log=True,
        ),
        "mixture-logpdf": query("`GaussianMixture.logpdf`", lambda p: _mixture(p).logpdf),
        "mixture-proba": query(
            "`GaussianMixture.predict_proba`", lambda p: second_class(_mixture(p))
        ),
        "histogram-logpdf": query(
            "`Histogram.logpdf`", lambda p: ds.Histogram(100).fit(p.X).logpdf, d=1
        ),
        "bayes-normal-proba": query(
            "`BayesClassifier(Gaussian()).predict_proba`",
            lambda p: second_class(ds.BayesClassifier(ds.Gaussian()).fit(p.X, p.labels)),
        ),
        "bayes-kde-proba": query(
            "`BayesClassifier().predict_proba`",
            lambda p: second_class(ds.BayesClassifier().fit(p.X, p.labels)),
        ),
        "knn-proba": _knn_classifier(n=rows, m=rows, fitted=True),
        "histogram-auto": auto(
            "`Histogram()`", fitted_attribute(lambda p: ds.Histogram().fit(p.X), "counts_"), d=1
        ),
        "mixture-auto": auto(
            "`GaussianMixture()`",
            fitted_attribute(lambda p: ds.GaussianMixture(random_state=0).fit(p.X), "means_"),
        ),
        "knn-auto": auto(
            "`KNNClassifier()`",
            fitted_attribute(lambda p: ds.KNNClassifier().fit(p.X, p.labels), "classes_"),
        ),
    }
    return {f"{name}-{size}": workload for name, workload in calls.items()}


MODELS = {
    "histogram-d1": _histogram(1, 100),
    "histogram-d2": _histogram(2, 100),
    "histogram-d3": _histogram(3, 32),
    "mixture-d2": _em(200_000, 2),
    "mixture-d16": _em(100_000, 16),
    "knn-classifier": _knn_classifier(n=200_000, m=200_000, d=3),
    **_calls("100", 100),
    **_calls("1e6", 10**6),
}
