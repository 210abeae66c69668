"""The density of one or two of a model's columns, for every kind of model."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from densest._base.estimator import fit_of
from densest._estimators.kde import KDE
from densest._fits.base import DensityFit
from densest._fits.kde import KDEFit
from densest._fits.knn_density import KNNFit
from densest._types import Floats, Ints

DRAWS = 100_000


def marginals_of(fit: Any) -> Callable[[list[int]], DensityFit]:
    """A function from columns to their density."""

    @cache
    def draws() -> Floats:
        return fit.draw(DRAWS, np.random.default_rng(0))

    def marginal(columns: list[int]) -> DensityFit:
        if columns == list(range(fit.columns.count)):
            return fit
        if isinstance(fit, KNNFit):
            return _knn_of_columns(fit, np.array(columns))
        if isinstance(fit, KDEFit) and not fit.mixture.is_gaussian:  # it has no closed form
            points = draws()[:, columns]
            bounds = list(zip(points.min(axis=0), points.max(axis=0), strict=True))
            return fit_of(KDE(bounds=bounds, rtol=1e-3).fit(points))
        return fit.marginal(np.array(columns))

    return marginal


def _knn_of_columns(fit: KNNFit, columns: Ints) -> KNNFit:
    """It has no finite mass to integrate, so the same estimate is made of these columns."""
    samples, scales = fit.samples.of_columns(columns), fit.settings.scales
    if samples.constant_columns().all():
        raise ValueError(
            f"{fit.columns.label(columns[0])} is constant, so a KNNDensity has no curve there. "
            "Choose other columns, with columns=[...]."
        )
    scales = None if scales is None else scales[columns]
    return KNNFit(samples.columns, samples, replace(fit.settings, scales=scales, box=samples.box))
