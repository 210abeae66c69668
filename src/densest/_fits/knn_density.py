"""A fitted k-nearest-neighbour density."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from densest._engine.caching import cached
from densest._engine.kernels import log_ball_volume
from densest._engine.neighbours.search import Balls, NeighbourSearch
from densest._engine.numbers import exp_in_place
from densest._fits.base import DensityFit
from densest._fits.generic import held_out_ranks
from densest._fits.grid import resolvable_axis
from densest._stats.levels import DensityRanks
from densest._stats.samples import Samples
from densest._types import Floats, Ints
from densest._validation.results import checked_exp


@dataclass(frozen=True, eq=False)
class KNNSettings:
    """What is chosen once for all samples, and the formulas that follow from it."""

    k: int
    metric: str
    scales: Floats | None
    box: Floats  # of all the data, even in a fit to some of its rows; it limits what is tied

    def log_density(self, balls: Balls, total_weight: float) -> Floats:
        """log(k_N / (N V)). Each of t samples that are tied on the surface counts (t + 1) / 2t."""
        counted = np.where(balls.spacing > 0, 1.0, (balls.surface + 1) / (2 * balls.surface))
        mass = balls.inside_weight + counted * balls.surface_weight
        logs = self.log_volume(balls)
        return np.subtract(np.log(mass) - math.log(total_weight), logs, out=logs)

    def log_volume(self, balls: Balls) -> Floats:
        d, radius = self.box.shape[1], balls.radius
        log_unit_ball = {
            "euclidean": log_ball_volume(d),
            "chebyshev": d * math.log(2),
            "manhattan": d * math.log(2) - math.lgamma(d + 1),
        }[self.metric]
        if isinstance(balls.spacing, np.ndarray):
            # At duplicates of spacing s, the radius is at least s / 2 and the volume at least sᵈ.
            radius = np.maximum(radius, balls.spacing * max(0.5, math.exp(-log_unit_ball / d)))
        with np.errstate(divide="ignore"):
            logs = np.log(radius)
        logs *= d
        logs += log_unit_ball if self.scales is None else log_unit_ball + np.log(self.scales).sum()
        return logs


@dataclass(frozen=True, eq=False)
class KNNFit(DensityFit):
    samples: Samples
    settings: KNNSettings

    @cached
    def search(self) -> NeighbourSearch:
        samples, settings = self.samples, self.settings
        return NeighbourSearch(
            samples.points, settings.metric, settings.scales, samples.weights, settings.box
        )

    def density(self, queries: Floats, log: bool) -> Floats:
        log_density = partial(self.settings.log_density, total_weight=self.samples.total_weight)
        logs = self.search.map_balls(log_density, queries, self.settings.k)
        return logs if log else exp_in_place(logs)

    def radius(self, queries: Floats) -> Floats:
        def radius(balls: Balls) -> Floats:
            return np.maximum(balls.radius, balls.spacing / 2)

        return self.search.map_balls(radius, queries, self.settings.k)

    def volume(self, queries: Floats) -> Floats:
        logs = self.search.map_balls(self.settings.log_volume, queries, self.settings.k)
        return checked_exp(logs, "A volume", "Use radius or logpdf, or rescale the columns.")

    def count(self, queries: Floats) -> Ints:
        def count(balls: Balls) -> Floats:
            return np.full(len(balls.radius), balls.inside + balls.surface)

        return self.search.map_balls(count, queries, self.settings.k).astype(np.int64)

    def neighbours(self, queries: Floats) -> tuple[Floats, Ints]:
        """The distances to the k nearest samples, and their rows in the input."""
        distances, rows = self.search.nearest(queries, self.settings.k)
        return distances, self.samples.input_row(rows)

    def neighbours_of_samples(self) -> tuple[Floats, Ints]:
        """The same for each row of the input, itself left out."""
        samples = self.samples
        distances, rows = self.search.nearest(samples.points, self.settings.k, self._own_rows())
        if samples.dropped is None:
            return distances, rows
        return (
            samples.per_input_row(distances, lambda dropped: self.neighbours(dropped)[0]),
            samples.per_input_row(
                samples.input_row(rows), lambda dropped: self.neighbours(dropped)[1]
            ),
        )

    def left_out_logpdf(self) -> Floats:
        samples, log_density = self.samples, partial(self.settings.log_density, total_weight=1.0)
        logs = self.search.map_balls(log_density, samples.points, self.settings.k, self._own_rows())
        return logs - samples.log_remaining_weight()

    def of_rows(self, rows: Ints) -> Self:
        settings = replace(self.settings, k=min(self.settings.k, len(rows)))
        return replace(self, samples=self.samples.of_rows(rows), settings=settings)

    def rank_densities(self) -> DensityRanks:
        return held_out_ranks(self)

    def extent(self) -> Floats:
        low, high = self.samples.box
        margin = np.where(high > low, high / 10 - low / 10, np.maximum(1, np.abs(low) * 1e-6))
        return np.array([low - margin, high + margin])

    def default_axis(self, column: int, count: int) -> Floats:
        low, high = np.quantile(self.samples.points[:, column], [0.25, 0.75])
        return resolvable_axis(self, self.samples, column, count, (high - low) / 4 or np.inf)

    def _own_rows(self) -> Ints:
        n, k = self.samples.n, self.settings.k
        if k >= n:
            raise ValueError(
                f"Leaving a row out leaves {n - 1} sample(s), fewer than k={k}; choose a smaller k."
            )
        return np.arange(n)
