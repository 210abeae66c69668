"""Small numerical helpers that the layers share."""

import numpy as np

from densest._types import Floats


def exp_in_place(logs: Floats) -> Floats:
    """A density beyond float64 is inf, with no warning."""
    with np.errstate(over="ignore"):
        return np.exp(logs, out=logs)
