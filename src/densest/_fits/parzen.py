"""A fitted hypercube estimate."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from densest._engine.caching import cached
from densest._engine.kernels import KERNELS
from densest._engine.neighbours.windows import WindowSum
from densest._engine.sums.bandwidth import Bandwidth
from densest._engine.sums.boundary.cdf import MixtureCdf
from densest._engine.sums.mixture import KernelMixture
from densest._fits.base import DensityFit
from densest._fits.generic import held_out_ranks, quantiles_by_inversion
from densest._fits.grid import resolvable_axis
from densest._stats.domain import plain_domain
from densest._stats.levels import DensityRanks
from densest._stats.quantiles import beta_quantiles
from densest._stats.samples import Samples
from densest._stats.subsample import draw_rows
from densest._types import Floats, Generator, Ints
from densest._validation.results import checked_limits

_LARGEST_LOG = 600  # of a volume that is used as it is; times any total weight, it fits in float64


class WindowVolume:
    """The product of a window's widths, which may be beyond float64."""

    def __init__(self, widths: Floats) -> None:
        logs = [math.log(width) for width in widths.tolist()]
        self._log = math.fsum(logs)
        is_in_range = sum(map(abs, logs)) < _LARGEST_LOG
        self._value = math.prod(widths.tolist()) if is_in_range else None

    def density(self, weights: Floats, total_weight: float, log: bool) -> Floats:
        """weights / (total_weight · volume), or its logarithm, in place."""
        if self._value is not None and not log:
            weights /= total_weight * self._value
            return weights
        with np.errstate(divide="ignore", over="ignore"):
            np.log(weights, out=weights)
            weights -= math.log(total_weight) + self._log
            return weights if log else np.exp(weights, out=weights)


@dataclass(frozen=True, eq=False)
class ParzenFit(DensityFit):
    samples: Samples
    widths: Floats

    @cached
    def windows(self) -> WindowSum:
        return WindowSum(self.samples.points, self.widths, self.samples.weights)

    def count(self, queries: Floats) -> Ints:
        return self.windows.count(queries)

    def density(self, queries: Floats, log: bool) -> Floats:
        return self._volume.density(self.windows.weight(queries), self.samples.total_weight, log)

    def interval(self, queries: Floats, level: float) -> Floats:
        """`(m, 2)`: the Clopper-Pearson limits."""
        n, tail = self.samples.effective_size, (1 - level) / 2
        inside, rows = np.unique(self.windows.weight(queries), return_inverse=True)  # saves time
        k = np.minimum(inside * (n / self.samples.total_weight), n)
        shares = np.column_stack([np.zeros(len(k)), np.ones(len(k))])
        some, not_all = k[k > 0], k[k < n]
        shares[k > 0, 0] = beta_quantiles(some, n - some + 1, tail)
        shares[k < n, 1] = beta_quantiles(not_all + 1, n - not_all, tail, upper=True)
        return checked_limits(self._volume.density(shares, 1.0, True))[rows]

    def left_out_logpdf(self) -> Floats:
        logs = self._volume.density(self._left_out_weights(), 1.0, True)
        return logs - self.samples.log_remaining_weight()

    def of_rows(self, rows: Ints) -> Self:
        return replace(self, samples=self.samples.of_rows(rows))

    def rank_densities(self) -> DensityRanks:
        # New rows tie with left-out ones of the same count, and a level must hold them all. So the
        # counts are over the whole weight, and a little lower than rounding can make theirs.
        logs = self._volume.density(self._left_out_weights(), self.samples.total_weight, True)
        return held_out_ranks(self, left_out=logs - 1e-12)

    def extent(self) -> Floats:
        # Just past the outermost windows, so that a plot shows the density fall to 0.
        return self.samples.box + 0.51 * np.array([-self.widths, self.widths])

    def default_axis(self, column: int, count: int) -> Floats:
        return resolvable_axis(self, self.samples, column, count, self.widths[column] / 4)

    def draw(self, n: int, generator: Generator) -> Floats:
        rows = draw_rows(self.samples.n, self.samples.weights, n, generator)
        draws = generator.uniform(-0.5, 0.5, (n, self.columns.count))
        draws *= self.widths
        draws += self.samples.points.take(rows, axis=0)
        return draws

    def support(self) -> tuple[float, float]:
        low, high = self.samples.box[:, 0]
        return low - self.widths[0] / 2, high + self.widths[0] / 2

    def tail(self, x: Floats, upper: bool) -> Floats:
        return self._cdf.mass(x, upper)

    def quantiles(self, probabilities: Floats) -> Floats:
        return quantiles_by_inversion(self, probabilities)

    def resolving_nodes(self) -> Floats:
        """One point between each two steps of the density."""
        steps = np.unique(self.samples.points + self.widths * [-0.5, 0.5])
        return np.append(steps[:-1] / 2 + steps[1:] / 2, steps[[0, -1]])

    def marginal(self, kept: Ints) -> Self:
        samples = self.samples.of_columns(kept)
        return replace(self, columns=samples.columns, samples=samples, widths=self.widths[kept])

    def _left_out_weights(self) -> Floats:
        return self.windows.weight(self.samples.points, np.arange(self.samples.n))

    @cached
    def _volume(self) -> WindowVolume:
        return WindowVolume(self.widths)

    @cached
    def _cdf(self) -> MixtureCdf:
        """In one column the window is the top-hat kernel."""
        samples, width = self.samples, float(self.widths[0])
        if not 1e-153 < width < 1e154:
            raise ValueError(f"cdf, sf and ppf need a width from 1e-150 to 1e150, not {width}.")
        bandwidth = Bandwidth.from_covariance(np.array([[width**2 / 12]]))
        mixture = KernelMixture(
            samples.points, samples.box, bandwidth, KERNELS["tophat"], samples.weights
        )
        return MixtureCdf(mixture, plain_domain(1).boundary, 0.0)
