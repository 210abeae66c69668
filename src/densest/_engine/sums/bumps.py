"""A sum of kernels in the kernel's own coordinates, before bounds and periods."""

import math
from dataclasses import dataclass, field

import numpy as np

from densest._engine.kernels import Form, Kernel
from densest._engine.sums.mixture import accurate_whitening
from densest._engine.sums.planner import KernelSum
from densest._types import Floats, Ints


@dataclass(slots=True)
class Bumps:
    """Bump i has its centre at `points[i]` and the covariance `factors[i]² covariance`."""

    points: Floats
    box: Floats
    weights: Floats | None  # the largest is 1
    factors: Floats | None
    covariance: Floats
    kernel: Kernel
    whitening: Floats = field(init=False)

    def __post_init__(self) -> None:
        self.whitening = accurate_whitening(self.covariance)

    def kernel_sum(self, rtol: float) -> KernelSum:
        return KernelSum(
            self.points,
            self.whitening,
            self.kernel,
            rtol,
            weights=self.weights,
            factors=self.factors,
            box=self.box,
        )

    def of_columns(self, columns: Ints) -> "Bumps":
        """The marginal bumps, if the kernel is Gaussian."""
        points, box = self.points.take(columns, axis=1), self.box.take(columns, axis=1)
        covariance = self.covariance.take(columns, axis=0).take(columns, axis=1)
        return Bumps(points, box, self.weights, self.factors, covariance, self.kernel)

    def log_determinant(self) -> float:
        """log det(whitening), which turns a kernel sum into a density times the total weight."""
        return sum(map(math.log, self.whitening.diagonal().tolist()))

    def total_weight(self) -> float:
        return float(len(self.points) if self.weights is None else self.weights.sum())

    def largest_factor(self) -> float:
        return 1.0 if self.factors is None else float(self.factors.max())

    def deviations(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    def root(self) -> Floats:
        """The lower-triangular L with L Lᵀ = covariance."""
        return np.asarray(np.linalg.cholesky(self.covariance), np.float64)

    def span(self, reach: float, least_weight: float = 0.0) -> Floats:
        """The `(2, d)` box that reaches so many standard deviations past every heavier bump."""
        margin = reach * self.deviations()
        if self.factors is None and (self.weights is None or least_weight == 0):
            return self.box + np.array([-margin, margin])
        rows = slice(None) if self.weights is None else self.weights > least_weight
        if self.factors is not None:
            margin = self.factors[rows, None] * margin
        points = self.points[rows]
        return np.array([(points - margin).min(axis=0), (points + margin).max(axis=0)])

    def squared_reach(self) -> tuple[float, float, float]:
        """(a, b, c): at r² > a + b t + c t², every bump has fallen below e⁻ᵗ of its peak.

        r is in standard deviations. In one column, the mass beyond r is also below e⁻ᵗ.
        """
        length = (self.largest_factor() * self.kernel.radius(len(self.covariance))) ** 2
        if self.kernel.is_compact:
            return length * (1 + 1e-9), 0.0, 0.0
        if self.kernel.form == Form.GAUSSIAN:
            return 0.0, length / math.log(2), 0.0
        return 0.0, 0.0, length / math.log(2) ** 2

    def slopes_at_infinity(self, points: Floats, imaged: Ints) -> Floats:
        """The gradient of the Gaussian log-sum where squared distances overflow.

        Seen from there the bumps are one point, and the widest pulls alone.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            is_a_point = (np.abs(self.whitening) @ (self.box[1] - self.box[0])).max() < 1e138
            offsets = np.einsum("ij,kj->ik", points.clip(*self.box) - points, self.whitening)
            slopes = np.einsum("ij,jk->ik", offsets, self.whitening) / self.largest_factor() ** 2
        is_tied = np.count_nonzero(self.covariance[imaged]) > len(imaged)  # an image may be nearer
        if is_tied or not is_a_point or np.isnan(slopes).any():
            raise ValueError(
                "X holds a point more than 1e154 bandwidths from the data, where the gradient is "
                "beyond float64. Drop the rows at which logpdf is -inf."
            )
        return slopes
