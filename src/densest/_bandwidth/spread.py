"""The data's covariance, and the refusal of data that has no spread for a rule to measure."""

import math

from densest._base.tables import Samples
from densest._compiled import moments
from densest._types import Floats

# Values closer than this, relative to their size, differ only by rounding: 0.3 and 0.1 + 0.2.
LAST_BITS = 4 * 2.0**-52
# A column with less than this share of its variance to itself is collinear with the others.
_LEAST_SHARE = 1e-10
_LEAST_VARIANCE = 1e-304
_REMEDY = "give the bandwidth as a number"


def checked_covariance(samples: Samples, rule: str, n_threads: int | None) -> Floats:
    """The unbiased covariance, or an error that says why `rule` cannot work on these samples."""
    n, d = samples.points.shape
    if n <= d:
        raise ValueError(
            f"The rule {rule!r} needs more rows than columns, but X has {n} sample(s) of positive "
            f"weight in {d} column(s). If its rows are the variables, transpose it (X.T); "
            f"otherwise add rows, or {_REMEDY}."
        )
    for index, (low, high) in enumerate(zip(*samples.box.tolist(), strict=True)):
        if high - low <= LAST_BITS * abs(high):
            raise ValueError(
                f"The rule {rule!r} finds no spread in {samples.column(index)} of X, which is "
                f"constant. Drop the column, or {_REMEDY}."
            )
    size = samples.effective_size
    if size < 1 + 1e-8:
        raise ValueError(
            f"The rule {rule!r} needs more than one sample, but sample_weight puts all its weight "
            f"on one row. Check the weights, or {_REMEDY}."
        )
    covariance = samples.moments(n_threads)[1]
    for index, variance in enumerate(covariance.diagonal().tolist()):
        if not _LEAST_VARIANCE < variance < math.inf:
            raise ValueError(
                f"The variance of {samples.column(index)} of X is too "
                f"{'small' if variance < 1 else 'large'} for float64, so the rule {rule!r} cannot "
                "work on it. Rescale the column, or drop its extreme values."
            )
    covariance *= size / (size - 1)
    return covariance


def has_full_rank(covariance: Floats) -> bool:
    return moments.whitening(covariance, _LEAST_SHARE) is not None


def collinear_error(samples: Samples, covariance: Floats, rule: str) -> ValueError:
    """The error that names the first column which those before it determine."""
    index = next(
        last
        for last in range(len(covariance))
        if not has_full_rank(covariance[: last + 1, : last + 1].copy())
    )
    return ValueError(
        f"The rule {rule!r} needs a covariance of full rank, but {samples.column(index)} of X is "
        f"collinear with the columns before it. Drop it, use bandwidth='auto', or {_REMEDY}."
    )
