"""From a KDE's `bandwidth` parameter to its kernel's covariance."""

from typing import Any

import numpy as np

from densest._engine.matrices import variances_of
from densest._selection.bandwidth.rules import RULES, Smoothing, apply_rule
from densest._stats.covariance import checked_covariance
from densest._stats.domain import Domain
from densest._stats.samples import Summary
from densest._stats.spread import check_variances
from densest._types import Floats
from densest._validation import parameters

# Abramson's kernels have less bias than fixed ones, so in one column `auto` widens them by this.
# It was chosen by the squared error on skewed, long-tailed and Marron-Wand densities.
ABRAMSON_WIDENING = 1.2
_VARIANCE_MARGIN = 3**2  # Abramson's pilot is 3 times as wide, and its variance must fit in float64


def choose_covariance(
    bandwidth: Any, adjust: float, adaptive: bool, summary: Summary, domain: Domain
) -> Floats:
    return choose_smoothing(bandwidth, adjust, adaptive, summary, domain).covariance


def choose_smoothing(
    bandwidth: Any, adjust: float, adaptive: bool | str, summary: Summary, domain: Domain
) -> Smoothing:
    """The kernel's covariance is a new array, with `adjust` included.

    It is `(d, d)`, but for a bandwidth given as numbers, which stays a `(d,)` vector of variances.
    """
    size, widens_tails = None, adaptive == "tails"
    columns, d = summary.columns, summary.columns.count
    if bandwidth is None or callable(bandwidth):
        raise TypeError(
            "bandwidth must be a number, one for each column, a covariance matrix, or one of "
            f"{', '.join(map(repr, RULES))}, not {bandwidth!r}."
        )
    if isinstance(bandwidth, str):
        rule = parameters.choice(bandwidth, "bandwidth rule", RULES)
        chosen = apply_rule(rule, summary, domain, None if adaptive == "auto" else widens_tails)
        covariance, size = chosen.covariance, chosen.size
        widens_tails = widens_tails or chosen.widens_tails
        if adaptive is True and rule == "auto" and d == 1:
            adjust *= ABRAMSON_WIDENING
    elif (
        np.isscalar(bandwidth)
        or (matrix := parameters.floats_by_column(bandwidth, "bandwidth", columns)).ndim < 2
    ):
        stds = parameters.positive_per_column(bandwidth, "bandwidth", columns).tolist()
        # Adjusted first, since only the square of the product need fit in float64.
        covariance, adjust = np.array([(std * adjust) * (std * adjust) for std in stds]), 1.0
    elif matrix.shape == (d, d):
        covariance = checked_covariance(matrix, "bandwidth")
    else:
        raise ValueError(
            f"bandwidth has shape {matrix.shape}, but a covariance for {d} column(s) is "
            f"({d}, {d}). For one standard deviation for each column, give a flat list."
        )
    if adjust != 1:
        with np.errstate(over="ignore"):
            covariance = covariance * adjust * adjust
    what = "With adjust, the bandwidth for"
    check_variances(variances_of(covariance), columns, what, margin=_VARIANCE_MARGIN)
    return Smoothing(covariance, size or summary.effective_size, widens_tails)
