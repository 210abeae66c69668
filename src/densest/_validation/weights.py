"""The check of `sample_weight`."""

from typing import NamedTuple

import numpy as np

from densest._compiled import tables
from densest._engine.threads import threads_for
from densest._types import Data, Floats
from densest._validation.arrays import as_floats
from densest._validation.errors import DataError


class GivenWeights(NamedTuple):
    values: Floats  # may be the caller's own array
    least: float
    most: float


def read_given_weights(sample_weight: Data, n_rows: int) -> GivenWeights:
    """Weights in the caller's units: finite, not negative, and not all zero."""
    weights, _ = as_floats(sample_weight, "sample_weight")
    check_weight_shape(weights.shape, n_rows)
    box = tables.scan(weights[:, None], None, threads_for(n_rows / 2))
    if box is None or box[0, 0] < 0:
        row = int(np.argmin(np.isfinite(weights) & (weights >= 0)))
        remedy = "; weights must be finite and not negative. Use 0 to drop a row."
        raise DataError(f"sample_weight is {weights[row]} at", row, remedy)
    if box[1, 0] == 0:
        raise no_weight_error()
    return GivenWeights(weights, *box[:, 0].tolist())


def read_weights(sample_weight: Data, n_rows: int) -> Floats | None:
    """A new array of the weights over their largest, or None where all are equal."""
    if sample_weight is None:
        return None
    weights, least, most = read_given_weights(sample_weight, n_rows)
    return None if least == most else weights / most


def check_weight_shape(shape: tuple[int, ...], n_rows: int) -> None:
    if shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {shape}; give one weight for each row, ({n_rows},)."
        )


def no_weight_error() -> ValueError:
    return ValueError("sample_weight is zero in every row; at least one must be positive.")
