"""EM for Gaussian mixtures, on a batch of starts at once.

A *state* is `(k, 1 + d + c)`: each component's weight, mean and covariance. The covariance is its
diagonal (c = d) or the whole matrix (c = d²), of which only the lower triangle counts.
"""

from typing import NamedTuple

import numpy as np

from densest._compiled import em, seeding
from densest._engine import costs
from densest._engine.threads import threads_for
from densest._types import Flags, Floats, Ints

# The compiled loop's code for each constraint. "means" moves nothing but the means.
_CONSTRAINTS = {"full": 0, "diag": 0, "tied": 1, "spherical": 2, "means": 3}


class EMResult(NamedTuple):
    """One entry for each start."""

    likelihood: Floats  # a lower bound on the mean log-likelihood
    steps: Ints
    converged: Flags
    log_peaks: Floats  # (starts, k): the log of each component's weight times its highest density


def run_em(
    points: Floats,
    weights: Floats | None,
    states: Floats,
    least_stds: Floats,
    constraint: str,
    max_steps: int,
    tolerance: float,
) -> EMResult:
    """Run EM in place on `states` `(starts, k, stride)`; a tolerance of 0 takes plain steps.

    `covariance - diag(least_stds²)` stays semidefinite. Threads do not change the result.
    """
    starts, k, stride = states.shape
    component_ns = costs.COMPONENT_NS + stride * costs.MULTIPLICATION_NS
    threads = threads_for(2 * starts * len(points) * k * component_ns)
    code = _CONSTRAINTS[constraint]
    return EMResult(
        *em.improve(points, weights, states, least_stds, code, max_steps, tolerance, threads)
    )


def kmeans_plus_plus(
    points: Floats,
    weights: Floats,
    starts: int,
    k: int,
    generator: np.random.Generator,
) -> Ints:
    """`(starts, k)` rows far apart, by greedy k-means++ (Arthur and Vassilvitskii, 2007)."""
    draws = generator.random((starts, k, 1 + k.bit_length()))
    threads = threads_for(draws[:, 0].size * points.size / 4)
    return seeding.spread_seeds(np.ascontiguousarray(points.T), weights, draws, threads)
