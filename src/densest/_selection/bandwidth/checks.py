"""Covariances, and the refusal of data that has no spread for a rule to measure."""

import math

import numpy as np

from densest._compiled import moments
from densest._types import Floats
from densest._validation.arrays import Samples

# A column with less than this share of its variance to itself is collinear with the others.
_LEAST_SHARE = 1e-10
_LEAST_VARIANCE = 1e-310
_REMEDY = "give the bandwidth as a number"


def check_spread(samples: Samples, size: float, rule: str) -> None:
    """Raise, and say why, if `rule` cannot work on these samples of effective size `size`."""
    n, d = samples.points.shape
    if n <= d:
        raise ValueError(
            f"The rule {rule!r} needs more rows than columns, but X has {n} sample(s) of positive "
            f"weight in {d} column(s). If its rows are the variables, transpose it (X.T); "
            f"otherwise add rows, or {_REMEDY}."
        )
    is_constant = samples.constant_columns().tolist()
    if True in is_constant:
        raise ValueError(
            f"The rule {rule!r} finds no spread in {samples.column(is_constant.index(True))} of X, "
            f"which is constant. Drop the column, or {_REMEDY}."
        )
    if size < 1 + 1e-8:
        raise ValueError(
            f"The rule {rule!r} needs more than one sample, but sample_weight puts all its weight "
            f"on one row. Check the weights, or {_REMEDY}."
        )


def check_range(covariance: Floats, samples: Samples, rule: str) -> None:
    """Raise if a variance has overflowed or underflowed."""
    for index, variance in enumerate(covariance.diagonal().tolist()):
        if not _LEAST_VARIANCE < variance < math.inf:
            raise ValueError(
                f"The spread of {samples.column(index)} of X is too "
                f"{'small' if variance < 1 else 'large'} for the rule {rule!r} to square it in "
                "float64. Rescale the column, or drop its extreme values."
            )


def has_full_rank(covariance: Floats) -> bool:
    return moments.whitening(covariance, _LEAST_SHARE) is not None


def whitening_of(covariance: Floats) -> Floats:
    """The lower-triangular A with A C Aᵀ = I, for a covariance that is known to have full rank."""
    whitening = moments.whitening(covariance, 0.0)
    assert whitening is not None
    return whitening


def whiten(points: Floats, covariance: Floats) -> Floats:
    # Not a matrix product: its BLAS threads would spin, and take cores from the sums that follow.
    return np.einsum("ij,kj->ik", points, whitening_of(covariance), order="C")


def check_rank(covariance: Floats, samples: Samples, rule: str) -> None:
    """Raise, naming the first column that those before it determine, if there is one."""
    if has_full_rank(covariance):
        return
    index = next(
        last
        for last in range(len(covariance))
        if not has_full_rank(covariance[: last + 1, : last + 1].copy())
    )
    raise ValueError(
        f"The rule {rule!r} needs a covariance of full rank, but {samples.column(index)} of X is "
        f"collinear with the columns before it. Drop it, use bandwidth='auto', or {_REMEDY}."
    )


def scott_factor(size: float, d: int) -> float:
    """Scott's bandwidth over the standard deviation; every rule shrinks at this rate."""
    return size ** (-1 / (d + 4))
