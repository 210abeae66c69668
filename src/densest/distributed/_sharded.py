"""The estimator that users call."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from densest._base.calls import watched
from densest._base.density import Density
from densest._base.lazy import lazy_queries
from densest._estimators.histogram import Histogram
from densest._estimators.kde import KDE
from densest._estimators.knn_density import KNNDensity
from densest._estimators.parzen import ParzenWindow
from densest._types import Data, Floats
from densest.distributed._histogram import ShardedHistogram
from densest.distributed._neighbours import ShardedNeighbours
from densest.distributed._shards import Combined, unfitted
from densest.distributed._source import Source
from densest.distributed._sums import ShardedKernels, ShardedWindows

KINDS: dict[type, Callable[[Any, Source], Combined]] = {
    KDE: ShardedKernels,
    ParzenWindow: ShardedWindows,
    KNNDensity: ShardedNeighbours,
    Histogram: ShardedHistogram,
}


class Sharded(Density):
    """A density whose samples stay on Dask's workers, one shard for each chunk of rows.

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
    covariance_, bandwidth_, width_, k_, edges_, counts_, n_outside_
        Those that the estimator has on one machine.
    n_shards_ : int
        The chunks that hold a row of positive weight.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : (d,) array
        The column names, if `X` was a Dask frame.
    """

    __module__ = "densest.distributed"

    n_shards_: int
    _combined: Combined

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    @watched
    def fit(self, X: Data, y: object = None, sample_weight: Data = None) -> Self:
        """Fit to a Dask array of shape `(n, d)` or `(n,)`, or a Dask frame, and return the model.

        `sample_weight` is a Dask or NumPy array; a zero drops its row. `y` is ignored. `X` is read
        once, but up to three times for a `Histogram` with weights or with edges to choose.
        """
        kind = KINDS.get(type(self.estimator))
        if kind is None:
            raise TypeError(
                f"estimator must be a KDE, ParzenWindow, KNNDensity or Histogram, not "
                f"{self.estimator!r}. Other models take Dask queries after a fit on one machine."
            )
        source = Source(X, sample_weight)
        # The copy goes to the workers, so it must not carry the samples of an earlier fit.
        combined = kind(unfitted(self.estimator), source)
        state = {**combined.attributes, "n_shards_": source.n_parts, "_combined": combined}
        return self._set_fitted(source.d, source.names, state)

    @property
    def counts_(self) -> NDArray[Any]:
        self._require_fitted()
        if not isinstance(self._combined, ShardedHistogram):
            raise AttributeError("Only a sharded Histogram has counts_.")
        return self._combined.whole.counts_

    def _answer_lazily(self, X: Data, method: Callable[..., Any], arguments: Any) -> Any:
        queries = lazy_queries(X, self.n_features_in_, self._names, type(self).__name__)
        return self._combined.lazily(queries, *arguments)

    def _density(self, queries: Floats, log: bool) -> Floats:
        return self._combined.at_once(queries, log) if len(queries) else np.empty(0)
