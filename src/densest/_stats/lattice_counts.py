"""Why the counts on a lattice vary more from value to value than chance allows.

A pattern that repeats comes from the recording: heaps, or rounding twice in different units.
Variation without a pattern comes from rows that were recorded several times.
"""

from typing import NamedTuple

import numpy as np

from densest._types import Floats

_FOURTH_DIFFERENCE = np.array([1.0, -4, 6, -4, 1])  # removes the density's own variation
_FEWEST_VALUES = 30
_LONGEST_PERIOD = 12  # in steps
_MEDIAN_OF_CHI_SQUARED = 0.455
_LEAST_EXCESS = 1.5  # of the median squared residual; that of a lone row is 1
_LEAST_CORRELATION = 0.7  # of residuals that are one period apart


class Excess(NamedTuple):
    period: float = 0.0  # of the pattern, in the column's units
    dispersion: float = 1.0  # a count's variance over its mean: about the copies of each row


def excess_variation(values: Floats, counts: Floats, step: float) -> Excess:
    """`values` are distinct and increasing. There is no excess unless they are `step` apart."""
    if len(values) < _FEWEST_VALUES or not step:
        return Excess()
    with np.errstate(over="ignore"):
        gaps = np.minimum(np.diff(values) / step, 2 * _LONGEST_PERIOD)  # longer ones look alike
    if np.quantile(abs(gaps - np.rint(gaps).clip(1)), 0.75) > 0.1:
        return Excess()
    cells = np.append(2, 2 + np.rint(gaps).cumsum()).astype(np.int64)
    totals = np.bincount(cells, counts, cells[-1] + 3)
    variances = np.convolve(totals, _FOURTH_DIFFERENCE**2, "valid")
    residuals = np.convolve(totals, _FOURTH_DIFFERENCE, "valid") / np.sqrt(variances + 1e-300)
    excess = float(np.median(residuals[totals[2:-2] > 0] ** 2))
    if excess <= _LEAST_EXCESS:
        return Excess()
    residuals /= np.linalg.norm(residuals)
    lags = np.arange(2, _LONGEST_PERIOD + 1)
    correlations = np.array([np.einsum("i,i", residuals[lag:], residuals[:-lag]) for lag in lags])
    if correlations.max() > _LEAST_CORRELATION:
        return Excess(period=step * float(lags[correlations.argmax()]))
    return Excess(dispersion=excess / _MEDIAN_OF_CHI_SQUARED)
