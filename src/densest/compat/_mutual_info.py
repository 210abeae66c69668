"""scikit-learn's `mutual_info_regression` and `mutual_info_classif`, searching on the engine."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import digamma

try:
    from sklearn import feature_selection as parent
except ModuleNotFoundError as error:
    error.add_note("densest.compat.mutual_info_* need scikit-learn: pip install scikit-learn")
    raise
from joblib import effective_n_jobs
from sklearn.metrics import mutual_info_score
from sklearn.preprocessing import scale
from sklearn.utils import check_array, check_random_state, check_X_y
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.multiclass import check_classification_targets

from densest._base.calls import CallScope
from densest._engine.neighbours.radii import count_closer, neighbour_distances
from densest._stats.information import mean_digamma, mutual_information
from densest._types import Data, Floats

# Read now, since a program may go on to put these functions in the place of scikit-learn's.
_CONSTRAINTS = {
    name: getattr(parent, name)._skl_parameter_constraints
    for name in ("mutual_info_regression", "mutual_info_classif")
}


def mutual_info_regression(
    X: Data,
    y: Data,
    *,
    discrete_features: Any = "auto",
    n_neighbors: int = 3,
    copy: bool = True,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> Floats:
    """Each column's mutual information with a continuous target, in nats.

    Arguments, results and exceptions are those of `sklearn.feature_selection`'s function, except
    that `n_jobs` counts threads, and None uses every core.
    """
    return _estimate("mutual_info_regression", **locals())


def mutual_info_classif(
    X: Data,
    y: Data,
    *,
    discrete_features: Any = "auto",
    n_neighbors: int = 3,
    copy: bool = True,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> Floats:
    """Each column's mutual information with class labels, in nats.

    Arguments, results and exceptions are those of `sklearn.feature_selection`'s function, except
    that `n_jobs` counts threads, and None uses every core.
    """
    return _estimate("mutual_info_classif", **locals())


def _estimate(name: str, X: Data, y: Data, **options: Any) -> Floats:
    validate_parameter_constraints(_CONSTRAINTS[name], {"X": X, "y": y, **options}, name)
    has_classes = name == "mutual_info_classif"
    if has_classes:
        check_classification_targets(y)
    X, y = check_X_y(X, y, accept_sparse="csc", y_numeric=not has_classes)
    is_discrete, is_sparse = _discrete_columns(options["discrete_features"], X), issparse(X)

    # Ties are broken by the same draws as in scikit-learn, so a seed gives the same result.
    generator = check_random_state(options["random_state"])
    if not is_discrete.all():
        X = X.astype(np.float64, copy=options["copy"])
        X[:, ~is_discrete] = _with_noise(X[:, ~is_discrete], generator)
    if not has_classes:
        y = _with_noise(y, generator)

    n_jobs = options["n_jobs"]
    threads = None if n_jobs is None else effective_n_jobs(n_jobs)
    with CallScope(SimpleNamespace(n_threads=threads)):
        results = np.empty(X.shape[1])
        for index, discrete in enumerate(is_discrete):
            x = X[:, [index]].toarray()[:, 0] if is_sparse else X[:, index]
            results[index] = of_pair(x, y, discrete, has_classes, options["n_neighbors"])
        return results


def _discrete_columns(given: Any, X: Data) -> Any:
    is_discrete = np.zeros(X.shape[1], bool)
    if isinstance(given, str | bool | np.bool_):
        is_discrete[:] = issparse(X) if isinstance(given, str) else given
    else:
        is_discrete[check_array(given, ensure_2d=False)] = True
    if issparse(X) and not is_discrete.all():
        raise ValueError("A sparse X cannot have continuous features; pass X.toarray().")
    return is_discrete


def _with_noise(values: Floats, generator: np.random.RandomState) -> Floats:
    scaled = scale(values, with_mean=False)
    sizes = 1e-10 * np.maximum(1, abs(scaled).mean(axis=0))
    scaled += sizes * generator.standard_normal(scaled.shape)
    return scaled


def of_pair(x: Data, y: Data, x_discrete: bool, y_discrete: bool, n_neighbors: int = 3) -> float:
    if x_discrete and y_discrete:
        return float(mutual_info_score(x, y))
    if x_discrete or y_discrete:
        labels, values = (x, y) if x_discrete else (y, x)
        return max(0.0, _with_labels(_as_column(values), labels, n_neighbors))
    return max(0.0, mutual_information(_as_column(x), _as_column(y), n_neighbors))


def _as_column(values: Data) -> Floats:
    return np.ascontiguousarray(values, np.float64).reshape(-1, 1)


def _with_labels(column: Floats, labels: Data, k: int) -> float:
    """Ross's estimate (2014). A class of one row is left out, and a small one lowers k."""
    _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    classes = np.split(column[codes.argsort()], counts.cumsum()[:-1])
    classes, counts = [each for each in classes if len(each) > 1], counts[counts > 1]
    if not classes:
        raise ValueError("Every row has a label of its own; a discrete column needs equal values.")
    ks = np.minimum(k, counts - 1)
    searches = zip(classes, ks.tolist(), strict=True)
    radii = np.concatenate([neighbour_distances(*search, "chebyshev") for search in searches])
    column = np.concatenate(classes)
    within_classes = np.average(digamma(ks) - digamma(counts), weights=counts)
    closer = count_closer(column, column, radii, "chebyshev")
    return float(digamma(len(column)) + within_classes - mean_digamma(closer))
