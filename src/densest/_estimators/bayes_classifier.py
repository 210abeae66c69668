"""Bayes' rule on one density for each class."""

import copy
from typing import Any, NamedTuple

import numpy as np

from densest._base.calls import CallScope
from densest._base.classifier import Classifier
from densest._base.density import Density, checked_pdf
from densest._base.estimator import fit_of, fitted, with_fit
from densest._engine.kernels import KERNELS
from densest._estimators.auto_density import AutoDensity, generator_of
from densest._estimators.gaussian import FORMS, Gaussian
from densest._estimators.kde import KDE
from densest._estimators.priors import NormalPrior
from densest._fits.bayes_classifier import BayesFit, Calibration
from densest._selection.classifier.class_gaussians import class_moments
from densest._selection.classifier.class_kernels import Smoothing, choose_class_kernels
from densest._selection.table.reading import read_given_table
from densest._selection.table.search import describe, fit_table
from densest._stats.ambiguity import warn_if_ambiguous
from densest._stats.domain import read_domain
from densest._stats.samples import Samples
from densest._stats.sampling import Sampling
from densest._stats.weights import weight_by_group
from densest._types import Data, Floats, Ints
from densest._validation import parameters
from densest._validation.classes import read_loss, read_priors
from densest._validation.columns import NamedTable
from densest._validation.densities import check_density, taken_keywords
from densest._validation.errors import DataError
from densest._validation.labels import Labels, encode, read_labels

# The bandwidth of the default density. As a value of a parameter, it survives `clone` and the
# setting of the density's other parameters.
SUPERVISED = "supervised"


class BayesClassifier(Classifier[BayesFit]):
    """Decide by P(class | x) ∝ P(class) p(x | class), with one density for each class.

    Everything is computed in logs. Where every class has density 0, the posterior is the prior.

    Parameters
    ----------
    density : an object with `fit` and `score_samples`, or None
        It is copied for each class, and the posterior is then Bayes' rule on `densities_`, exactly.
        None is `KDE("supervised")`, which is the exception: its kernels are chosen to predict the
        labels, and the ratios of its densities are calibrated on rows that are left out. With
        that, `KDE()` or a `Gaussian` without a prior, a class that cannot be fitted alone borrows
        its scale from all the data, and a column that is constant throughout does not affect the
        decision. With `AutoDensity()`, `X` may hold categories, times and missing cells.
    priors : array of shape (n_classes,), mapping from label to prior, or None
        They sum to 1, and an array is in the order of `classes_`. None takes each class's share
        of the sample weight.
    loss : array of shape (n_classes, n_classes), frame or None
        `loss[i][j]` is the cost of deciding j when i is true; `predict` minimises the expected
        cost. None counts every mistake alike, which decides for the largest posterior. A frame
        is matched by its labels.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The sorted labels.
    priors_ : array of shape (n_classes,)
    densities_ : list
        The fitted p(x | class), in the order of `classes_`.
    calibration_ : (slope, knee)
        With the default density only. If r is a class's log-density less the largest, its
        posterior is proportional to its prior times exp(slope · knee · asinh(r / knee)).
    n_features_in_ : int
    feature_names_in_ : array of shape (d,)
        The column names, if `X` had any.
    """

    priors_ = fitted[Floats]("priors")
    densities_ = fitted[list[Any]]("densities")
    calibration_ = fitted[tuple[float, float]]("calibration")

    def __init__(self, density: Any = None, *, priors: Data = None, loss: Data = None) -> None:
        self.density = density
        self.priors = priors
        self.loss = loss

    def logpdf(self, X: Data) -> Floats:
        """The log of the mixture density, Σ P(class) p(x | class), at queries `(..., d)`."""
        return self._answer(X, fit_of(self).density, True)

    def pdf(self, X: Data) -> Floats:
        """The mixture density itself."""
        return checked_pdf(self, X, fit_of(self))

    def _nested_estimator(self, name: str) -> Any:
        if name == "density" and self.density is None:
            self.density = KDE(SUPERVISED)
        return super()._nested_estimator(name)

    def _read_and_fit(self, X: Data, y: Data, sample_weight: Data, sampling: Sampling) -> BayesFit:
        density = self.density
        if not isinstance(density, AutoDensity):
            return super()._read_and_fit(X, y, sample_weight, sampling)
        settings = density.kinds, density.bounds, density.period
        table, generator = (
            read_given_table(X, sample_weight, sampling, *settings),
            generator_of(density),
        )
        data, encoding = table.data, table.encoding
        classes, codes = encode(read_labels(y, table.n_input_rows, table.kept))
        priors = read_priors(self.priors, classes, weight_by_group(codes, data.weights))
        loss = read_loss(self.loss, classes)
        with CallScope(density):
            warn_if_ambiguous(_with_labels(table.as_samples(), codes))
            # Shared, so that no class has a probability where another has a density.
            description = describe(data, encoding, table.domain)
            members = (data.take(np.flatnonzero(codes == code)) for code in range(len(classes)))
            models = [with_fit(density, fit_table(own, description, generator)) for own in members]
        return BayesFit(
            encoding.columns,
            classes,
            priors,
            models,
            loss,
            {},
            None,
            encoding,
            n_effective=data.size,
        )

    def _make_fit(self, samples: Samples, codes: Ints, classes: Labels) -> BayesFit:
        density = _read_density(self.density, samples)
        priors = read_priors(self.priors, classes, weight_by_group(codes, samples.weights))
        loss = read_loss(self.loss, classes)
        rows = [np.flatnonzero(codes == code) for code in range(len(classes))]
        if isinstance(density, KDE) and _is_rule(density, SUPERVISED):
            with np.errstate(all="ignore"):  # huge weights overflow when tried as counts
                warn_if_ambiguous(_with_labels(samples, codes))
        fit_classes = _fit_kernels if isinstance(density, KDE) else _fit_others
        fits = fit_classes(density, _Classes(samples, codes, rows, classes))
        columns = np.flatnonzero(samples.constant_columns()).tolist() if fits.is_pooled else []
        return BayesFit(
            samples.columns,
            classes,
            priors,
            fits.models,
            loss,
            {column: float(samples.box[1, column]) for column in columns},
            None if fits.calibration is None else (fits.calibration.slope, fits.calibration.knee),
            n_effective=samples.effective_size,
        )


