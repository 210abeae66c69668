"""How much a kernel density estimate smooths: the kernel's covariance, and each sample's factor."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from densest._fits.kde import KDEFit, KDESettings, fill_outside
from densest._selection.bandwidth.rules import RULES, least_bandwidths, rule_covariance
from densest._stats.covariance import checked_covariance
from densest._stats.domain import Domain
from densest._stats.samples import Samples, Summary
from densest._stats.spread import check_variances
from densest._types import Floats
from densest._validation import parameters
from densest._validation.arrays import as_floats

FACTOR_LIMITS = (0.2, 5.0)
# Both were chosen by the integrated squared error on skewed, long-tailed and Marron-Wand
# densities. With either at 1, adaptive kernels are too narrow at the peaks.
PILOT_WIDTH = 3.0
ADAPTIVE_WIDTH = 1.2


def choose_covariance(
    bandwidth: Any, adjust: float, adaptive: bool, summary: Summary, domain: Domain
) -> Floats:
    """The kernel's covariance, `adjust` included, as a new `(d, d)` array."""
    columns, d = summary.columns, summary.columns.count
    if bandwidth is None or callable(bandwidth):
        raise TypeError(
            "bandwidth must be a number, one for each column, a covariance matrix, or one of "
            f"{', '.join(map(repr, RULES))}, not {bandwidth!r}."
        )
    if isinstance(bandwidth, str):
        rule = parameters.choice(bandwidth, "bandwidth rule", RULES)
        covariance = rule_covariance(rule, summary, domain)
        if adaptive and rule == "auto" and d == 1:  # adaptive kernels have less bias
            adjust *= ADAPTIVE_WIDTH
    elif np.isscalar(bandwidth) or (matrix := as_floats(bandwidth, "bandwidth")[0]).ndim < 2:
        stds = parameters.positive_per_column(bandwidth, "bandwidth", columns).tolist()
        # Adjusted first, since only the square of the product need fit in float64.
        covariance, adjust = np.diag([(std * adjust) * (std * adjust) for std in stds]), 1.0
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
    check_variances(covariance.diagonal(), columns, what, margin=PILOT_WIDTH**2)
    return covariance


@dataclass(frozen=True)
class AbramsonFactors:
    """Abramson's (1982) square-root law: a kernel's width goes as a pilot density to the -1/2."""

    pilot: KDESettings
    least: float

    @classmethod
    def choose(cls, settings: KDESettings, summary: Summary) -> "AbramsonFactors":
        pilot = replace(settings, covariance=PILOT_WIDTH**2 * settings.covariance)
        # No factor may take a kernel below its column's least bandwidth.
        ratios = summary.on_rows(partial(least_bandwidths, settings.domain)) / settings.stds
        return cls(pilot, float(np.clip(ratios.max(), FACTOR_LIMITS[0], 1)))

    def from_pilot(self, log_pilot: Floats, mean_log_pilot: float) -> Floats:
        """The factors, given the pilot's log-density and its mean over all samples."""
        factors = np.exp(np.minimum((mean_log_pilot - log_pilot) / 2, 700))
        return factors.clip(self.least, FACTOR_LIMITS[1])

    def of_samples(self, samples: Samples) -> Floats:
        """The factor of each row of the input."""
        pilot = KDEFit(samples.columns, samples, self.pilot)

        def log_pilot_at(rows: Floats) -> Floats:
            points, is_inside = self.pilot.domain.to_kernel_coordinates(rows)
            return fill_outside(pilot.kernel_density(points, True), is_inside, -np.inf)

        logs = pilot.kernel_density(pilot.mixture.centres, True)
        mean = float(np.average(logs, weights=samples.weights))
        return self.from_pilot(samples.per_input_row(logs, log_pilot_at), mean)
