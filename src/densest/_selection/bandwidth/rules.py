"""From a rule's name to the kernel's covariance."""

from functools import partial
from typing import NamedTuple

import numpy as np

from densest._engine.sums.boundary.boundary import Boundary
from densest._selection.bandwidth.reference import REFERENCE_FACTORS
from densest._stats import spread
from densest._stats.domain import Domain, plain_domain
from densest._stats.samples import Samples, Summary
from densest._types import Floats

RULES = ("auto", "scott", "silverman", "sj", "isj", "lscv", "mlcv")
_ALTERNATIVE = "give the bandwidth as a number"


class Smoothing(NamedTuple):
    covariance: Floats  # in kernel coordinates, for any kernel of unit covariance
    size: float  # the effective sample size that the rule used
    widens_tails: bool = False  # the covariance suits the bulk, so isolated kernels are widened


def apply_rule(
    rule: str, summary: Summary, domain: Domain | None = None, widens_tails: bool | None = False
) -> Smoothing:
    """`widens_tails` tells `auto` whether isolated kernels will be widened; None lets it decide."""
    columns, d = summary.columns, summary.columns.count
    if d > 1 and rule in ("sj", "isj"):
        raise ValueError(
            f"The rule {rule!r} is for one column, but X has {d}, from {columns.label(0)} to "
            f"{columns.label(d - 1)}. Use 'auto', 'lscv' or 'mlcv', or fit one column at a time."
        )
    if domain is None or domain.is_plain:
        domain = plain_domain(d)
    else:
        summary = summary.transformed(domain.forward)
    # A circle is cut where the samples are sparse, which moments do not tell.
    if rule in REFERENCE_FACTORS and (domain.is_plain or not domain.period.any()):
        return _reference_rule(rule, summary, 1.0)
    return summary.on_rows(partial(_rule_on_rows, rule, domain.boundary, widens_tails))


def _reference_rule(rule: str, summary: Summary, size_ratio: float) -> Smoothing:
    size, d = summary.effective_size, summary.columns.count
    _check_spread(rule, summary, size)
    covariance = summary.moments().covariance
    with np.errstate(over="ignore"):
        covariance *= size / (size - 1) * REFERENCE_FACTORS[rule](size * size_ratio, d) ** 2
    _check_range(rule, covariance, summary)
    if d > 1:
        problem = f"The rule {rule!r} needs a covariance of full rank, but {{}} of X is collinear"
        alternative = f"use bandwidth='auto', or {_ALTERNATIVE}"
        spread.check_not_collinear(covariance, summary.columns, problem, alternative)
    return Smoothing(covariance, size * size_ratio)


def _rule_on_rows(
    rule: str, boundary: Boundary, widens_tails: bool | None, samples: Samples, size_ratio: float
) -> Smoothing:
    # Imported here, so that a program with a given bandwidth does not load the searches.
    from densest._selection.bandwidth import automatic, circular, columns, large_tables, textbook
    from densest._stats.recording import Recording

    samples, boundary = circular.cut_circles(samples, boundary)
    if rule in REFERENCE_FACTORS:
        return _reference_rule(rule, samples, size_ratio)
    size, samples = samples.effective_size, samples.thinned()
    _check_spread(rule, samples, size)
    # A long table is first tried on a random part, since to read all its rows takes far longer.
    has_part = rule == "auto" and 2 <= samples.columns.count <= 3
    part = large_tables.random_part(samples) if has_part else None
    for rows in [samples] if part is None else [part, samples]:
        recording, ratio = Recording(rows), samples.effective_size / rows.effective_size
        data = columns.standardize(recording, boundary)
        if rule == "auto":
            choice = automatic.choose(data, size_ratio * ratio, widens_tails)
        else:
            choice = automatic.Choice(textbook.choose(rule, data, size_ratio * ratio), False)
        if not choice.needs_all_rows:
            break
    with np.errstate(over="ignore"):
        covariance = choice.covariance * data.scales * data.scales[:, None]
        covariance = np.tril(covariance) + np.tril(covariance, -1).T
    _check_range(rule, covariance, samples)
    size = min(size, recording.effective_size * ratio)
    return Smoothing(covariance, size * size_ratio, choice.widens_tails)


def _check_spread(rule: str, summary: Summary, size: float) -> None:
    subject = f"The rule {rule!r}"
    spread.check_more_rows_than_columns(summary, subject, _ALTERNATIVE)
    problem = subject + " finds no spread in {} of X, which is constant"
    spread.check_no_constant_column(summary, problem, _ALTERNATIVE)
    if size < 1 + 1e-8:
        raise ValueError(
            f"{subject} needs more than one sample, but sample_weight puts all its weight on one "
            f"row. Check the weights, or {_ALTERNATIVE}."
        )


def _check_range(rule: str, covariance: Floats, summary: Summary) -> None:
    what = f"For the rule {rule!r}, the spread of"
    spread.check_variances(covariance.diagonal(), summary.columns, what)
