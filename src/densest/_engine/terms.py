"""What a kernel sum is made of, and facts about its coordinates that every route needs."""

import math
from dataclasses import dataclass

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

    def own_terms(self, queries: Floats, rows: Ints, log: bool = False) -> Floats:
        """weight · exp(-|A (query - sample)|² / 2) for one sample each; row -1 gives 0."""
        weights = np.where(rows < 0, 0.0, 1.0 if self.weights is None else self.weights.take(rows))
        samples = self.samples.take(rows, axis=0)
        if not log and np.array_equal(queries, samples):
            return weights
        with np.errstate(all="ignore"):
            steps = np.einsum("qk,jk->qj", queries - samples, self.whitening)
            logs = np.log(weights) - np.fmin(np.einsum("qj,qj->q", steps, steps), np.inf) / 2
        return logs if log else np.exp(logs)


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
