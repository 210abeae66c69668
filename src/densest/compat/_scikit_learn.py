"""scikit-learn's `KernelDensity`, with its sums on the engine."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from densest._engine.kernels import KERNELS
from densest._stats.samples import read_samples
from densest._types import Data, Floats
from densest._validation.extras import needs_extra
from densest.compat._sums import RTOL, DropIn, KernelDensitySum, refuse_masked

with needs_extra("compat", "densest.compat.KernelDensity"):
    import sklearn
    from sklearn.neighbors import KernelDensity as Parent
    from sklearn.utils.validation import _check_sample_weight, check_is_fitted

try:
    from sklearn.utils.validation import validate_data
except ImportError as error:
    raise ImportError(
        f"densest.compat.KernelDensity needs scikit-learn 1.6 or later, not {sklearn.__version__}. "
        'Upgrade it: pip install "densest[compat]"'
    ) from error

# A sample at exactly one bandwidth is outside scikit-learn's kernels and inside the engine's.
# Shrinking the support by this fraction leaves it out, whatever the rounding of its distance.
OPEN_EDGE = 1e-12


class KernelDensity(DropIn, Parent):  # type: ignore[misc]
    """`sklearn.neighbors.KernelDensity`, with a bounded relative error at every point.

    Parameters, attributes, methods and exceptions are scikit-learn's.

    Parameters
    ----------
    bandwidth : float, "scott" or "silverman"
        The Gaussian's standard deviation, the exponential's scale, or the radius of the support.
    kernel : {"gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"}
    metric : str
        Any metric but the Euclidean runs scikit-learn's own code.
    rtol : float
        The relative error allowed. The default, 0, means 1e-10.
    algorithm, atol, breadth_first, leaf_size, metric_params
        As in scikit-learn. With the Euclidean metric they affect only `tree_`.

    Attributes
    ----------
    bandwidth_ : float
    tree_ : KDTree or BallTree
        scikit-learn's tree, built when it is first asked for.
    n_features_in_ : int
    feature_names_in_ : array of shape (d,)
    """

    _data: tuple[Floats, Floats | None] | None  # None where the parent's code handles the metric

    def fit(self, X: Data, y: object = None, sample_weight: Data = None) -> Self:
        """Fit to the samples `X`, of shape `(n, d)`, and return the model. `y` is ignored."""
        self._validate_params()
        refuse_masked(X=X, sample_weight=sample_weight)
        if not self._is_euclidean():
            super().fit(X, y, sample_weight)
            self._data = None
            return self
        self._choose_algorithm(self.algorithm, self.metric)
        points = validate_data(self, X, order="C", dtype=np.float64, copy=True)
        if sample_weight is not None:
            sample_weight = _check_sample_weight(
                sample_weight, points, dtype=np.float64, ensure_non_negative=True, copy=True
            )
        n, d = points.shape
        sizes = {"scott": n, "silverman": n * (d + 2) / 4}
        is_rule = isinstance(self.bandwidth, str)
        self.bandwidth_ = sizes[self.bandwidth] ** (-1 / (d + 4)) if is_rule else self.bandwidth
        self._data = (points, sample_weight)
        self.__dict__.pop("_last", None)
        self.__dict__.pop("tree_", None)
        return self

    @cached_property
    def tree_(self) -> Any:
        """Building it takes longer than a whole evaluation, so only those who ask pay for it."""
        check_is_fitted(self)
        assert self._data is not None
        parent = Parent(algorithm=self.algorithm, leaf_size=self.leaf_size)
        return parent.fit(self._data[0], sample_weight=self._data[1]).tree_

    def score_samples(self, X: Data) -> Floats:
        """The log-density at each row of `X`, of shape `(m, d)`."""
        check_is_fitted(self)
        refuse_masked(X=X)
        if self._data is None:
            return super().score_samples(X)
        queries = validate_data(self, X, order="C", dtype=np.float64, reset=False)
        settings = (self.kernel, self.bandwidth_, self.rtol)
        total, queries = self._last.get(settings, self._new_sum), np.require(queries, None, "A")
        if self.kernel in ("gaussian", "exponential"):
            return total(queries, True)
        return total.logs_within(queries, self.bandwidth_)

    def _is_euclidean(self) -> bool:
        if self.metric in ("minkowski", "p"):
            return self.metric_params in (None, {}, {"p": 2})
        return self.metric in ("euclidean", "l2") and not self.metric_params

    def _new_sum(self) -> KernelDensitySum:
        assert self._data is not None
        name = "triangular" if self.kernel == "linear" else self.kernel
        kernel, d = KERNELS[name], self.n_features_in_
        if kernel.is_compact:
            radius_in_stds = kernel.radius(d) * (1 + OPEN_EDGE * (name == "tophat"))
        else:
            radius_in_stds = {"gaussian": 1.0, "exponential": (d + 1) ** -0.5}[name]
        whitening = np.full(d, radius_in_stds / float(self.bandwidth_))
        return KernelDensitySum(
            read_samples(*self._data), whitening, name, min(self.rtol or RTOL, 0.1)
        )
