"""The one description of a weighted sum of kernels."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from densest._engine.caching import cached
from densest._engine.kernels import GAUSSIAN, Form, Kernel
from densest._engine.numbers import box_of
from densest._engine.sums.bandwidth import Bandwidth
from densest._types import Floats, Ints


class DecayRadius(NamedTuple):
    """Beyond r² = constant + linear t + quadratic t², every kernel is below e⁻ᵗ of its peak.

    r is in bandwidths. In one column, a kernel's mass beyond r is also below e⁻ᵗ.
    """

    constant: float
    linear: float
    quadratic: float


@dataclass(frozen=True, eq=False)
class KernelMixture:
    """S(q) = Σ w f⁻ᵈ K(A (q - x) / f), over centres x with weights w and local factors f.

    K has mass 1 and unit covariance, and A is the bandwidth's whitening. So kernel i has the
    covariance f_i² H, and S times exp(`log_normaliser`) is a density.
    """

    centres: Floats  # (n, d)
    box: Floats  # (2, d): the centres' lowest and highest values
    bandwidth: Bandwidth
    kernel: Kernel = GAUSSIAN
    weights: Floats | None = None  # (n,), positive; None for all 1
    factors: Floats | None = None  # (n,), positive; None for all 1

    @cached
    def total_weight(self) -> float:
        return float(len(self.centres) if self.weights is None else self.weights.sum())

    @cached
    def log_normaliser(self) -> float:
        return self.bandwidth.log_determinant - math.log(self.total_weight)

    @cached
    def largest_factor(self) -> float:
        return 1.0 if self.factors is None else float(self.factors.max())

    @property
    def is_gaussian(self) -> bool:
        return self.kernel.form == Form.GAUSSIAN

    @property
    def log_peak(self) -> float:
        """log K(0)."""
        return self.kernel.log_peak(self.centres.shape[1])

    def with_centres(self, centres: Floats) -> "KernelMixture":
        return replace(self, centres=centres, box=box_of(centres))

    def log2_heights(self) -> Floats:
        """Of each adaptive kernel's weighted peak, in units of a plain kernel's."""
        assert self.factors is not None
        logs = -self.centres.shape[1] * np.log2(self.factors)
        return logs if self.weights is None else logs + np.log2(self.weights)

    def of_rows(self, rows: Ints) -> "KernelMixture":
        weights, factors = (
            None if values is None else values.take(rows) for values in (self.weights, self.factors)
        )
        centres = self.centres.take(rows, axis=0)
        return replace(self, centres=centres, box=box_of(centres), weights=weights, factors=factors)

    def marginal(self, columns: Ints) -> "KernelMixture":
        """The mixture of some columns. Only the Gaussian kernel keeps its shape in fewer."""
        centres, box = self.centres.take(columns, axis=1), self.box.take(columns, axis=1)
        return replace(self, centres=centres, box=box, bandwidth=self.bandwidth.marginal(columns))

    def padded_box(self, reach: float, least_weight: float = 0.0) -> Floats:
        """The box that extends `reach` standard deviations past each kernel of greater weight."""
        margin = reach * self.bandwidth.stds
        if self.factors is None and (self.weights is None or least_weight == 0):
            return self.box + np.array([-margin, margin])
        rows = slice(None) if self.weights is None else self.weights > least_weight
        if self.factors is not None:
            margin = self.factors[rows, None] * margin
        centres = self.centres[rows]
        return np.array([(centres - margin).min(axis=0), (centres + margin).max(axis=0)])

    def decay_radius(self) -> DecayRadius:
        square = (self.largest_factor * self.kernel.radius(self.centres.shape[1])) ** 2
        if self.kernel.is_compact:
            return DecayRadius(square * (1 + 1e-9), 0.0, 0.0)
        if self.is_gaussian:
            return DecayRadius(0.0, square / math.log(2), 0.0)
        return DecayRadius(0.0, 0.0, square / math.log(2) ** 2)

    def single_terms(self, queries: Floats, rows: Ints, log: bool = False) -> Floats:
        """For each query, the Gaussian term of one row over K(0). Row -1 gives 0."""
        weights = np.where(rows < 0, 0.0, 1.0 if self.weights is None else self.weights.take(rows))
        centres = self.centres.take(rows, axis=0)
        if not log and self.factors is None and np.array_equal(queries, centres):
            return weights
        with np.errstate(all="ignore"):
            steps = self.bandwidth.whiten(queries - centres)
            logs = np.log(weights)
            if self.factors is not None:
                factors = self.factors.take(rows)
                steps, logs = steps / factors[:, None], logs - steps.shape[1] * np.log(factors)
            logs -= np.fmin(np.einsum("qj,qj->q", steps, steps), np.inf) / 2
        return logs if log else np.exp(logs)
