"""Fitted Gaussians: one, or a mixture."""

import math
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from densest._engine.caching import cached
from densest._engine.gaussians import GaussianSum
from densest._engine.matrices import interruptibly, product
from densest._engine.numbers import exp_in_place
from densest._fits.base import DensityFit
from densest._fits.generic import quantiles_by_inversion, ranks_from_draws
from densest._stats.components import Components
from densest._stats.levels import DensityRanks, GaussianRanks
from densest._stats.modes import local_maxima, main_maxima
from densest._stats.sampling import UNSTATED, Sampling
from densest._types import Floats, Generator, Ints

# Beyond this many standard deviations lies less than a millionth of the mass.
EXTENT_STDS = 5.0
_STARTS_PER_COMPONENT = 8
_REMOTE = 100  # a squared Mahalanobis distance at which no search for a mode starts


@dataclass(frozen=True, eq=False)
class GaussianFit(DensityFit):
    """A weighted sum of one or more Gaussians."""

    components: Components

    def density(self, queries: Floats, log: bool) -> Floats:
        logs = self._sum.log_density(queries)
        return logs if log else exp_in_place(logs)

    def gradient(self, queries: Floats) -> Floats:
        return self._sum.gradient(queries)[1]

    def responsibilities(self, queries: Floats) -> Floats:
        return self._sum.responsibilities(queries)

    def likeliest_component(self, queries: Floats) -> Ints:
        return self._sum.labels(queries)

    def rank_densities(self) -> DensityRanks:
        means = self.components.means
        if len(means) > 1:
            return ranks_from_draws(self)
        return GaussianRanks(self.density(means, True)[0], self.columns.count)

    def extent(self) -> Floats:
        components = self.components
        # A light component counts only out to the density at which the heaviest one ends.
        squares = EXTENT_STDS**2 + 2 * (components.log_weights - components.log_weights.max())
        is_counted = squares > 0
        reach = np.sqrt(squares[is_counted, None]) * components.stds[is_counted]
        means = components.means[is_counted]
        return np.array([(means - reach).min(axis=0), (means + reach).max(axis=0)])

    def draw(self, n: int, generator: Generator) -> Floats:
        means, weights = self.components.means, self.weights
        draws = generator.standard_normal((n, self.columns.count))
        counts = generator.multinomial(n, weights / weights.sum())
        blocks = np.split(draws, np.cumsum(counts)[:-1])
        for block, mean, root in zip(blocks, means, self._roots, strict=True):
            np.add(product(block, root.T, use_blas=True), mean, out=block)
        return draws if len(means) == 1 else draws.take(generator.permutation(n), axis=0)

    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def tail(self, x: Floats, upper: bool) -> Floats:
        from scipy.special import ndtr

        means, scales = self.components.means, self.components.stds[:, 0] * (-1 if upper else 1)
        mass = np.zeros(len(x))
        with np.errstate(over="ignore"):
            for weight, mean, scale in zip(self.weights, means, scales, strict=True):
                mass += weight * ndtr((x - mean) / scale)
        return mass

    def quantiles(self, probabilities: Floats) -> Floats:
        from scipy.special import ndtri

        if len(self.weights) > 1:
            return quantiles_by_inversion(self, probabilities)
        return self.components.means[0] + self.components.stds[0] * ndtri(probabilities)

    def resolving_nodes(self) -> Floats:
        return (self.components.means + self.components.stds * np.linspace(-8, 8, 129)).ravel()

    def modes(self, min_share: float) -> Floats:
        if len(self.weights) == 1:
            return self.components.means
        starts, owners = self._mode_starts()
        found = local_maxima(self._sum.gradient, starts, self._roots[owners])
        if min_share == 0:
            return found
        # A scale that is below every component's, so that no ascent steps over a narrow one.
        whitenings = np.concatenate(interruptibly(np.linalg.inv, self._roots))
        scale = interruptibly(np.linalg.inv, interruptibly(np.linalg.qr, whitenings, "r"))
        return main_maxima(found, min_share, self._sum.gradient, self.draw, scale)

    def marginal(self, kept: Ints) -> Self:
        components = self.components.marginal(kept)
        return replace(self, columns=self.columns.take(kept), components=components)

    def conditional(self, kept: Ints, given: Ints, values: Floats) -> Self:
        components, _ = self.components.conditional(kept, given, values)
        return replace(self, columns=self.columns.take(kept), components=components)

    @cached
    def weights(self) -> Floats:
        return np.exp(self.components.log_weights)

    @cached
    def _sum(self) -> GaussianSum:
        return self.components.sum()

    @cached
    def _roots(self) -> Floats:
        return self.components.roots()

    def _mode_starts(self) -> tuple[Floats, list[int]]:
        """Starts for the search, and the component that sets the scale of each.

        There can be more modes than components: where two narrow ones cross, or amid several.
        """
        means, covariances = self.components.means, self.components.covariances
        k, d = means.shape
        steps = np.random.default_rng(0).standard_normal((k, _STARTS_PER_COMPONENT, d))
        around = means[:, None] + np.einsum("kij,ksj->ksi", self._roots, steps)
        starts = [*means, *around.reshape(-1, d)]
        owners = [*range(k), *np.arange(k).repeat(_STARTS_PER_COMPONENT).tolist()]
        centre = (self.weights @ means)[None]
        if self.density(centre, True)[0] > self.density(means, True).min() - _REMOTE / 2:
            starts.append(centre[0])
            owners.append(self.likeliest_component(centre)[0])
        for first, second in combinations(range(k), 2):  # the peak of each pair's product
            both = covariances[first] + covariances[second]
            scales = np.sqrt(both.diagonal())
            gap = (means[second] - means[first]) / scales
            solved = interruptibly(np.linalg.solve, both / np.outer(scales, scales), gap)
            if np.abs(gap).max() < _REMOTE and gap @ solved < _REMOTE:
                starts.append(means[first] + covariances[first] @ (solved / scales))
                owners.append(first)
        return np.array(starts), owners


@dataclass(frozen=True, eq=False)
class MixtureFit(GaussianFit):
    """Gaussians that EM found."""

    form: str  # the constraint on their covariances
    n_iter: int
    converged: bool
    sampling: Sampling = UNSTATED  # `bic` reads its rows and weights as `fit` did

    @property
    def n_components(self) -> int:
        return len(self.components.means)
