"""The density of one or two of a model's columns, for every kind of model."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from densest._estimators.histogram import Histogram
from densest._estimators.kde import KDE
from densest._estimators.knn_density import KNNDensity
from densest._estimators.parzen import ParzenWindow
from densest._types import Floats
from densest._validation.arrays import Samples

DRAWS = 100_000


def marginals_of(model: Any) -> Callable[[list[int]], Any]:
    """A function from columns to their fitted density."""

    @cache
    def draws() -> Floats:
        return model.sample(DRAWS, random_state=0)

    def marginal(columns: list[int]) -> Any:
        if columns == list(range(model.n_features_in_)):
            return model
        if isinstance(model, KNNDensity):
            # It has no finite mass to integrate, so the same estimate is made of these columns.
            if model._samples.constant_columns()[columns].all():
                raise ValueError(
                    f"{model._samples.column(columns[0])} is constant, so a KNNDensity has no "
                    "curve there. Choose other columns, with columns=[...]."
                )
            scale = None if model._scales is None else model._scales[columns]
            estimate = KNNDensity(model.k_, metric=model._metric, scale=scale)
            return _fit_columns(estimate, model._samples, columns)
        if isinstance(model, ParzenWindow):
            return _fit_columns(ParzenWindow(model.width_[columns]), model._samples, columns)
        if isinstance(model, Histogram):
            return Histogram([model.edges_[column] for column in columns]).fit(draws()[:, columns])
        with suppress(ValueError):  # only the Gaussian kernel has a closed form
            return model.marginal(columns)
        points = draws()[:, columns]
        edges = list(zip(points.min(axis=0), points.max(axis=0), strict=True))
        return KDE(bounds=edges, rtol=1e-3).fit(points)

    return marginal


def _fit_columns(estimate: Any, samples: Samples, columns: list[int]) -> Any:
    return estimate.fit(samples.points[:, columns], sample_weight=samples.weights)
