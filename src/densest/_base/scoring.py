"""The answers that a score averages."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densest._base.estimator import Estimator, fit_of
from densest._types import Data, Floats
from densest._validation.arrays import check_weighted_rows, read_queries
from densest._validation.containers import is_dask
from densest._validation.errors import DataError
from densest._validation.names import check_row_order
from densest._validation.weights import read_given_weights, read_weights


def answers_to_score(
    model: Estimator[Any], call: Callable[[Data], Any], X: Data, sample_weight: Data
) -> NDArray[Any]:
    """`call(X)`, flat and in memory. A row of zero weight may have gaps, and gets any answer."""
    check_row_order(X, sample_weight, "sample_weight")
    try:
        answers = call(X)
    except DataError:
        if sample_weight is None or is_dask(X) or getattr(fit_of(model), "encoding", None):
            raise
        answers = call(_with_unweighted_rows_cleared(model, X, sample_weight))
    answers = np.asarray(answers).ravel()
    if answers.size == 0:
        raise ValueError("X has no rows; a score needs at least one.")
    return answers


def mean_log_likelihood(logs: Floats, sample_weight: Data) -> tuple[float, Floats | None]:
    """Also gives the checked weights."""
    weights = read_weights(sample_weight, logs.size)
    if weights is None:
        return float(logs.mean()), None
    return float(np.average(logs[weights > 0], weights=weights[weights > 0])), weights


def _with_unweighted_rows_cleared(model: Estimator[Any], X: Data, sample_weight: Data) -> Floats:
    columns = fit_of(model).columns
    queries, _ = read_queries(X, columns, type(model).__name__, check_finite=False)
    weights = read_given_weights(sample_weight, len(queries)).values
    check_weighted_rows(queries, columns, weights)
    return np.where(weights[:, None] > 0, queries, 0.0)
