"""The local maxima of a smooth log-density, found by ascent from many starts at once."""

from collections.abc import Callable
from functools import partial

import numpy as np

from densest._engine.neighbours.search import NeighbourSearch
from densest._types import Floats, Generator, Ints

LogGradient = Callable[[Floats], tuple[Floats, Floats]]
Task = Callable[[Floats, Floats], Floats]  # points and their scales, to one row for each

# Lengths are in units of a start's scale.
CONVERGED = 1e-8
ROUGH_LIMITS = (1e-5, 1e-4)  # the error of a rough log-density, and the step that ends its ascent
SAME_POINT = 0.01
PROBE = 0.03  # the step that tells a maximum from a saddle
CAREFUL_STEPS = 16  # these are short, so that an ascent stays in the basin where it starts
MAX_STEPS = 400
MAX_RESTARTS = 8
BATCH_VALUES = 1 << 21
# A share is measured by the draws that ascend to a maximum, to within about 5% of itself.
DRAWS_IN_BASIN = 400
DRAW_LIMITS = (1 << 13, 1 << 16)
BASIN_LIMITS = (1e-5, 1e-3)  # as ROUGH_LIMITS; the nearest maximum is then the one reached
BASIN_CAREFUL_STEPS = 200


def local_maxima(
    log_gradient: LogGradient,
    starts: Floats,
    scales: Floats,
    *,
    noise: float = 1e-12,
    canonical: Callable[[Floats], Floats] = lambda points: points,
    rough: LogGradient | None = None,
) -> Floats:
    """The distinct maxima `(k, d)` that ascents from `starts` reach. One restarts beside a saddle.

    `log_gradient` maps `(m, d)` points to the log-density `(m,)`, with an error up to `noise`,
    and its gradient `(m, d)`. `scales` is `(d, d)`, or one such for each start: a factor L of the
    covariance L Lᵀ of a kernel there. `canonical` maps points that a symmetry equates to one.
    `rough` is a cheaper stand-in for `log_gradient`, good to about 1e-5, whose ascents merge most
    starts first. A level plateau gives one point.
    """
    d = starts.shape[1]
    log_gradient = partial(_on_contiguous, log_gradient)
    scales = scales.reshape(-1, d, d)
    scale_rows = np.arange(len(starts)) % len(scales)  # the scale of each point
    widths = np.sqrt(np.einsum("kij,kij->ki", scales, scales))
    batch = max(1, BATCH_VALUES // d**2)

    def in_batches(task: Task, points: Floats, scale_rows: Ints) -> Floats:
        parts = (slice(start, start + batch) for start in range(0, len(points), batch))
        return np.concatenate([task(points[part], scales[scale_rows[part]]) for part in parts])

    def distinct_results(task: Task, starts: Floats, scale_rows: Ints) -> tuple[Floats, Ints]:
        points = canonical(in_batches(task, starts, scale_rows))
        distinct = _distinct(points, widths[scale_rows])
        return points[distinct], scale_rows[distinct]

    if rough is not None:
        starts, scale_rows = distinct_results(
            partial(_ascend, rough, *ROUGH_LIMITS), starts, scale_rows
        )
    found: list[tuple[Floats, Ints]] = []
    plateaus = np.empty(0)
    for restart in range(MAX_RESTARTS + 1):
        points, scale_rows = distinct_results(
            partial(_ascend, log_gradient, noise, CONVERGED), starts, scale_rows
        )
        offsets = in_batches(partial(_least_curved, log_gradient), points, scale_rows)
        probes = np.stack([points + offsets, points - offsets])
        logs = log_gradient(points)[0]
        rise = log_gradient(probes.reshape(-1, d))[0].reshape(2, -1) - logs
        margin = noise + 1e-15 * np.abs(logs)
        is_maximum = rise.max(axis=0) <= margin
        for row in np.flatnonzero(is_maximum & (rise.min(axis=0) >= -margin)):
            is_maximum[row] = not (np.abs(plateaus - logs[row]) <= 4 * margin[row]).any()
            if is_maximum[row]:
                plateaus = np.append(plateaus, logs[row])
        if restart == MAX_RESTARTS and not any(len(maxima) for maxima, _ in found):
            is_maximum[logs.argmax()] = True
        found.append((points[is_maximum], scale_rows[is_maximum]))
        sides, rows = np.nonzero(rise > margin)
        if rows.size == 0:
            break
        starts, scale_rows = probes[sides, rows], scale_rows[rows]
    points, scale_rows = (np.concatenate(parts) for parts in zip(*found, strict=True))
    return points[_distinct(points, widths[scale_rows])]


def main_maxima(
    maxima: Floats,
    min_share: float,
    log_gradient: LogGradient,
    draw: Callable[[int, Generator], Floats],
    scale: Floats,
    canonical: Callable[[Floats], Floats] = lambda points: points,
) -> Floats:
    """The maxima that at least `min_share` of a fixed set of draws from the density ascend to."""
    if len(maxima) == 1:
        return maxima
    d, whitening = len(scale), np.linalg.inv(scale).T
    n = int(np.clip(DRAWS_IN_BASIN / min_share, *DRAW_LIMITS))
    draws, batch = draw(n, np.random.default_rng(0)), max(1, BATCH_VALUES // d**2)
    ascend = partial(_ascend, partial(_on_contiguous, log_gradient), *BASIN_LIMITS)
    ends = [
        ascend(part, np.broadcast_to(scale, (len(part), d, d)), BASIN_CAREFUL_STEPS)
        for part in np.split(draws, range(batch, n, batch))
    ]
    search = NeighbourSearch((maxima - maxima[0]) @ whitening, "euclidean")
    _, reached = search.nearest((canonical(np.concatenate(ends)) - maxima[0]) @ whitening, 1)
    return maxima[np.bincount(reached[:, 0], minlength=len(maxima)) >= min_share * n]


def _ascend(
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
    inverse = np.tile(np.eye(starts.shape[1]), (len(starts), 1, 1))
    radius = np.full(len(starts), 0.5)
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
        _update_inverse(inverse, step, slope - trial_slope)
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


def _least_curved(log_gradient: LogGradient, points: Floats, scales: Floats) -> Floats:
    """For each point, a short step in the direction in which the density is likeliest to rise."""
    k, d = points.shape
    moved = points[:, None, :] + PROBE / 10 * scales.transpose(0, 2, 1)
    change = log_gradient(moved.reshape(-1, d))[1].reshape(k, d, d)
    change -= log_gradient(points)[1][:, None, :]
    hessian = np.einsum("kij,kjl->kil", change, scales)
    direction = np.linalg.eigh(hessian + hessian.transpose(0, 2, 1))[1][:, :, -1]
    return PROBE * _times(scales, direction)


def _distinct(points: Floats, widths: Floats) -> Ints:
    """One row for each group of points that agree within a small part of their widths."""
    rows, lag = np.argsort(points[:, 0]), 1
    while lag < len(rows):
        later, earlier = rows[lag:], rows[:-lag]
        reach = SAME_POINT * np.minimum(widths[later], widths[earlier])
        is_near = np.abs(points[later] - points[earlier]) <= reach
        if not is_near[:, 0].any():
            break
        is_same = is_near.all(axis=1)
        rows = np.concatenate([rows[:lag], later[~is_same]])
        lag = 1 if is_same.any() else lag + 1
    return rows


def _on_contiguous(log_gradient: LogGradient, points: Floats) -> tuple[Floats, Floats]:
    return log_gradient(np.ascontiguousarray(points))


def _scaled(log_gradient: LogGradient, points: Floats, scales: Floats) -> tuple[Floats, Floats]:
    log, gradient = log_gradient(points)
    return log, np.einsum("kji,kj->ki", scales, gradient)


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.einsum("kij,kj->ki", matrices, vectors)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("ki,ki->k", a, b)
