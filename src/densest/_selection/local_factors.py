"""The factors by which adaptive kernels multiply the bandwidth, one for each sample."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from densest._engine.neighbours.search import NeighbourSearch
from densest._engine.sums.boundary.images import nears_image_limit
from densest._fits.kde import KDEFit, KDESettings, fill_outside
from densest._selection.bandwidth.circular import cut_circles
from densest._selection.bandwidth.columns import least_bandwidths
from densest._stats.covariance import whiten
from densest._stats.domain import Domain
from densest._stats.isolation import (
    nearest_weights,
    neighbour_radii,
    possibly_isolated,
    tail_factors,
)
from densest._stats.recording import Recording
from densest._stats.samples import Samples, Summary
from densest._types import Floats, Ints

FACTOR_LIMITS = (0.2, 5.0)
# Chosen by the integrated squared error on skewed, long-tailed and Marron-Wand densities. At 1,
# adaptive kernels are too narrow at the peaks.
PILOT_WIDTH = 3.0
_LARGEST = 1e150  # a length whose square fits in float64


@dataclass(frozen=True)
class AbramsonFactors:
    """Abramson's (1982) square-root law: a kernel's width goes as a pilot density to the -1/2."""

    pilot: KDESettings
    least: float

    @classmethod
    def choose(cls, settings: KDESettings, summary: Summary) -> "AbramsonFactors":
        pilot = replace(settings, covariance=PILOT_WIDTH**2 * settings.covariance)
        # No factor may take a kernel below its column's least bandwidth.
        ratios = summary.on_rows(partial(_least_bandwidths, settings.domain)) / settings.stds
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


def _least_bandwidths(domain: Domain, samples: Samples, size_ratio: float) -> Floats:
    samples, _ = cut_circles(samples.transformed(domain.forward), domain.boundary)
    return least_bandwidths(Recording(samples))


@dataclass(frozen=True)
class TailFactors:
    """The kernels of isolated samples are widened to reach their neighbours."""

    settings: KDESettings
    observation_weight: float  # of one independent observation, as a fraction of the total weight
    largest: float

    @classmethod
    def choose(cls, settings: KDESettings, summary: Summary) -> "TailFactors":
        boundary, box = settings.domain.boundary, settings.domain.forward(summary.box)
        # A kernel that is wider than a closed interval is flat in it, and only has more images.
        largest = min(
            float((np.minimum(boundary.widths, _LARGEST) / settings.stds).min()), _LARGEST
        )
        while largest > 1 and nears_image_limit(settings.covariance * largest**2, box, boundary):
            largest /= 2
        return cls(settings, 1 / summary.on_rows(_observation_count), max(largest, 1.0))

    def of_samples(self, samples: Samples) -> Floats:
        """The factor of each row of the input; 1 for a row of no weight."""
        factors, thinned = np.ones(samples.n), samples.thinned()
        rows = self._sparse_rows(samples) if thinned is samples else np.arange(samples.n)
        if len(rows):
            factors[rows] = self.from_neighbours(*self.neighbours(thinned, samples.points[rows]))
        return samples.per_input_row(factors, lambda dropped: np.ones(len(dropped)))

    def neighbours(self, samples: Samples, points: Floats) -> tuple[Floats, Floats]:
        """`nearest_weights` at points of the data, in bandwidths and fractions of the weight."""
        rows = Recording(samples).distinct_rows
        search = NeighbourSearch(self._whitened(rows.points), "euclidean")
        return nearest_weights(search, rows.weights / rows.weights.sum(), self._whitened(points))

    def from_neighbours(self, distances: Floats, weights: Floats) -> Floats:
        radii = neighbour_radii(distances, weights, self.observation_weight)
        return np.minimum(tail_factors(radii, len(self.settings.stds)), self.largest)

    def _sparse_rows(self, samples: Samples) -> Ints:
        """The rows whose kernels may be widened."""
        weights = np.ones(samples.n) if samples.weights is None else samples.weights
        observations = weights / (samples.total_weight * self.observation_weight)
        return possibly_isolated(self._whitened(samples.points), observations)

    def _whitened(self, points: Floats) -> Floats:
        limit = _LARGEST * self.settings.stds
        return whiten(
            self.settings.domain.forward(points).clip(-limit, limit), self.settings.covariance
        )


def choose_factor_rule(settings: KDESettings, summary: Summary) -> AbramsonFactors | TailFactors:
    return (TailFactors if settings.adaptive == "tails" else AbramsonFactors).choose(
        settings, summary
    )


def _observation_count(samples: Samples, size_ratio: float) -> float:
    return Recording(samples.thinned()).effective_size * size_ratio
