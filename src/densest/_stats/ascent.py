"""Ascents of a smooth log-density from many starts at once, and its curvature where they end.

Each point has a *scale*: a factor L of the covariance L Lᵀ of a kernel there. `scales` is
`(m, d, d)`, or `(m, d)` for diagonal ones. Lengths are in units of the scale.
"""

from collections.abc import Callable

import numpy as np

from densest._types import Floats

LogGradient = Callable[[Floats], tuple[Floats, Floats]]

PROBE = 0.03  # the step that tells a maximum from a saddle
CAREFUL_STEPS = 16  # these are short, so that an ascent stays in the basin where it starts
MAX_STEPS = 400
_BATCH_VALUES = 1 << 21
# With more columns, a Hessian for each point would cost more than all its gradients.
_HESSIAN_COLUMNS = 32
_KRYLOV_VECTORS = 12


def batch_size(scale: Floats) -> int:
    """How many points with such a scale to work on at once."""
    d = len(scale)
    return max(1, _BATCH_VALUES // max(scale.size, d * min(d, _HESSIAN_COLUMNS)))


def ascend(
    log_gradient: LogGradient,
    noise: float,
    least_step: float,
    starts: Floats,
    scales: Floats,
    careful_steps: int = CAREFUL_STEPS,
) -> Floats:
    """BFGS in a trust region. Its first step, on a Gaussian kernel sum, is the mean shift."""
    result, rows = starts.copy(), np.arange(len(starts))
    points, (log, slope) = starts, _scaled(log_gradient, starts, scales)
    m, d = starts.shape
    if d <= _HESSIAN_COLUMNS:
        inverse, update = np.tile(np.eye(d), (m, 1, 1)), _update_inverse
    else:
        inverse, update = np.ones((m, 1)), _update_step_length
    radius = np.full(m, 0.5)
    for count in range(MAX_STEPS):
        step = _times(inverse, slope)
        length = np.minimum(np.linalg.norm(step, axis=1), radius)
        active = length > least_step
        if not active.all():
            rows, points, log, slope, inverse, radius, scales, step, length = (
                array[active]
                for array in (rows, points, log, slope, inverse, radius, scales, step, length)
            )
        if rows.size == 0:
            break
        step *= (length / np.linalg.norm(step, axis=1))[:, None]
        trial = points + _times(scales, step)
        trial_log, trial_slope = _scaled(log_gradient, trial, scales)
        # Where the values differ only by noise, the slopes at both ends of the step decide.
        is_level = np.abs(trial_log - log) <= noise + 1e-15 * np.abs(log)
        is_better = np.where(is_level, _dot(slope + trial_slope, step) > 0, trial_log > log)
        is_better &= (trial != points).any(axis=1)
        update(inverse, step, slope - trial_slope)
        grown = np.maximum(radius, 2 * length)
        radius = np.where(is_better, grown, length / 4)
        if count < careful_steps:
            radius = np.minimum(radius, 0.5)
        points = np.where(is_better[:, None], trial, points)
        slope = np.where(is_better[:, None], trial_slope, slope)
        log = np.where(is_better, trial_log, log)
        result[rows] = points
    return result


def _update_inverse(inverse: Floats, step: Floats, change: Floats) -> None:
    """The BFGS update in place; where the density curves upward, longer steps instead."""
    curvature = _dot(step, change)
    is_concave = curvature > 1e-10 * np.linalg.norm(step, axis=1) * np.linalg.norm(change, axis=1)
    scaled = step / np.where(is_concave, curvature, np.inf)[:, None]
    mapped = _times(inverse, change)
    half = (step + scaled * _dot(change, mapped)[:, None]) / 2 - mapped
    update = scaled[:, :, None] * half[:, None, :]
    inverse += update + update.transpose(0, 2, 1)
    inverse[~is_concave] *= 2


def _update_step_length(inverse: Floats, step: Floats, change: Floats) -> None:
    """`_update_inverse` for a multiple of the identity (Barzilai and Borwein, 1988)."""
    curvature, squares = _dot(step, change), _dot(change, change)
    is_concave = curvature > 1e-10 * np.linalg.norm(step, axis=1) * np.sqrt(squares)
    inverse[:, 0] = np.divide(curvature, squares, out=2 * inverse[:, 0], where=is_concave)


def least_curved(log_gradient: LogGradient, points: Floats, scales: Floats) -> Floats:
    """For each point, a short step in the direction in which the density is likeliest to rise."""
    m, d = points.shape
    slope = _scaled(log_gradient, points, scales)[1]

    def hessian_times(vectors: Floats) -> Floats:
        """By a difference of gradients, and so but for a positive factor."""
        moved = points + PROBE / 10 * _times(scales, vectors)
        return _scaled(log_gradient, moved, scales)[1] - slope

    if d <= _HESSIAN_COLUMNS:
        basis: Floats = np.broadcast_to(np.eye(d), (m, d, d))
        products = np.stack([hessian_times(basis[:, column]) for column in range(d)], axis=1)
    else:
        basis, products = _krylov_basis(hessian_times, m, d)
    hessian = np.einsum("kid,kjd->kij", basis, products)
    top = np.linalg.eigh(hessian + hessian.transpose(0, 2, 1))[1][:, :, -1]
    return PROBE * _times(scales, np.einsum("ki,kid->kd", top, basis))


def _krylov_basis(
    matrix_times: Callable[[Floats], Floats], m: int, d: int
) -> tuple[Floats, Floats]:
    """For m symmetric matrices, orthonormal vectors that nearly span the extreme eigenvectors.

    Also gives their products with the matrix. This is Lanczos' method.
    """
    generator, vector = np.random.default_rng(0), np.zeros((m, d))
    basis, products = np.zeros((2, m, _KRYLOV_VECTORS, d))
    for index in range(_KRYLOV_VECTORS):
        # The noise starts the sequence, and continues one whose products have nothing new.
        vector = vector + 1e-13 * generator.standard_normal(d)
        earlier = basis[:, :index]
        for _ in range(2):  # once leaves the rounding of what was removed
            vector -= np.einsum("ki,kid->kd", _times(earlier, vector), earlier)
        basis[:, index] = vector / np.linalg.norm(vector, axis=1, keepdims=True)
        vector = products[:, index] = matrix_times(basis[:, index])
    return basis, products


def _scaled(log_gradient: LogGradient, points: Floats, scales: Floats) -> tuple[Floats, Floats]:
    log, gradient = log_gradient(points)
    return log, _times(scales if scales.ndim == 2 else scales.transpose(0, 2, 1), gradient)


def _times(matrices: Floats, vectors: Floats) -> Floats:
    """A row stands for a diagonal matrix."""
    return np.einsum("ki,ki->ki" if matrices.ndim == 2 else "kij,kj->ki", matrices, vectors)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("ki,ki->k", a, b)