class _Classes(NamedTuple):
    samples: Samples
    codes: Ints
    rows: list[Ints]  # of each class
    labels: Labels

    def fit(self, density: Any, changes: list[dict[str, Any]] | None = None) -> list[Any]:
        """A copy of `density` for each class, with that class's `changes` to its parameters."""
        models = [copy.deepcopy(density) for _ in self.rows]
        for model, own in zip(models, changes or (), strict=False):
            model.set_params(**own)
        for model, members, label in zip(models, self.rows, self.labels.tolist(), strict=True):
            _fit_class(model, self.samples, members, label)
        return models


class _ClassFits(NamedTuple):
    models: list[Any]
    is_pooled: bool = False  # whether all classes treat a constant column alike
    calibration: Calibration | None = None


def _with_labels(samples: Samples, codes: Ints) -> Samples:
    """A frequency table has a row for each class in each cell, so only labelled rows differ."""
    if samples.weights is None:
        return samples
    points = np.column_stack([samples.points, codes])
    return Samples.of(points, samples.weights, sampling=samples.sampling)


def _is_rule(density: KDE, *rules: str) -> bool:
    return isinstance(density.bandwidth, str) and density.bandwidth in rules


def _fit_kernels(density: KDE, classes: _Classes) -> _ClassFits:
    samples = classes.samples
    if not _is_rule(density, "auto", SUPERVISED):
        return _ClassFits(classes.fit(density))
    domain = read_domain(density.bounds, density.period, density.log, samples.columns)
    if domain.transformed or domain.period.any():
        return _ClassFits(classes.fit(density, [{"bandwidth": "auto"} for _ in classes.rows]))
    domain.validate(samples)
    smoothing = None
    if _is_rule(density, SUPERVISED):
        kernel = KERNELS[parameters.choice(density.kernel, "kernel", KERNELS)]
        smoothing = Smoothing(kernel, parameters.positive(density.adjust, "adjust"))
    with CallScope(density):
        kernels = choose_class_kernels(samples, classes.codes, classes.rows, domain, smoothing)
    changes = [{"bandwidth": covariance} for covariance in kernels.covariances or ()]
    return _ClassFits(classes.fit(density, changes), True, kernels.calibration)


def _fit_others(density: Any, classes: _Classes) -> _ClassFits:
    try:
        return _ClassFits(classes.fit(density))
    except ValueError:
        if not isinstance(density, Gaussian) or density.prior is not None or density.predictive:
            raise
    form = parameters.choice(density.covariance, "covariance", FORMS)
    ddof = parameters.not_negative(density.ddof, "ddof")
    with CallScope(density):
        moments = class_moments(classes.samples, classes.rows, form, ddof)
    # This prior gives a Gaussian exactly that mean and covariance.
    changes = [{"prior": NormalPrior(mean, each, each), "ddof": 0} for mean, each in moments]
    return _ClassFits(classes.fit(density, changes), True)


def _read_density(density: Any, samples: Samples) -> Any:
    if density is None:
        return KDE(SUPERVISED)
    check_density(density, samples.weights is not None)
    return density


def _fit_class(model: Any, samples: Samples, members: Ints, label: object) -> None:
    points, names = samples.points.take(members, axis=0), samples.columns.names
    is_ours = isinstance(model, Density)
    keywords = taken_keywords(model, samples.sampling.keywords())
    if samples.weights is not None or "weight_kind" in keywords:
        weights = np.ones(len(members)) if samples.weights is None else samples.weights[members]
        unit = samples.sampling.largest_weight if samples.sampling.has_counts else 1.0
        keywords["sample_weight"] = weights * unit
    table = NamedTable(points, names) if is_ours and names is not None else points
    try:
        model.fit(table, **keywords)
    except ValueError as error:
        context = f"The density of class {label!r} cannot be fitted to its {len(members)} row(s). "
        if is_ours and isinstance(error, DataError):  # it counted the rows of its class alone
            row = samples.input_row(members[error.row])
            raise error.relocated(row, context=context) from error
        raise ValueError(f"{context}{error}") from error
