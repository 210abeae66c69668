"""What a kernel sum is made of, and facts about its coordinates that every route needs."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from densest._compiled import moments
from densest._engine.kernels import Kernel
from densest._types import Floats, Ints

EPSILON = 2.0**-52
ROUNDING_ONLY = 1e-12  # what rtol=0 stands for


@dataclass(slots=True)
class Terms:
    """The terms of a sum: weight · factor^-d · K(whitening (query - sample) / factor)."""

    samples: Floats
    whitening: Floats
    kernel: Kernel
    rtol: float
    weights: Floats | None
    factors: Floats | None

    @property
    def tolerance(self) -> float:
        return max(self.rtol, ROUNDING_ONLY)

    def widest_block(self) -> float:
        """In a wider grid, the rounding of the coordinates would use up the tolerance."""
        d, gain = len(self.whitening), moments.amplification(self.whitening)
        return self.tolerance / (100 * d * (d + 3) * EPSILON * gain)

    def of_rows(self, rows: Ints) -> "Terms":
        samples, weights, factors = (
            _at(each, rows) for each in (self.samples, self.weights, self.factors)
        )
        return replace(self, samples=samples, weights=weights, factors=factors)

    def own_terms(self, queries: Floats, rows: Ints, log: bool = False) -> Floats:
        """A Gaussian term over K(0), for one sample each; row -1 gives 0."""
        weights = np.where(rows < 0, 0.0, 1.0 if self.weights is None else self.weights.take(rows))
        samples = self.samples.take(rows, axis=0)
        if not log and self.factors is None and np.array_equal(queries, samples):
            return weights
        with np.errstate(all="ignore"):
            steps = np.einsum("qk,jk->qj", queries - samples, self.whitening)
            logs = np.log(weights)
            if self.factors is not None:
                factors = self.factors.take(rows)
                steps, logs = steps / factors[:, None], logs - steps.shape[1] * np.log(factors)
            logs -= np.fmin(np.einsum("qj,qj->q", steps, steps), np.inf) / 2
        return logs if log else np.exp(logs)


class Request(NamedTuple):
    """The arguments of `KernelSum.evaluate`, as its routes take them."""

    queries: Floats
    log: bool
    log_scale: float
    leave_out: Ints | None
    log_floor: Floats | None
    n_threads: int | None

    def of_rows(self, rows: Ints) -> "Request":
        queries, leave_out, log_floor = (
            _at(each, rows) for each in (self.queries, self.leave_out, self.log_floor)
        )
        return self._replace(queries=queries, leave_out=leave_out, log_floor=log_floor)

    def in_logs(self) -> "Request":
        """The request for log S itself."""
        return self._replace(log=True, log_scale=0.0)


def _at(values: Any, rows: Ints) -> Any:
    """Some increasing rows of an array, which may be None."""
    return values if values is None or len(rows) == len(values) else values.take(rows, axis=0)


def box_of(points: Floats) -> Floats:
    """Each column's lowest and highest value; column by column is the faster way in NumPy."""
    return np.array([[column.min() for column in points.T], [column.max() for column in points.T]])


def robust_centre(samples: Floats) -> Floats:
    """Near the median of each column, so that wild values do not move it."""
    few = samples[:: 1 + len(samples) // 16].copy()
    few.sort(axis=0)
    return few[len(few) // 2]


def accurate_whitening(covariance: Floats) -> Floats:
    """The lower-triangular A with A C Aᵀ = I, for a positive definite C.

    Factorising loses the condition number times a rounding, so a nearly singular C gets one step
    of refinement in long double.
    """
    whitening = moments.whitening(covariance, 0.0)
    assert whitening is not None
    # A diagonal entry grows with how well the columns before it predict its column.
    entries = zip(whitening.diagonal().tolist(), covariance.diagonal().tolist(), strict=True)
    if all(entry * math.sqrt(variance) < 10 for entry, variance in entries):
        return whitening
    wide = whitening.astype(np.longdouble)
    correction = moments.whitening((wide @ covariance @ wide.T).astype(np.float64), 0.0)
    return whitening if correction is None else (correction @ wide).astype(np.float64)
