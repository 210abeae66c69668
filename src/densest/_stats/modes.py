"""The local maxima of a smooth log-density, found by ascent from many starts at once."""

from collections.abc import Callable
from functools import partial

import numpy as np

from densest._engine.matrices import interruptibly, product
from densest._engine.neighbours.search import NeighbourSearch
from densest._stats.ascent import LogGradient, ascend, batch_size, least_curved
from densest._types import Floats, Generator, Ints

Task = Callable[[Floats, Floats], Floats]  # points and their scales, to one row for each

# Lengths are in units of a start's scale.
CONVERGED = 1e-8
ROUGH_LIMITS = (1e-5, 1e-4)  # the error of a rough log-density, and the step that ends its ascent
SAME_POINT = 0.01
MAX_RESTARTS = 8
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
    covariance L Lᵀ of a kernel there; or `(d,)` for one diagonal L. `canonical` maps points that a
    symmetry equates to one. `rough` is a cheaper stand-in for `log_gradient`, good to about 1e-5,
    whose ascents merge most starts first. A level plateau gives one point.
    """
    d = starts.shape[1]
    log_gradient = partial(_on_contiguous, log_gradient)
    scales = scales if scales.ndim == 3 else scales[None]
    scale_rows = np.arange(len(starts)) % len(scales)  # the scale of each point
    widths = scales if scales.ndim == 2 else np.sqrt(np.einsum("kij,kij->ki", scales, scales))
    batch = batch_size(scales[0])

    def in_batches(task: Task, points: Floats, scale_rows: Ints) -> Floats:
        parts = (slice(start, start + batch) for start in range(0, len(points), batch))
        return np.concatenate([task(points[part], scales[scale_rows[part]]) for part in parts])

    def distinct_results(task: Task, starts: Floats, scale_rows: Ints) -> tuple[Floats, Ints]:
        points = canonical(in_batches(task, starts, scale_rows))
        distinct = _distinct(points, widths[scale_rows])
        return points[distinct], scale_rows[distinct]

    if rough is not None:
        starts, scale_rows = distinct_results(
            partial(ascend, rough, *ROUGH_LIMITS), starts, scale_rows
        )
    found: list[tuple[Floats, Ints]] = []
    plateaus = np.empty(0)
    for restart in range(MAX_RESTARTS + 1):
        points, scale_rows = distinct_results(
            partial(ascend, log_gradient, noise, CONVERGED), starts, scale_rows
        )
        offsets = in_batches(partial(least_curved, log_gradient), points, scale_rows)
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
    n = int(np.clip(DRAWS_IN_BASIN / min_share, *DRAW_LIMITS))
    generator, batch = np.random.default_rng(0), batch_size(scale)
    to_maxima = partial(ascend, partial(_on_contiguous, log_gradient), *BASIN_LIMITS)
    whitening = None if scale.ndim == 1 else interruptibly(np.linalg.inv, scale).T

    def whiten(offsets: Floats) -> Floats:
        return offsets / scale if whitening is None else product(offsets, whitening)

    search, reached = NeighbourSearch(whiten(maxima - maxima[0]), "euclidean"), []
    for start in range(0, n, batch):
        draws = draw(min(batch, n - start), generator)
        scales = np.broadcast_to(scale, (len(draws), *scale.shape))
        ends = canonical(to_maxima(draws, scales, BASIN_CAREFUL_STEPS))
        reached.append(search.nearest(whiten(ends - maxima[0]), 1)[1][:, 0])
    return maxima[np.bincount(np.concatenate(reached), minlength=len(maxima)) >= min_share * n]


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
