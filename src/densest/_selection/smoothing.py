"""How much to smooth: the kernel's covariance, and each sample's factor."""

import sys
from typing import Any

import numpy as np

from densest._compiled import moments
from densest._selection.bandwidth import RULES, rounding_floors, rule_covariance
from densest._stats.domain import PERIOD, Domain
from densest._types import Floats
from densest._validation import parameters
from densest._validation.arrays import Samples, as_floats, column_ranges

FACTOR_LIMITS = (0.2, 5.0)
# Both were chosen by the integrated squared error on skewed, long-tailed and Marron-Wand
# densities. With either at 1, adaptive kernels are too narrow at the peaks.
PILOT_WIDTH = 3.0
ADAPTIVE_WIDTH = 1.2
# With less of a column's variance to itself than this, a covariance is singular but for rounding.
_LEAST_SHARE = 1e-14


def read_covariance(
    bandwidth: Any,
    adjust: float,
    samples: Samples,
    domain: Domain | None,
    n_threads: int | None,
    size: float | None,
) -> Floats:
    """The kernel's covariance, `adjust` included, as a new `(d, d)` array.

    `size` is the effective size of a larger whole that the samples were drawn from.
    """
    d = samples.points.shape[1]
    if isinstance(bandwidth, str):
        rule = parameters.choice(bandwidth, "bandwidth rule", RULES)
        bounds = None
        if domain is not None:
            samples = _as_rules_see(samples, domain, n_threads)
            bounds = _walls(samples.box, domain)
        covariance = rule_covariance(rule, samples, n_threads, bounds=bounds, size=size)
    else:
        if bandwidth is None or callable(bandwidth):
            raise TypeError(
                "bandwidth must be a number, one for each column, a covariance matrix, or one of "
                f"{', '.join(map(repr, RULES))}, not {bandwidth!r}."
            )
        if np.isscalar(bandwidth) or as_floats(bandwidth, "bandwidth")[0].ndim < 2:
            deviations = parameters.positive_per_column(bandwidth, "bandwidth", d, samples.names)
            scaled = [each * adjust for each in deviations.tolist()]
            covariance, adjust = np.diag([each * each for each in scaled]), 1.0
        else:
            covariance = _read_matrix(as_floats(bandwidth, "bandwidth")[0], d)
    if adjust != 1:
        with np.errstate(over="ignore"):
            covariance = covariance * adjust * adjust
    for column, variance in enumerate(covariance.diagonal().tolist()):
        if not sys.float_info.min <= variance < sys.float_info.max / PILOT_WIDTH**2:
            raise ValueError(
                f"The bandwidth for {samples.column(column)}, adjust included, is too "
                f"{'small' if variance < 1 else 'large'} for float64 to hold its square. Rescale "
                "the column so that it lies between 1e-150 and 1e150."
            )
    return covariance


def adaptive_widening(bandwidth: Any, d: int) -> float:
    """What multiplies the bandwidth of adaptive kernels, which have less bias than fixed ones."""
    return ADAPTIVE_WIDTH if d == 1 and isinstance(bandwidth, str) and bandwidth == "auto" else 1.0


def local_factors(log_pilot: Floats, log_typical: float, least: float) -> Floats:
    """Abramson's square-root law, from the pilot density and its geometric mean at the samples."""
    return np.exp(np.minimum((log_typical - log_pilot) / 2, 700)).clip(least, FACTOR_LIMITS[1])


def least_factor(samples: Samples, domain: Domain | None, deviations: Floats) -> float:
    """No factor may shrink the kernel's `deviations` below half a column's rounding step."""
    floors = rounding_floors(samples if domain is None else _as_rules_see(samples, domain, 1))
    return float(np.clip((floors / deviations).max(), FACTOR_LIMITS[0], 1))


def _read_matrix(matrix: Floats, d: int) -> Floats:
    if matrix.shape != (d, d):
        raise ValueError(
            f"bandwidth has shape {matrix.shape}, but a covariance for {d} column(s) is "
            f"({d}, {d}). For one standard deviation for each column, give a flat list."
        )
    if not np.isfinite(matrix).all():
        raise ValueError("bandwidth contains NaN or infinity; a covariance must be finite.")
    deviations = np.sqrt(np.abs(matrix.diagonal()))
    if (np.abs(matrix - matrix.T) > 1e-6 * np.outer(deviations, deviations)).any():
        raise ValueError("bandwidth is not symmetric; a 2-D bandwidth is the kernel's covariance.")
    matrix = np.ascontiguousarray(np.where(matrix == matrix.T, matrix, matrix / 2 + matrix.T / 2))
    if moments.whitening(matrix, _LEAST_SHARE) is None:
        raise ValueError(
            "bandwidth is not positive definite, as the kernel's covariance must be. Give one "
            "positive standard deviation for each column, or add to its diagonal."
        )
    return matrix


def _as_rules_see(samples: Samples, domain: Domain, n_threads: int | None) -> Samples:
    """The samples with logarithms taken, and each circle opened where that spreads them least."""
    points = domain.take_logs(samples.points)
    if points is samples.points:
        if not domain.is_periodic.any():
            return samples
        points = points.copy()
    for column in np.flatnonzero(domain.is_periodic):
        values, period = points[:, column], domain.table[PERIOD, column]
        values += period * (values < _best_cut(values, samples.weights, period))
    return Samples(points, samples.weights, column_ranges(points, None, n_threads), samples.names)


def _walls(box: Floats, domain: Domain) -> Floats | None:
    """Where the density goes on without a jump: at bounds, and where a circle was opened."""
    if len(domain.imaged) == 0:
        return None
    slack = np.maximum(domain.table[PERIOD] - (box[1] - box[0]), 0) / 2
    return np.where(domain.is_periodic, box + np.array([-slack, slack]), domain.table[:PERIOD])


def _best_cut(values: Floats, weights: Floats | None, period: float) -> float:
    """The value from which one turn of the circle gives the least variance.

    It turns with the data, so a rule does not depend on where the circle was cut before.
    """
    if weights is None:
        ordered, shares = np.sort(values), np.full(len(values), 1 / len(values))
    else:
        order = np.argsort(values)
        ordered, shares = values[order], weights[order] / weights.sum()
    turns = (ordered - ordered[0]) / period
    turns -= np.einsum("i,i", shares, turns)
    # Moving the first samples, of total share s, up by a turn adds 2 Σ w x + s (1 - s).
    moved = np.cumsum(shares)[:-1]
    added = 2 * np.cumsum(shares * turns)[:-1] + moved * (1 - moved)
    return float(ordered[np.append(0.0, added).argmin()])
