"""The base classes of the densities."""

from typing import Any, Self

import numpy as np

from densest._base.estimator import Estimator
from densest._types import Data, Floats
from densest._validation.arrays import Samples, read_samples, read_weights


class Density(Estimator):
    """A subclass writes `_fit` and `_density`."""

    def fit(self, X: Data, y: object = None, sample_weight: Data = None) -> Self:
        """Fit to the samples `X`, of shape `(n, d)` or `(n,)`, and return the model.

        `sample_weight` is relative, and a zero drops its row. `y` is ignored.
        """
        samples = read_samples(X, sample_weight, self._threads)
        return self._set_fitted(samples.points.shape[1], samples.names, self._fit(samples))

    def pdf(self, X: Data) -> Floats:
        """The density at queries of shape `(..., d)`, with shape `(...)`."""
        return self._answer(X, self._density, False)

    def logpdf(self, X: Data) -> Floats:
        """The log-density, which stays finite where `pdf` underflows."""
        return self._answer(X, self._density, True)

    def score_samples(self, X: Data) -> Floats:
        """scikit-learn's name for `logpdf`."""
        return self.logpdf(X)

    def _fit(self, samples: Samples) -> dict[str, Any]:
        """Check the parameters and return the fitted attributes, without changing `self`."""
        raise NotImplementedError

    def _density(self, queries: Floats, log: bool) -> Floats:
        """The density or its logarithm at finite `(m, d)` queries; m may be 0."""
        raise NotImplementedError


class NormalizedDensity(Density):
    """A density of mass 1, which makes its likelihood meaningful."""

    def score(self, X: Data, y: object = None, sample_weight: Data = None) -> float:
        """The weighted mean of `logpdf`."""
        values = np.ravel(self.logpdf(X))
        if values.size == 0:
            raise ValueError("X has no rows; a score needs at least one.")
        weights = read_weights(sample_weight, values.size)
        if weights is None:
            return float(values.mean())
        return float(np.average(values[weights > 0], weights=weights[weights > 0]))


class SampleDensity(Density):
    """A density that keeps its samples. A subclass also writes `_left_out_logpdf`."""

    _samples: Samples

    def loo_logpdf(self) -> Floats:
        """The log-density at each training row with that row left out."""
        self._require_fitted()
        samples = self._samples
        if len(samples.points) < 2:
            raise ValueError("loo_logpdf needs at least 2 rows of positive weight; there is 1.")
        values = self._left_out_logpdf()
        if samples.dropped is None:
            return values
        return samples.per_row(values, self._density(samples.dropped, True))

    def _left_out_logpdf(self) -> Floats:
        """The same for the rows of positive weight, of which there are at least two."""
        raise NotImplementedError

    def _log_remaining_weight(self) -> Floats:
        """For each row of positive weight, the logarithm of the other rows' total weight."""
        weights, n = self._samples.weights, len(self._samples.points)
        if weights is None:
            return np.full(n, np.log(n - 1))
        remaining = weights.sum() - weights
        heaviest = weights.argmax()  # the only row whose subtraction can cancel
        remaining[heaviest] = weights[:heaviest].sum() + weights[heaviest + 1 :].sum()
        return np.log(remaining)
