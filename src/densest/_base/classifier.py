"""The base class of the classifiers."""

from typing import Any, Self

import numpy as np

from densest._base.estimator import Estimator
from densest._types import Data, Floats, Ints
from densest._validation.arrays import Samples, read_samples, read_weights
from densest._validation.labels import Labels, encode, read_labels


class Classifier(Estimator):
    """A subclass writes `_fit`, `_posterior` and `_decide`."""

    _estimator_type = "classifier"
    classes_: Labels

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit to the samples `X`, of shape `(n, d)` or `(n,)`, and their labels `y`.

        Labels are of any sortable type. `sample_weight` is relative, and a zero drops its row: a
        class with no other rows is not in `classes_`. Returns the model.
        """
        samples = read_samples(X, sample_weight, self._threads)
        labels = read_labels(y, samples.n_rows, stacklevel=4)  # `public` wraps this method
        classes, codes = encode(labels if samples.kept is None else labels[samples.kept])
        state = {"classes_": classes, **self._fit(samples, codes, classes)}
        return self._set_fitted(samples.points.shape[1], samples.names, state)

    def predict(self, X: Data) -> Labels:
        """The class decided at queries of shape `(..., d)`, with shape `(...)`."""
        return self._answer(X, self._labels)

    def predict_proba(self, X: Data) -> Floats:
        """P(class | x), with shape `(..., n_classes)` in the order of `classes_`. Rows sum to 1."""
        return self._answer(X, self._posterior, False)

    def predict_log_proba(self, X: Data) -> Floats:
        """The logarithm of `predict_proba`; -inf for a class that is ruled out."""
        return self._answer(X, self._posterior, True)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The accuracy: the share of the rows, by `sample_weight`, where `predict` gives `y`."""
        decided = np.ravel(np.asarray(self.predict(X)))
        if decided.size == 0:
            raise ValueError("X has no rows; a score needs at least one.")
        labels = read_labels(y, decided.size)
        if any(
            isinstance(labels[0], text) != isinstance(decided[0], text) for text in (str, bytes)
        ):
            raise ValueError(
                f"y holds labels such as {labels[:1].tolist()[0]!r}, but the classes are "
                f"{self.classes_.tolist()}. Pass labels of the type given to fit."
            )
        weights = read_weights(sample_weight, decided.size)
        return float(np.average(decided == labels, weights=weights))

    def _labels(self, queries: Floats) -> Labels:
        return self.classes_.take(self._decide(queries))

    def _fit(self, samples: Samples, codes: Ints, classes: Labels) -> dict[str, Any]:
        """Check the parameters and return the fitted attributes, without changing `self`.

        `codes` holds each sample's position in `classes`.
        """
        raise NotImplementedError

    def _posterior(self, queries: Floats, log: bool) -> Floats:
        """The `(m, n_classes)` posterior, or its logarithm, at finite queries; m may be 0."""
        raise NotImplementedError

    def _decide(self, queries: Floats) -> Ints:
        """The position in `classes_` of each query's class."""
        raise NotImplementedError


def weight_by_code(codes: Ints, weights: Floats | None) -> Floats:
    """The sum of the weights, or the count, of the rows with each code."""
    return np.bincount(codes, weights).astype(np.float64, copy=False)


def systematic_sample(samples: Samples, codes: Ints, most: int) -> tuple[Ints, Floats]:
    """At most `most` rows to leave out in turn, and the share of the total weight each stands for.

    Rows are taken evenly along their distance from their class's mean. Unlike a random choice,
    this does not depend on the order of rows or columns, on units, or on the classes' names.
    """
    n = len(codes)
    weights = np.ones(n) if samples.weights is None else samples.weights
    if n <= most:
        return np.arange(n), weights / weights.sum()
    class_weights = np.maximum(weight_by_code(codes, weights), 5e-324)  # a class may be absent
    key = weights.copy()  # so that copies of a row with different weights have an order
    for column, low, high in zip(samples.points.T, *samples.box, strict=True):
        if low < high:
            unit = (column / 2 - low / 2) / (high / 2 - low / 2)
            unit -= (weight_by_code(codes, unit * weights) / class_weights).take(codes)
            key += np.square(unit, out=unit)
    order = key.argsort()
    reached = weights.take(order).cumsum()
    picks = reached.searchsorted((np.arange(most) + 0.5) / most * reached[-1])
    rows, repeats = np.unique(order.take(picks), return_counts=True)
    return rows, repeats / most
