"""Bayes' rule on one density for each class."""

import copy
import re
from inspect import signature
from typing import Any

import numpy as np

from densest._base.classifier import Classifier, weight_by_code
from densest._base.density import Density
from densest._base.estimator import public
from densest._engine.numbers import exp_in_place
from densest._estimators.kde import KDE
from densest._selection.classifier.class_kernels import class_covariances
from densest._stats.domain import Domain, read_limits
from densest._types import Data, Floats, Ints
from densest._validation.arrays import NamedTable, Samples, as_floats
from densest._validation.labels import Labels


@public
class BayesClassifier(Classifier):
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

    priors_: Floats
    densities_: list[Any]
    _loss: Floats | None
    _constants: dict[int, float]  # the value of each column that the decision ignores

    def __init__(self, density: Any = None, *, priors: Data = None, loss: Data = None) -> None:
        self.density = density
        self.priors = priors
        self.loss = loss

    def logpdf(self, X: Data) -> Floats:
        """The log of the mixture density, Σ P(class) p(x | class), at queries `(..., d)`."""
        return self._answer(X, self._mixture, True)

    def pdf(self, X: Data) -> Floats:
        """The mixture density itself."""
        return self._answer(X, self._mixture, False)

    def _nested_estimator(self, name: str) -> Any:
        if name == "density" and self.density is None:
            self.density = KDE()
        return super()._nested_estimator(name)

    def _fit(self, samples: Samples, codes: Ints, classes: Labels) -> dict[str, Any]:
        density = _read_density(self.density, samples)
        priors = _read_priors(self.priors, classes, weight_by_code(codes, samples.weights))
        loss = _read_loss(self.loss, classes)
        rows = [np.flatnonzero(codes == code) for code in range(len(classes))]
        models = [copy.deepcopy(density) for _ in classes]
        constants = {}
        if (domain := _plain_domain(density, samples)) is not None:
            columns = np.flatnonzero(samples.constant_columns()).tolist()
            constants = {column: float(samples.box[1, column]) for column in columns}
            may_share = self.density is None
            covariances = class_covariances(
                samples, codes, rows, domain, may_share, density._threads
            )
            for model, covariance in zip(models, covariances or (), strict=False):
                model.bandwidth = covariance
        for model, members, label in zip(models, rows, classes.tolist(), strict=True):
            _fit_class(model, samples, members, label)
        return {"priors_": priors, "densities_": models, "_loss": loss, "_constants": constants}

    def _log_densities(self, queries: Floats) -> Floats:
        """log p(x | class), as `(n_classes, m)`; -inf for a class whose prior is 0."""
        values = np.full((len(self.classes_), len(queries)), -np.inf)
        if len(queries) == 0:
            return values
        for code in np.flatnonzero(self.priors_):
            answer = np.asarray(self.densities_[code].score_samples(queries))
            if answer.shape != (len(queries),) or np.isnan(answer).any():
                raise ValueError(
                    f"The density of class {self.classes_.tolist()[code]!r} gave NaN or the wrong "
                    "shape; its score_samples must give one log-density for each row."
                )
            values[code] = answer
        return values

    def _joint(self, queries: Floats) -> tuple[Floats, Floats]:
        """log P(class) p(x | class) as the sum of an `(n_classes, m)` part and an `(m,)` part.

        Taking out the largest density first keeps the priors' digits beside a huge logarithm.
        """
        values = self._log_densities(queries)
        largest = values.max(axis=0)
        is_finite = np.isfinite(largest)
        values -= np.where(is_finite, largest, 0)
        if not is_finite.all():
            # Classes that share an infinite or a zero density are told apart by their priors.
            values[:, ~is_finite] = np.where(
                values[:, ~is_finite] == largest[~is_finite], 0, -np.inf
            )
        with np.errstate(divide="ignore"):
            values += np.log(self.priors_)[:, None]
        return values, largest

    def _mixture(self, queries: Floats, log: bool) -> Floats:
        values, largest = self._joint(queries)
        mixture = largest + np.log(np.exp(values, out=values).sum(axis=0))
        return mixture if log else exp_in_place(mixture)

    def _posterior(self, queries: Floats, log: bool) -> Floats:
        if self._constants:
            # Any other value lowers every class alike, and could drown the differences.
            queries = queries.copy()
            queries[:, list(self._constants)] = list(self._constants.values())
        values, _ = self._joint(queries)
        shares = np.exp(values)
        total = shares.sum(axis=0)
        posterior = np.empty(values.shape[::-1])
        if log:
            np.subtract(values, np.log(total), out=posterior.T)
        else:
            np.divide(shares, total, out=posterior.T)
        return posterior

    def _decide(self, queries: Floats) -> Ints:
        posterior = self._posterior(queries, False)
        if self._loss is None:
            return posterior.argmax(axis=1)
        # A cost that is paid whatever the decision must not drown the others.
        regret = self._loss - self._loss.min(axis=1, keepdims=True)
        return np.einsum("mi,ij->mj", posterior, regret).argmin(axis=1)


