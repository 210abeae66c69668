"""From a rule's name to the kernel's covariance."""

from dataclasses import replace
from functools import partial

import numpy as np

from densest._engine.sums.boundary.boundary import Boundary
from densest._selection.bandwidth.circular import cut_circles
from densest._selection.bandwidth.columns import describe_column, standardized
from densest._selection.bandwidth.cross_validation import cross_validated_covariance
from densest._selection.bandwidth.plug_in import plug_in_bandwidth
from densest._selection.bandwidth.reference import REFERENCE_FACTORS, scott_factor
from densest._stats import spread
from densest._stats.domain import Domain, plain_domain
from densest._stats.samples import Samples, Summary
from densest._types import Floats

RULES = ("auto", "scott", "silverman", "sj", "isj", "lscv", "mlcv")
_ALTERNATIVE = "give the bandwidth as a number"


def rule_covariance(rule: str, summary: Summary, domain: Domain | None = None) -> Floats:
    """The `(d, d)` covariance in kernel coordinates, for any kernel of unit covariance."""
    columns, d = summary.columns, summary.columns.count
    if d > 1 and rule in ("sj", "isj"):
        raise ValueError(
            f"The rule {rule!r} is for one column, but X has {d}, from {columns.label(0)} to "
            f"{columns.label(d - 1)}. Use 'auto', 'lscv' or 'mlcv', or fit one column at a time."
        )
    domain = domain or plain_domain(d)
    summary = summary.transformed(domain.forward)
    # A circle is cut where the samples are sparse, which moments do not tell.
    if rule in REFERENCE_FACTORS and not domain.period.any():
        return _reference_rule(rule, summary, 1.0)
    return summary.on_rows(partial(_rule_on_rows, rule, domain.boundary))


def least_bandwidths(domain: Domain, samples: Samples, growth: float = 1.0) -> Floats:
    """For each column, half its rounding step in kernel coordinates; 0 if it is constant."""
    samples, _ = cut_circles(samples.transformed(domain.forward), domain.boundary)
    least = np.zeros(samples.columns.count)
    for index in np.flatnonzero(samples.box[0] < samples.box[1]).tolist():
        column = describe_column(samples, index)
        least[index] = column.least_bandwidth * column.scale
    return least


def _reference_rule(rule: str, summary: Summary, growth: float) -> Floats:
    _check_spread(rule, summary)
    size, d = summary.effective_size, summary.columns.count
    covariance = summary.moments().covariance
    with np.errstate(over="ignore"):
        covariance *= size / (size - 1) * REFERENCE_FACTORS[rule](size * growth, d) ** 2
    _check_range(rule, covariance, summary)
    if d > 1:
        alternative = f"use bandwidth='auto', or {_ALTERNATIVE}"
        problem = f"The rule {rule!r} needs a covariance of full rank, but {{}} of X is collinear"
        spread.check_not_collinear(covariance, summary.columns, problem, alternative)
    return covariance


def _rule_on_rows(rule: str, boundary: Boundary, samples: Samples, growth: float) -> Floats:
    samples, boundary = cut_circles(samples, boundary)
    if rule in REFERENCE_FACTORS:
        return _reference_rule(rule, samples, growth)
    samples = samples.thinned()
    _check_spread(rule, samples)
    d = samples.columns.count
    columns = [describe_column(samples, index) for index in range(d)]
    centres, scales = np.array([(column.centre, column.scale) for column in columns]).T
    if len(boundary.columns):
        bounds = np.array([boundary.low, boundary.high])
        low, high = np.where(np.isinf(bounds), bounds, standardized(bounds, centres, scales))
        boundary = replace(boundary, low=low, high=high)
    shrink = scott_factor(growth, d)
    if d == 1 and rule in ("auto", "sj", "isj"):
        bandwidth = shrink * plug_in_bandwidth(rule, columns[0], boundary)
        covariance = np.array([[max(bandwidth, columns[0].least_bandwidth) ** 2]])
    else:
        covariance = cross_validated_covariance(rule, samples, columns, boundary, shrink)
    with np.errstate(over="ignore"):
        covariance = covariance * scales * scales[:, None]
        covariance = np.tril(covariance) + np.tril(covariance, -1).T
    _check_range(rule, covariance, samples)
    return covariance


def _check_spread(rule: str, summary: Summary) -> None:
    subject = f"The rule {rule!r}"
    spread.check_more_rows_than_columns(summary, subject, _ALTERNATIVE)
    problem = subject + " finds no spread in {} of X, which is constant"
    spread.check_no_constant_column(summary, problem, _ALTERNATIVE)
    if summary.effective_size < 1 + 1e-8:
        raise ValueError(
            f"{subject} needs more than one sample, but sample_weight puts all its weight on one "
            f"row. Check the weights, or {_ALTERNATIVE}."
        )


def _check_range(rule: str, covariance: Floats, summary: Summary) -> None:
    what = f"For the rule {rule!r}, the spread of"
    spread.check_variances(covariance.diagonal(), summary.columns, what)
