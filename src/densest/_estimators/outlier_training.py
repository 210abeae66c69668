"""An outlier detector's density, fitted to all rows and without each fold of them."""

import copy
from typing import Any, NamedTuple

import numpy as np

from densest._base.calls import CallScope
from densest._base.density import Density
from densest._estimators.auto_density import AutoDensity, generator_of
from densest._fits.outliers.fit import HeldOutRows, TrainingRows
from densest._fits.outliers.scorers import ModelScorer, Scorer, TableScorer
from densest._selection.outliers.calibration import calibrate
from densest._selection.outliers.folds import detector_folds
from densest._selection.table.reading import read_given_table
from densest._selection.table.rows import N_FOLDS, folds_and_size
from densest._selection.table.search import MOST_ROWS, describe, fit_in_folds
from densest._stats.ambiguity import warn_if_ambiguous
from densest._stats.samples import Samples, read_samples
from densest._stats.sampling import Sampling
from densest._types import Data, Floats, Generator, Ints
from densest._validation.columns import Columns, NamedTable
from densest._validation.densities import check_density, taken_keywords
from densest._validation.encoding import TableEncoding

# A density that lacks a fold scores a little lower, which matters most where rows are few.
FOLDS, FOLDS_OF_FEW_ROWS, FEW_ROWS = 5, 10, 500
JITTER = 1e-3  # of a column's standard deviation


class Trained(NamedTuple):
    """The fields of `OutlierFit` that come from the data."""

    columns: Columns
    density: Any
    encoding: TableEncoding | None
    training: TrainingRows
    scorers: tuple[Scorer, ...]
    held_out: HeldOutRows


def train_auto_density(
    density: AutoDensity, X: Data, sample_weight: Data, sampling: Sampling, generator: Generator
) -> Trained:
    """Its members are averages over folds anyway, so one fit in the detector's folds is enough."""
    table = read_given_table(
        X, sample_weight, sampling, density.kinds, density.bounds, density.period
    )
    warn_if_ambiguous(table.as_samples())
    data, encoding = table.data.at_most(MOST_ROWS), table.encoding
    samples = data.as_samples(list(range(encoding.columns.count)))
    with CallScope(density):
        description = describe(table.data, encoding, table.domain)
        _, size = folds_and_size(data, description.has_values)
        folds, labels = detector_folds(samples, N_FOLDS, description.has_values, generator)
        fit = fit_in_folds(data, description, folds, size, generator_of(density))
    scorers: list[Scorer] = [
        TableScorer.of_fold(fit, label, len(folds), data.rows[fold.training])
        for label, fold in enumerate(folds)
    ]
    scorers.append(TableScorer(fit, {}))
    model = copy.deepcopy(density)
    model._fit = fit
    training = TrainingRows(table.data.rows, table.kept, table.n_input_rows)
    calibrated = calibrate(scorers, data.rows, samples, labels, generator)
    return Trained(encoding.columns, model, encoding, training, *calibrated)


def train_other_density(
    density: Any, X: Data, sample_weight: Data, sampling: Sampling, generator: Generator
) -> Trained:
    samples = read_samples(X, sample_weight, sampling)
    check_density(density, samples.weights is not None or sampling.has_counts)
    if isinstance(density, Density):
        model = copy.deepcopy(density).fit(X, None, sample_weight, **sampling.keywords())
    else:
        model = _fitted_copy(density, samples.points, samples.given_weights(), sampling)
    count = FOLDS_OF_FEW_ROWS if samples.n <= FEW_ROWS else FOLDS
    folds, labels = detector_folds(samples, count, True, generator)
    # A common row may be a whole cell of a tally, which no fold can do without.
    common = np.flatnonzero(labels < 0)
    scorers: list[Scorer] = [
        _fold_scorer(density, samples, np.union1d(fold.training, common), generator)
        for fold in folds
    ]
    scorers.append(ModelScorer(model, samples.points))
    kept = samples.input_row(np.arange(samples.n))
    training = TrainingRows(samples.points, kept, samples.n_input_rows)
    calibrated = calibrate(scorers, samples.points, samples, labels, generator)
    return Trained(samples.columns, model, None, training, *calibrated)


def _fold_scorer(density: Any, samples: Samples, rows: Ints, generator: Generator) -> ModelScorer:
    weights, names, given = samples.given_weights()[rows], samples.columns.names, samples.sampling
    # With the defaults spelt out, the folds do not repeat a warning about them.
    sampling = Sampling(given.weight_kind or "relative", given.dependence or "none")

    def scorer(points: Floats) -> ModelScorer:
        table = (
            NamedTable(points, names)
            if isinstance(density, Density) and names is not None
            else points
        )
        return ModelScorer(_fitted_copy(density, table, weights, sampling), points)

    points = samples.points[rows]
    try:
        return scorer(points)
    except ValueError as error:
        # A column may be constant or collinear but for a held-out row. Jitter makes the fit
        # possible, and leaves that row far out.
        noise = JITTER * samples.points.std(axis=0) * generator.standard_normal(points.shape)
        try:
            return scorer((points + noise).clip(*samples.box))
        except ValueError:
            raise ValueError(
                f"To judge each row by the others, the density is fitted to {len(rows)} of the "
                f"{samples.n} rows, and that failed. {error}"
            ) from error


def _fitted_copy(density: Any, X: Data, weights: Floats, sampling: Sampling) -> Any:
    model, keywords = copy.deepcopy(density), taken_keywords(density, sampling.keywords())
    if sampling.has_counts or np.ptp(weights):
        keywords["sample_weight"] = weights
    model.fit(X, **keywords)
    return model