def _plain_domain(density: Any, samples: Samples) -> Domain | None:
    """The bounds of a KDE that picks its own bandwidth in the data's coordinates; else None."""
    is_rule = isinstance(density, KDE) and isinstance(density.bandwidth, str)
    if not is_rule or density.bandwidth != "auto":
        return None
    d = samples.points.shape[1]
    limits = read_limits(density.bounds, density.period, density.log, d, samples.names)
    domain = Domain.plain(d) if limits is None else Domain(limits)
    if len(domain.logged) or domain.is_periodic.any():
        return None
    domain.admit(samples)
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
    points = samples.points.take(members, axis=0)
    has_names = samples.names is not None and isinstance(model, Density)
    weights = {} if samples.weights is None else {"sample_weight": samples.weights[members]}
    try:
        model.fit(NamedTable(points, samples.names) if has_names else points, **weights)
    except ValueError as error:
        why = str(error)
        if isinstance(model, Density):  # it numbers the rows of its class, not the caller's
            rows = members if samples.kept is None else samples.kept[members]
            why = re.sub(r"(?<=\bin row )\d+", lambda found: str(rows[int(found[0])]), why)
        raise ValueError(
            f"The density of class {label!r} cannot be fitted to its {len(members)} row(s). {why}"
        ) from error


def _read_priors(priors: Data, classes: Labels, class_weights: Floats) -> Floats:
    if priors is None:
        return class_weights / class_weights.sum()
    labels = classes.tolist()
    if hasattr(priors, "keys"):  # a pandas Series too: `value_counts` is not in sorted order
        # A date in nanoseconds has no Python value but an integer.
        keys = [
            plain if plain in priors else own for plain, own in zip(labels, classes, strict=True)
        ]
        if len(priors) != len(keys) or not all(key in priors for key in keys):
            raise ValueError(
                f"priors has the keys {list(priors.keys())}, but the classes are {labels}. "
                "Give one prior for each class."
            )
        priors = [priors[key] for key in keys]
    values, _ = as_floats(priors, "priors")
    if values.shape != (len(labels),):
        raise ValueError(
            f"priors has shape {values.shape}; give one prior for each of the classes {labels}."
        )
    if not (values >= 0).all() or not abs(values.sum() - 1) <= 1e-5:
        raise ValueError(f"priors must not be negative and must sum to 1, not {values.tolist()}.")
    return values / values.sum()


def _read_loss(loss: Data, classes: Labels) -> Floats | None:
    if loss is None:
        return None
    values, _ = as_floats(loss, "loss")
    if values.shape != (len(classes),) * 2:
        raise ValueError(
            f"loss has shape {values.shape}, but must be {(len(classes),) * 2}: a row for each "
            f"true class and a column for each decision, in the order {classes.tolist()}."
        )
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise ValueError(f"loss[{row}][{column}] is {values[row, column]}; costs must be finite.")
    return values.copy()
