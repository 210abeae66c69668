"""Rules that choose the kernel's covariance from the data. docs/bandwidth.md gives the formulas."""

import numpy as np

from densest._selection.bandwidth.automatic import isotropic_bandwidth
from densest._selection.bandwidth.checks import check_range, check_rank, check_spread, scott_factor
from densest._selection.bandwidth.columns import read_column, standardized
from densest._selection.bandwidth.cross_validation import cross_validated
from densest._selection.bandwidth.plug_in import plug_in_bandwidth
from densest._types import Floats
from densest._validation.arrays import Samples

__all__ = ["MOMENT_RULES", "RULES", "isotropic_bandwidth", "rounding_floors", "rule_covariance"]

RULES = ("auto", "scott", "silverman", "sj", "isj", "lscv", "mlcv")
# These read only the size and the covariance of the samples.
MOMENT_RULES = ("scott", "silverman")


def rule_covariance(
    rule: str,
    samples: Samples,
    n_threads: int | None,
    *,
    bounds: Floats | None = None,
    size: float | None = None,
) -> Floats:
    """The kernel's `(d, d)` covariance by one of `RULES`, for any kernel of unit covariance.

    `bounds` is `(2, d)`: where the estimate is mirrored, with ±inf for an open side. `size` is the
    effective size of a larger whole that the samples were drawn from.
    """
    d = samples.points.shape[1]
    if d > 1 and rule in ("sj", "isj"):
        raise ValueError(
            f"The rule {rule!r} is for one column, but X has {d}, from {samples.column(0)} to "
            f"{samples.column(d - 1)}. Use 'auto', 'lscv' or 'mlcv', or fit one column at a time."
        )
    own_size = samples.effective_size
    check_spread(samples, own_size, rule)
    if rule in MOMENT_RULES:
        covariance = samples.moments(n_threads)[1]
        with np.errstate(over="ignore"):
            covariance *= own_size / (own_size - 1) * _reference_factor(rule, size or own_size, d)
        check_range(covariance, samples, rule)
        if d > 1:
            check_rank(covariance, samples, rule)
        return covariance

    columns = [read_column(samples, index) for index in range(d)]
    centres, scales, floors = np.array([(c.centre, c.scale, c.floor) for c in columns]).T
    if bounds is not None:
        bounds = np.where(np.isinf(bounds), bounds, standardized(bounds, centres, scales))
    shrink = scott_factor(size / own_size, d) if size else 1.0
    if d == 1 and rule in ("auto", "sj", "isj"):
        bandwidth = max(shrink * plug_in_bandwidth(rule, columns[0], bounds), floors[0])
        covariance = np.array([[bandwidth**2]])
    else:
        covariance = cross_validated(rule, samples, columns, bounds, shrink, n_threads)
    with np.errstate(over="ignore"):
        covariance = covariance * scales * scales[:, None]
        covariance = np.tril(covariance) + np.tril(covariance, -1).T
    check_range(covariance, samples, rule)
    return covariance


def rounding_floors(samples: Samples) -> Floats:
    """Each column's least bandwidth: half its rounding step, and 0 if it is constant."""
    floors = np.zeros(samples.points.shape[1])
    for index in np.flatnonzero(samples.box[0] < samples.box[1]).tolist():
        column = read_column(samples, index)
        floors[index] = column.floor * column.scale
    return floors


def _reference_factor(rule: str, size: float, d: int) -> float:
    return scott_factor(size * (d + 2) / 4 if rule == "silverman" else size, d) ** 2
