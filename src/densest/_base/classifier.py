"""The base class of the classifiers."""

from abc import abstractmethod
from typing import Self, TypeVar

import numpy as np

from densest._base.calls import CallScope
from densest._base.estimator import Estimator, fit_of, fitted
from densest._base.scoring import answers_to_score
from densest._fits.base import ClassifierFit
from densest._stats.samples import Samples, read_samples
from densest._stats.sampling import Sampling, read_sampling
from densest._types import Data, Floats, Ints
from densest._validation.labels import Labels, encode, read_labels
from densest._validation.names import check_row_order
from densest._validation.weights import read_weights

FitType = TypeVar("FitType", bound=ClassifierFit, covariant=True)


class Classifier(Estimator[FitType]):
    """A subclass writes `_make_fit`."""

    _estimator_type = "classifier"

    classes_ = fitted[Labels]("classes")

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        weight_kind: str | None = None,
        dependence: str | None = None,
    ) -> Self:
        """Fit to the samples `X`, of shape `(n, d)` or `(n,)`, and their labels `y`.

        Labels are of any sortable type. A `sample_weight` of zero drops its row: a class with no
        other rows is not in `classes_`. `weight_kind` and `dependence` are as for a density.
        Returns the model.
        """
        with CallScope(self, "fit"):
            check_row_order(X, y, "y")
            check_row_order(X, sample_weight, "sample_weight")
            sampling = read_sampling(weight_kind, dependence)
            self._fit = self._read_and_fit(X, y, sample_weight, sampling)
        return self

    def predict(self, X: Data) -> Labels:
        """The class decided at queries of shape `(..., d)`, with shape `(...)`."""
        return self._answer(X, fit_of(self).labels)

    def predict_proba(self, X: Data) -> Floats:
        """P(class | x), with shape `(..., n_classes)` in the order of `classes_`. Rows sum to 1."""
        return self._answer(X, fit_of(self).posterior, False)

    def predict_log_proba(self, X: Data) -> Floats:
        """The logarithm of `predict_proba`; -inf for a class that is ruled out."""
        return self._answer(X, fit_of(self).posterior, True)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The accuracy: the share of the rows, by `sample_weight`, where `predict` gives `y`."""
        check_row_order(X, y, "y")
        decided = answers_to_score(self, self.predict, X, sample_weight)
        n_rows, weights = decided.size, read_weights(sample_weight, decided.size)
        kept = None if weights is None else np.flatnonzero(weights)
        labels = read_labels(y, n_rows, kept)
        if weights is not None:
            decided, weights = decided[kept], weights[kept]
        if any(
            isinstance(labels[0], text) != isinstance(decided[0], text) for text in (str, bytes)
        ):
            raise ValueError(
                f"y holds labels such as {labels[:1].tolist()[0]!r}, but the classes are "
                f"{self.classes_.tolist()}. Pass labels of the type given to fit."
            )
        return float(np.average(decided == labels, weights=weights))

    def _read_and_fit(self, X: Data, y: Data, sample_weight: Data, sampling: Sampling) -> FitType:
        samples = read_samples(X, sample_weight, sampling)
        classes, codes = encode(read_labels(y, samples.n_input_rows, samples.kept))
        return self._make_fit(samples, codes, classes)

    @abstractmethod
    def _make_fit(self, samples: Samples, codes: Ints, classes: Labels) -> FitType:
        """Check the parameters and build a fit, without changing `self`.

        `codes` holds each sample's position in `classes`.
        """
