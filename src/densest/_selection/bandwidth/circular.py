"""Periodic columns as the rules see them: cut open into intervals."""

from dataclasses import replace

import numpy as np

from densest._engine.numbers import box_of
from densest._engine.sums.boundary.boundary import Boundary
from densest._stats.samples import Samples
from densest._stats.weights import sort_with_weights
from densest._types import Floats


def cut_circles(samples: Samples, boundary: Boundary) -> tuple[Samples, Boundary]:
    """Cut each circle where that spreads the samples least.

    The density has no jump at the cut, so the new boundary reflects there.
    """
    if not boundary.is_periodic.any():
        return samples, boundary
    points = samples.points.copy()
    for column in np.flatnonzero(boundary.is_periodic):
        values, period = points[:, column], boundary.period[column]
        values += period * (values < _best_cut(values, samples.weights, period))
    box = box_of(points)
    slack = np.maximum(boundary.period - (box[1] - box[0]), 0) / 2
    low = np.where(boundary.is_periodic, box[0] - slack, boundary.low)
    high = np.where(boundary.is_periodic, box[1] + slack, boundary.high)
    opened = replace(samples, points=points, box=box)
    return opened, Boundary(low, high, np.zeros_like(low))


def _best_cut(values: Floats, weights: Floats | None, period: float) -> float:
    """The value from which one turn of the circle gives the least variance.

    It rotates with the data, so a rule does not depend on where the user's angles start.
    """
    ordered, weights = sort_with_weights(values, weights)
    weights = np.full(len(values), 1 / len(values)) if weights is None else weights / weights.sum()
    turns = (ordered - ordered[0]) / period
    turns -= np.einsum("i,i", weights, turns)
    # Moving the first samples, of total weight s, up by a turn adds 2 Σ w x + s (1 - s).
    moved = np.cumsum(weights)[:-1]
    added = 2 * np.cumsum(weights * turns)[:-1] + moved * (1 - moved)
    return float(ordered[np.append(0.0, added).argmin()])
