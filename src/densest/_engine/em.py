"""EM for Gaussian mixtures, on a batch of starts at once.

A *state* is `(k, 1 + d + c)`: each component's weight, mean and covariance. The covariance is its
diagonal (c = d) or the whole matrix (c = d²), of which only the lower triangle counts. With an
`EMTable`, the whole matrix is followed by a probability for each slot.
"""

import numpy as np

from densest._compiled import em, seeding
from densest._compiled.constants import CovarianceConstraint
from densest._compiled.records import EMResult as EMResult
from densest._compiled.records import EMTable as EMTable
from densest._engine import costs
from densest._engine.threads import threads_for
from densest._types import Floats, Generator, Ints

# A state's size says whether its covariances are diagonal.
_CONSTRAINTS = {
    "full": CovarianceConstraint.FREE,
    "diag": CovarianceConstraint.FREE,
    "tied": CovarianceConstraint.TIED,
    "tied_diag": CovarianceConstraint.TIED,
    "spherical": CovarianceConstraint.SPHERICAL,
    "means": CovarianceConstraint.MEANS_ONLY,
}


def run_em(
    points: Floats,
    weights: Floats | None,
    states: Floats,
    least_stds: Floats,
    constraint: str,
    max_steps: int,
    tolerance: float,
    table: EMTable | None = None,
) -> EMResult:
    """Run EM in place on `states` `(starts, k, stride)`; a tolerance of 0 takes plain steps.

    `covariance - diag(least_stds²)` stays semidefinite. Threads do not change the result.
    """
    starts, k, stride = states.shape
    component_ns = costs.COMPONENT_NS + stride * costs.MULTIPLICATION_NS
    threads = threads_for(2 * starts * len(points) * k * component_ns)
    form = _CONSTRAINTS[constraint]
    return em.run_em(
        points, weights, states, least_stds, form, max_steps, tolerance, threads, table
    )


def kmeans_plus_plus(
    points: Floats,
    weights: Floats,
    starts: int,
    k: int,
    generator: Generator,
) -> Ints:
    """`(starts, k)` rows far apart, by greedy k-means++ (Arthur and Vassilvitskii, 2007)."""
    draws = generator.random((starts, k, 1 + k.bit_length()))
    threads = threads_for(draws[:, 0].size * points.size / 4)
    return seeding.kmeans_plus_plus(np.ascontiguousarray(points.T), weights, draws, threads)
