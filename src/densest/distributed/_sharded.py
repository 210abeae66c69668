"""The estimator that users call."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from densest._base.density import Density
from densest._base.estimator import fitted
from densest._base.lazy import lazy_queries
from densest._estimators.histogram import Histogram
from densest._estimators.kde import KDE
from densest._estimators.knn_density import KNNDensity
from densest._estimators.parzen import ParzenWindow
from densest._stats.sampling import Sampling
from densest._types import Data, Floats
from densest.distributed._histogram import fit_histogram
from densest.distributed._kde import fit_kde
from densest.distributed._neighbours import fit_knn
from densest.distributed._parzen import fit_parzen
from densest.distributed._shards import ShardedFit
from densest.distributed._source import Source

_FITTERS: dict[type, Callable[[Any, Source], ShardedFit]] = {
    KDE: fit_kde,
    ParzenWindow: fit_parzen,
    KNNDensity: fit_knn,
    Histogram: fit_histogram,
}


class Sharded(Density[ShardedFit]):
    """A density whose samples stay on Dask's workers, one shard for each chunk of rows.

    `fit` takes a Dask array or frame, and weights as a Dask or NumPy array.

    `pdf` and `logpdf` give NumPy for NumPy queries, and a lazy Dask array for Dask queries. They
    equal the one-machine answer, under the same promise of accuracy. Automatic settings are chosen
    once, for all shards together; beyond 2²⁰ rows, a rule that needs more than the data's moments
    sees a random part of that size, and is scaled to the whole.

    Parameters
    ----------
    estimator : KDE, ParzenWindow, KNNDensity or Histogram
        The model to fit, with any of its options. It is not changed.

    Attributes
    ----------
    covariance_, bandwidth_, adaptive_, width_, k_, edges_, counts_, n_outside_
        Those that the estimator has on one machine.
    n_shards_ : int
        The chunks that hold a row of positive weight.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : (d,) array
        The column names, if `X` was a Dask frame.
    """

    n_shards_ = fitted[int]("n_shards")
    covariance_ = fitted[Floats]("settings.covariance_matrix")
    bandwidth_ = fitted[Floats]("settings.stds")
    adaptive_ = fitted[bool | str]("settings.adaptive")
    width_ = fitted[Floats]("widths")
    k_ = fitted[int]("settings.k")
    edges_ = fitted[list[Floats]]("whole.edges")
    counts_ = fitted[NDArray[Any]]("whole.dense_counts")
    n_outside_ = fitted[int]("whole.n_outside")

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def _make_fit(self, X: Data, sample_weight: Data, sampling: Sampling) -> ShardedFit:
        fitter = _FITTERS.get(type(self.estimator))
        if fitter is None:
            raise TypeError(
                f"estimator must be a KDE, ParzenWindow, KNNDensity or Histogram, not "
                f"{self.estimator!r}. Other models take Dask queries after a fit on one machine."
            )
        return fitter(self.estimator, Source(X, sample_weight, sampling))

    def _answer_lazily(self, X: Data, method: Any, arguments: tuple[Any, ...]) -> Any:
        fit = method.__self__
        return fit.lazy_density(lazy_queries(X, fit.columns, type(self).__name__), *arguments)
