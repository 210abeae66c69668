"""The density levels that enclose given probabilities."""

import numpy as np

from densest._types import Floats


def coverage_levels(log_density: Floats, weights: Floats | None, coverage: Floats) -> Floats:
    """For each coverage, the highest density at or above which that much of the weight lies."""
    if weights is None:
        descending = np.sort(log_density)[::-1]
        covered = np.arange(1.0, len(descending) + 1)
    else:
        order = np.argsort(log_density)[::-1]
        descending, covered = log_density[order], np.cumsum(weights[order])
    with np.errstate(over="ignore"):
        return np.exp(descending[np.searchsorted(covered, coverage * covered[-1] * (1 - 1e-15))])
