"""States from which EM can start: from k-means, at random, or by splitting a fit's components."""

import numpy as np

from densest._engine import em
from densest._types import Floats, Generator, Ints

# With components this narrow, each row belongs wholly to one, which turns EM into k-means.
POINT_STD = 1e-30
BROAD_STD = 0.8  # of a random start's components, in the columns' standard deviations
# Each half of a split component moves this many of its standard deviations.
SPLIT_DISTANCE = 0.8


def kmeans_states(
    points: Floats,
    weights: Floats,
    scales: Floats,
    shape: tuple[int, int, int],
    generator: Generator,
) -> Floats:
    """States of `shape` with round components, after k-means++ and one step of k-means."""
    (starts, k, _), d = shape, len(scales)
    scaled = points / scales
    clusters = np.full((starts, k, 1 + 2 * d), POINT_STD**2)
    clusters[..., 0] = 1 / k
    seeds = em.kmeans_plus_plus(scaled, weights, starts, k, generator)
    clusters[..., 1 : 1 + d] = scaled[seeds]
    least_stds = np.full(d, POINT_STD)
    result = em.run_em(scaled, weights, clusters, least_stds, "means", 1, 0.0)
    # Under such components, the log-likelihood is in effect the mean squared distance.
    variances = np.maximum(-2 * POINT_STD**2 / d * result.likelihood, 0)
    states = np.zeros(shape)
    states[..., 0] = 1 / k
    states[..., 1 : 1 + d] = clusters[..., 1 : 1 + d] * scales
    diagonals(states, d)[:] = variances[:, None, None] * scales**2
    return states


def random_states(
    points: Floats,
    weights: Floats,
    scales: Floats,
    shape: tuple[int, int, int],
    generator: Generator,
) -> Floats:
    """States of `shape` with broad components on random rows, for clusters that are not round."""
    (starts, k, _), d = shape, len(scales)
    cumulative = np.cumsum(weights)
    rows = np.searchsorted(cumulative, generator.random((starts, k)) * cumulative[-1])
    states = np.zeros(shape)
    states[..., 0] = 1 / k
    states[..., 1 : 1 + d] = points[rows]
    diagonals(states, d)[:] = (BROAD_STD * scales) ** 2
    return states


def split_states(
    state: Floats, d: int, split: Ints, replaced: Ints, generator: Generator
) -> Floats:
    """Copies of `state`, in each of which a half of component `split` takes the place `replaced`.

    A place one past the last adds a component. The direction is random, and favours long axes.
    """
    starts = np.arange(len(split))
    states = np.zeros((len(split), max(len(state), replaced.max() + 1), state.shape[1]))
    states[:, : len(state)] = state
    halves = state[split]
    stds = np.sqrt(diagonals(halves, d))
    directions = generator.standard_normal((len(split), d))
    shifts = directions
    if not _is_diagonal(state, d):
        correlations = covariances_of(halves, d) / (stds[:, :, None] * stds[:, None])
        shifts = np.einsum("sij,sj->si", correlations, directions)
    lengths = np.sqrt(np.maximum(np.einsum("si,si->s", shifts, directions), 1e-300))
    shifts = shifts * stds * (SPLIT_DISTANCE / lengths[:, None])
    halves[:, 0] /= 2
    for places, sign in ((split, 1), (replaced, -1)):
        states[starts, places] = halves
        states[starts, places, 1 : 1 + d] += sign * shifts
    states[..., 0] /= states[..., 0].sum(axis=1, keepdims=True)
    return states


def constrained_states(states: Floats, d: int, form: str) -> Floats:
    """The nearest states that have this form."""
    if "diag" in form:
        states = np.concatenate([states[..., : 1 + d], diagonals(states, d)], axis=-1)
    if "tied" in form:
        states = states.copy()
        states[..., 1 + d :] = (states[..., :1] * states[..., 1 + d :]).sum(axis=-2, keepdims=True)
    return states


def _is_diagonal(states: Floats, d: int) -> bool:
    return bool(states.shape[-1] == 1 + 2 * d)


def diagonals(states: Floats, d: int) -> Floats:
    """A view of the variances in states."""
    return states[..., 1 + d :: 1 if _is_diagonal(states, d) else d + 1]


def covariances_of(state: Floats, d: int) -> Floats:
    """The whole `(k, d, d)` matrices of a state."""
    if _is_diagonal(state, d):
        return state[:, 1 + d :, None] * np.eye(d)
    matrices = state[:, 1 + d :].reshape(-1, d, d)
    return np.where(np.tri(d, dtype=bool), matrices, matrices.transpose(0, 2, 1))


def log_volumes(state: Floats, d: int) -> Floats:
    """Half the log-determinant of each component's covariance."""
    if _is_diagonal(state, d):
        return np.log(diagonals(state, d)).sum(axis=1) / 2
    return np.linalg.slogdet(covariances_of(state, d))[1] / 2
