"""The settings of the nearest-neighbour models: the columns' scales, and k."""

import math
from typing import Any

import numpy as np

from densest._engine.neighbours.search import METRICS
from densest._fits.knn_density import KNNSettings
from densest._stats.samples import Summary
from densest._stats.spread import check_no_constant_column
from densest._types import Data, Floats
from densest._validation import parameters


def choose_scales(scale: Data, summary: Summary) -> Floats | None:
    """The `scale` parameter as one divisor for each column."""
    if scale is None:
        return None
    if not isinstance(scale, str):
        return parameters.positive_per_column(scale, "scale", summary.columns)
    parameters.choice(scale, "scale", ["std"])
    problem = "scale='std' cannot be used: {} is constant"
    check_no_constant_column(summary, problem, "give the divisors as numbers")
    stds = np.sqrt(summary.moments().covariance.diagonal())
    return parameters.positive_per_column(stds, "The standard deviation", summary.columns)


def choose_density_settings(k: Any, metric: Any, scale: Data, summary: Summary) -> KNNSettings:
    if isinstance(k, str):
        parameters.choice(k, "k", ["auto"])
        # The ball holds √N of the N effective observations, and k counts the rows that make those.
        k = max(1, round(summary.effective_rows / math.sqrt(summary.effective_size)))
    k = parameters.integer(k, "k")
    if k > summary.n:
        raise ValueError(
            f"k={k} is more than the {summary.n} sample(s) of positive weight; choose a smaller k."
        )
    metric = parameters.choice(metric, "metric", METRICS)
    if summary.n > 1 and summary.constant_columns().all():
        raise ValueError(
            f"All {summary.n} rows of X are the same, so no ball around them has a volume. Use "
            "KDE or ParzenWindow with a numeric bandwidth."
        )
    return KNNSettings(k, metric, choose_scales(scale, summary), summary.box)
