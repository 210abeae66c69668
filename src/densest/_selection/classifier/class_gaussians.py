"""The Gaussians of a Bayes classifier's classes, where some class cannot be fitted alone."""

import numpy as np

from densest._selection import gaussian
from densest._selection.classifier.class_kernels import constant_column_stds
from densest._stats.moments import Moments
from densest._stats.samples import Samples
from densest._types import Ints


def class_moments(samples: Samples, rows: list[Ints], form: str, ddof: float) -> list[Moments]:
    """Each class's mean and positive definite covariance. `rows` lists each class's rows."""
    is_constant = samples.constant_columns()
    if form == "spherical":  # its one variance covers the constant columns too
        is_constant &= is_constant.all()
    varying, stds = np.flatnonzero(~is_constant), constant_column_stds(samples)
    padded = [Moments(samples.box[1].copy(), np.diag(stds**2)) for _ in rows]
    if form == "spherical" and not len(varying):
        return [Moments(mean, gaussian.constrained(matrix, form)) for mean, matrix in padded]
    if not len(varying):
        return padded
    samples = samples.of_columns(varying)
    classes = [samples.of_rows(members) for members in rows]
    try:
        estimates = [gaussian.maximum_likelihood(each, form, ddof) for each in classes]
    except ValueError:
        estimates = _shrunk(samples, classes, form)
    for (mean, covariance), estimate in zip(padded, estimates, strict=True):
        mean[varying], covariance[np.ix_(varying, varying)] = estimate.mean, estimate.scale
    return padded


def _shrunk(samples: Samples, classes: list[Samples], form: str) -> list[gaussian.Estimate]:
    """As prior="weak", but the prior's d rows have the variances of all the classes together.

    Every class is shrunk, since the ratios would otherwise favour those that were not.
    """
    variances, d = samples.moments().covariance.diagonal(), samples.columns.count
    gaussian.check_gaussian_spread(samples, variances, form, gaussian.PRIOR_ALTERNATIVE)
    estimates = []
    for each in classes:
        mean, covariance = each.moments()
        # More weight would leave collinear columns singular in float64.
        size = min(each.effective_size, 1e9)
        covariance = covariance * (size / (size + d)) + np.diag(variances * (d / (size + d)))
        estimates.append(gaussian.Estimate(mean, gaussian.constrained(covariance, form)))
    return estimates
