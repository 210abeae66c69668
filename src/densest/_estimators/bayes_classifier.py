"""Bayes' rule on one density for each class."""

import copy
from inspect import signature
from typing import Any

import numpy as np

from densest._base.calls import CallScope
from densest._base.classifier import Classifier
from densest._base.density import Density
from densest._base.estimator import fit_of, fitted
from densest._estimators.kde import KDE
from densest._fits.bayes_classifier import BayesFit
from densest._selection.classifier.class_kernels import class_covariances
from densest._stats.domain import Domain, read_domain
from densest._stats.samples import Samples
from densest._stats.weights import weight_by_group
from densest._types import Data, Floats, Ints
from densest._validation.classes import read_loss, read_priors
from densest._validation.columns import NamedTable
from densest._validation.errors import DataError
from densest._validation.labels import Labels


class BayesClassifier(Classifier[BayesFit]):
    """Decide by P(class | x) ∝ P(class) p(x | class), with one density for each class.

    Everything is computed in logs. Where every class has density 0, the posterior is the prior.

    Parameters
    ----------
    density : an object with `fit` and `score_samples`, or None
        It is copied for each class. None is `KDE()`, whose classes, above 3 columns, share one
        kernel if that predicts left-out labels better than their own. With None, or any `KDE`
        with the "auto" bandwidth and no `log` or `period`, a class with very few rows or a
        constant column borrows its scale from all the data, and a column that is constant
        throughout does not affect the decision.
    priors : array of shape (n_classes,), mapping from label to prior, or None
        They sum to 1, and an array is in the order of `classes_`. None takes each class's share
        of the sample weight.
    loss : array of shape (n_classes, n_classes) or None
        `loss[i][j]` is the cost of deciding j when i is true; `predict` minimises the expected
        cost. None counts every mistake alike, which decides for the largest posterior.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The sorted labels.
    priors_ : array of shape (n_classes,)
    densities_ : list
        The fitted p(x | class), in the order of `classes_`.
    n_features_in_ : int
    feature_names_in_ : array of shape (d,)
        The column names, if `X` had any.
    """

    priors_ = fitted[Floats]("priors")
    densities_ = fitted[list[Any]]("densities")

    def __init__(self, density: Any = None, *, priors: Data = None, loss: Data = None) -> None:
        self.density = density
        self.priors = priors
        self.loss = loss

    def logpdf(self, X: Data) -> Floats:
        """The log of the mixture density, Σ P(class) p(x | class), at queries `(..., d)`."""
        return self._answer(X, fit_of(self).density, True)

    def pdf(self, X: Data) -> Floats:
        """The mixture density itself."""
        return self._answer(X, fit_of(self).density, False)

    def _nested_estimator(self, name: str) -> Any:
        if name == "density" and self.density is None:
            self.density = KDE()
        return super()._nested_estimator(name)

    def _make_fit(self, samples: Samples, codes: Ints, classes: Labels) -> BayesFit:
        density = _read_density(self.density, samples)
        priors = read_priors(self.priors, classes, weight_by_group(codes, samples.weights))
        loss = read_loss(self.loss, classes)
        rows = [np.flatnonzero(codes == code) for code in range(len(classes))]
        models = [copy.deepcopy(density) for _ in classes]
        constants = {}
        if (domain := _domain_of_automatic_kde(density, samples)) is not None:
            columns = np.flatnonzero(samples.constant_columns()).tolist()
            constants = {column: float(samples.box[1, column]) for column in columns}
            with CallScope(density):
                covariances = class_covariances(samples, codes, rows, domain, self.density is None)
            for model, covariance in zip(models, covariances or (), strict=False):
                model.bandwidth = covariance
        for model, members, label in zip(models, rows, classes.tolist(), strict=True):
            _fit_class(model, samples, members, label)
        return BayesFit(
            samples.columns,
            classes,
            priors,
            models,
            loss,
            constants,
            n_effective=samples.effective_size,
        )


def _domain_of_automatic_kde(density: Any, samples: Samples) -> Domain | None:
    """The bounds of a KDE that picks its own bandwidth in the data's coordinates; else None."""
    is_rule = isinstance(density, KDE) and isinstance(density.bandwidth, str)
    if not is_rule or density.bandwidth != "auto":
        return None
    domain = read_domain(density.bounds, density.period, density.log, samples.columns)
    if domain.transformed or domain.period.any():
        return None
    domain.validate(samples)
    return domain


def _read_density(density: Any, samples: Samples) -> Any:
    if density is None:
        return KDE()
    if isinstance(density, type):
        raise TypeError(f"density must be an instance, such as {density.__name__}(), not a class.")
    if not hasattr(density, "fit") or not hasattr(density, "score_samples"):
        raise TypeError(
            f"density must have the methods fit and score_samples, as KDE() has; not {density!r}."
        )
    if samples.weights is not None and not any(
        parameter.name == "sample_weight" or parameter.kind == parameter.VAR_KEYWORD
        for parameter in signature(density.fit).parameters.values()
    ):
        raise TypeError(
            f"sample_weight was given, but {type(density).__name__}.fit takes none. Use a density "
            "that does, or weight whole classes through priors."
        )
    return density


def _fit_class(model: Any, samples: Samples, members: Ints, label: object) -> None:
    points, names = samples.points.take(members, axis=0), samples.columns.names
    is_ours = isinstance(model, Density)
    weights = {} if samples.weights is None else {"sample_weight": samples.weights[members]}
    try:
        model.fit(NamedTable(points, names) if is_ours and names is not None else points, **weights)
    except ValueError as error:
        context = f"The density of class {label!r} cannot be fitted to its {len(members)} row(s). "
        if is_ours and isinstance(error, DataError):  # it counted the rows of its class alone
            row = samples.input_row(members[error.row])
            raise error.relocated(row, context=context) from error
        raise ValueError(f"{context}{error}") from error
