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


class Progress(NamedTuple):
    """What EM made of each start."""

    likelihood: Floats  # a lower bound on the mean log-likelihood
    steps: Ints
    converged: Flags
    log_peaks: Floats  # (starts, k): the log of each component's weight times its highest density


def step_nanoseconds(n: int, k: int, stride: int) -> float:
    """The cost of one step of one start."""
    return 2 * n * k * (costs.COMPONENT_NS + stride * costs.PRODUCT_NS)


def improve(
    points: Floats,
    weights: Floats | None,
    states: Floats,
    floor: Floats,
    constraint: str,
    max_steps: int,
    tolerance: float,
    n_threads: int | None,
) -> Progress:
    """Run EM in place on `states` `(starts, k, stride)`; a tolerance of 0 takes plain steps.

    `covariance - diag(floor²)` stays semidefinite. The thread count does not change the result.
    """
    starts, k, stride = states.shape
    threads = threads_for(starts * step_nanoseconds(len(points), k, stride), n_threads)
    code = _CONSTRAINTS[constraint]
    return Progress(
        *em.improve(points, weights, states, floor, code, max_steps, tolerance, threads)
    )


def spread_seeds(
    points: Floats,
    weights: Floats,
    starts: int,
    k: int,
    generator: np.random.Generator,
    n_threads: int | None,
) -> Ints:
    """`(starts, k)` rows that lie far apart, by greedy k-means++."""
    draws = generator.random((starts, k, 1 + k.bit_length()))
    threads = threads_for(draws[:, 0].size * points.size / 4, n_threads)
    return seeding.spread_seeds(np.ascontiguousarray(points.T), weights, draws, threads)
