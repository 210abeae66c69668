"""The peers for histograms, parametric models, classifiers and bandwidth rules."""

from functools import partial

import boost_histogram as bh
import numpy as np
from scipy.stats import gaussian_kde, multivariate_normal, rv_histogram
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingRegressor, IsolationForest
from sklearn.feature_selection import mutual_info_regression
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity, KNeighborsClassifier
from statsmodels.nonparametric.kernel_density import KDEMultivariate

from ..suite.workloads.features import with_target
from ..suite.workloads.models import SHARES, fitted_attribute, second_class
from .timing import CORES, Peer


def _fits(name, fit, attribute, **options):
    return Peer(name, fitted_attribute(fit, attribute), **options)


def _boost_histogram(p):
    axes = [
        bh.axis.Regular(p.settings["bins"], low, high, underflow=False, overflow=False)
        for low, high in p.settings["range"]
    ]
    counts = bh.Histogram(*axes).fill(*p.columns, threads=CORES).values()
    return lambda _: counts


def _em(p):
    model = GaussianMixture(8, max_iter=20, tol=0, init_params="random_from_data", random_state=0)
    return model.fit(p.X)


def _mixture(p, count=3):
    return GaussianMixture(count, random_state=0).fit(p.X)


def _mixture_by_bic(p):
    """Add components until BIC has failed to improve twice."""
    fits, scores = [], []
    while len(fits) < 3 or (np.argmin(scores) >= len(fits) - 2 and len(fits) < 20):
        fits.append(_mixture(p, len(fits) + 1))
        scores.append(fits[-1].bic(p.X))
    return fits[np.argmin(scores)]


def _best_of_ten_mixtures(p):
    return min((_mixture(p, count) for count in range(1, 11)), key=lambda fit: fit.bic(p.X))


def _boosted_quantiles(p):
    models = [
        HistGradientBoostingRegressor(loss="quantile", quantile=share, random_state=0)
        for share in SHARES
    ]
    for model in models:
        model.fit(p.X[:, 1:], p.X[:, 0])
    return lambda Q: [model.predict(Q[:, 1:]) for model in models][1]


def _jobs(p):
    """Workers would only slow down the smallest problems."""
    return CORES if p.n > 100 else None


def _knn_classifier(p):
    model = KNeighborsClassifier(p.k, n_jobs=_jobs(p))
    return second_class(model.fit(p.X, p.labels))


def _search(model, grid, p, labels=None):
    return GridSearchCV(model, grid, n_jobs=_jobs(p)).fit(p.X, labels)


def _kde_classifier(p):
    densities = [gaussian_kde(p.X[p.labels == label].T) for label in (0, 1)]

    def answer(Q):
        first, second = (density.n * density(Q.T) for density in densities)
        return second / (first + second)

    return answer


def _resample(p):
    model = gaussian_kde(p.X.T)
    return lambda Q: model.resample(len(Q), seed=np.random.default_rng(0))


def statsmodels_rule(rule):
    def fit(p):
        return KDEMultivariate(p.X, "c" * p.d, bw=rule, rng=0)

    return _fits(f"statsmodels `{rule}`", fit, "bw")


BOOST_HISTOGRAM = Peer("boost-histogram", _boost_histogram)
EM = _fits("scikit-learn", _em, "means_")
TEN_MIXTURES = _fits("scikit-learn, 1 to 10 components", _best_of_ten_mixtures, "means_")
ISOLATION_FOREST = Peer(
    "`IsolationForest`",
    lambda p: IsolationForest(random_state=0).fit(p.X).score_samples,
    one_core=True,
)
BOOSTED_QUANTILES = Peer("three boosted models", _boosted_quantiles)
KNN_CLASSIFIER = Peer("scikit-learn", _knn_classifier, by_query=True, is_tree=True)
MUTUAL_INFO = Peer(
    "scikit-learn",
    lambda p: lambda _: with_target(partial(mutual_info_regression, n_jobs=_jobs(p)), p),
)
RESAMPLE = Peer("SciPy `resample`", _resample)
BANDWIDTH_SEARCH = _fits(
    "`GridSearchCV`, 20 bandwidths",
    lambda p: _search(KernelDensity(), {"bandwidth": p.h * np.geomspace(0.1, 2, 20)}, p),
    "best_params_",
)
CALLS = {
    "normal-logpdf": Peer(
        "SciPy", lambda p: multivariate_normal(p.X.mean(axis=0), np.cov(p.X.T, ddof=0)).logpdf
    ),
    "mixture-logpdf": Peer("scikit-learn", lambda p: _mixture(p).score_samples),
    "mixture-proba": Peer("scikit-learn", lambda p: second_class(_mixture(p))),
    "histogram-logpdf": Peer(
        "SciPy `rv_histogram`", lambda p: rv_histogram(np.histogram(p.X, 100), density=False).logpdf
    ),
    "bayes-normal-proba": Peer(
        "scikit-learn QDA",
        lambda p: second_class(QuadraticDiscriminantAnalysis().fit(p.X, p.labels)),
    ),
    "bayes-kde-proba": Peer("SciPy, a KDE a class", _kde_classifier, by_query=True, one_core=True),
    "knn-proba": KNN_CLASSIFIER,
    "histogram-auto": _fits("NumPy", lambda p: np.histogram(p.X, "auto")[0], "data"),
    "mixture-auto": _fits("scikit-learn, by BIC", _mixture_by_bic, "means_", most_samples=50_000),
    "knn-auto": _fits(
        "`GridSearchCV`, 6 values of k",
        lambda p: _search(
            KNeighborsClassifier(), {"n_neighbors": 2 ** np.arange(1, 7) - 1}, p, p.labels
        ),
        "best_params_",
        most_samples=20_000,
    ),
}
