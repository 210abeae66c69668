"""A density's values on a rectangular grid."""

import math
from typing import Any, NamedTuple

import numpy as np

from densest._fits.base import DensityFit
from densest._stats.samples import Samples
from densest._stats.weights import sort_with_weights
from densest._types import Floats
from densest._validation import parameters
from densest._validation.names import by_column
from densest._validation.results import checked_densities

DEFAULT_POINTS = {1: 1024, 2: 256, 3: 64}
MAX_GRID_NODES = 1 << 27  # a gibibyte of densities
BATCH_NODES = 1 << 22
_COARSEST_SPACING = (
    1.5  # in standard deviations of a kernel; its sum over the nodes is still its mass
)
_OMITTED = 0.006  # the most weight that a default axis leaves out on each side


class Grid(NamedTuple):
    """`density[i, j, ...]` is the density at `(axes[0][i], axes[1][j], ...)`."""

    axes: tuple[Floats, ...]
    density: Floats


def density_grid(fit: DensityFit, points: Any, limits: Any) -> Grid:
    """`points` and `limits` are the user's, and the fit has at most 3 columns."""
    d = fit.columns.count
    counts = _read_counts(by_column(points, "points", fit.columns, DEFAULT_POINTS[d]), d)
    ends = parameters.intervals(limits, "limits", fit.columns)
    axes = tuple(_axis(fit, column, counts[column], *ends[:, column]) for column in range(d))
    density = np.empty(counts)
    rows = max(1, BATCH_NODES // math.prod(counts[1:]))
    for start in range(0, counts[0], rows):
        mesh = np.meshgrid(axes[0][start : start + rows], *axes[1:], indexing="ij", copy=False)
        nodes = np.stack(mesh, axis=-1, out=np.empty((*mesh[0].shape, d)))
        values = fit.density(nodes.reshape(-1, d), False)
        if values.max() == np.inf:
            checked_densities(fit.density(nodes.reshape(-1, d)[values == np.inf], True))
        density[start : start + rows] = values.reshape(mesh[0].shape)
    return Grid(axes, density)


def resolvable_axis(
    fit: DensityFit, samples: Samples, column: int, count: int, std: float
) -> Floats:
    """Even nodes over a fit's extent, or over the part of it that `resolvable_range` gives."""
    ends, values = fit.extent()[:, column], samples.points[:, column]
    found = resolvable_range(ends, values, samples.weights, std, fit.columns.count)
    low, high = ends if found is None else found
    return np.linspace(low, high, count)


def resolvable_range(
    ends: Floats, values: Floats, weights: Floats | None, std: float, d: int
) -> Floats | None:
    """None if a default grid from end to end resolves kernels of this standard deviation.

    Otherwise outliers or heavy tails would leave few nodes on the bulk, so this gives a shorter
    range: as long as the grid can resolve, but long enough to hold nearly all the weight.
    """
    longest = _COARSEST_SPACING * std * DEFAULT_POINTS.get(d, DEFAULT_POINTS[3])
    if ends[1] / 2 - ends[0] / 2 <= longest / 2:
        return None
    ordered, weights = sort_with_weights(values, weights)
    cumulative = np.arange(1.0, len(ordered) + 1) if weights is None else np.cumsum(weights)
    rows = np.searchsorted(cumulative, np.array([_OMITTED, 1 - _OMITTED]) * cumulative[-1])
    low, high = ordered[rows].tolist()
    # The spare length is shared by both sides, and is used only as far as there are samples.
    spare = max(longest - (high - low), 0) / 2
    near = ordered[(ordered >= low - spare) & (ordered <= high + spare)]
    return np.array([near[0] - 4 * std, near[-1] + 4 * std]).clip(*ends)


def _axis(fit: DensityFit, column: int, count: int, low: float, high: float) -> Floats:
    if np.isinf(low) and np.isinf(high):
        return fit.default_axis(column, count)
    if np.isinf(low) or np.isinf(high):
        low, high = np.where(np.isinf([low, high]), fit.default_axis(column, 2), [low, high])
        if low >= high:
            raise ValueError(
                f"limits for {fit.columns.label(column)} come to ({low}, {high}), which is empty; "
                "give both ends."
            )
    return np.linspace(low, high, count)


def _read_counts(points: Any, d: int) -> list[int]:
    if points is None:
        points = DEFAULT_POINTS[d]
    counts = list(points) if parameters.is_sequence(points) else [points] * d
    if len(counts) != d:
        raise ValueError(f"points must be one count, or one for each of {d} column(s): {points}.")
    counts = [parameters.integer(count, "points (the nodes on an axis)", 2) for count in counts]
    if math.prod(counts) > MAX_GRID_NODES:
        raise ValueError(
            f"A grid of {' × '.join(map(str, counts))} points passes the limit of "
            f"{MAX_GRID_NODES:,} nodes. Ask for fewer points, or call pdf on parts of it."
        )
    return counts
