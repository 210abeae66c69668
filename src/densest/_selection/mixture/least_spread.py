"""How narrow a mixture's components may be: no narrower than the data can resolve."""

import math

import numpy as np

from densest._stats.covariance import COLLINEAR
from densest._stats.duplicates import merge_sorted_values
from densest._stats.repeats import is_atom
from densest._stats.rounding import finest_spacing, is_new_value, narrowest_span
from densest._types import Floats


def least_stds(points: Floats, covariance: Floats, form: str) -> Floats:
    """The least standard deviation of a component in each column.

    At half the rounding step, components on neighbouring values add up to a flat density, so a
    collapse onto one value gains no likelihood. It stays below the spread of the data as a whole.
    """
    stds = np.sqrt(covariance.diagonal())
    resolutions = [_resolution(column) for column in np.sort(points.T.copy(), axis=1)]
    least = np.maximum(np.minimum(resolutions, stds) / 2, 1e-150)
    if form == "spherical":
        return np.full(len(least), np.sqrt(np.square(least).mean()))
    if form == "diag" or len(least) == 1:
        return least
    # Correlated columns have less spread given each other than alone. A direction with no spread
    # at all keeps its least value, which is what gives collinear data a density.
    values, vectors = np.linalg.eigh(covariance / np.outer(stds, stds))
    whitening = vectors[:, values > COLLINEAR] / np.sqrt(values[values > COLLINEAR])
    conditional_stds = stds / np.sqrt(np.square(whitening).sum(axis=1))
    least = np.minimum(least, conditional_stds / 2)
    return least / max(1, np.linalg.norm(whitening * (least / stds)[:, None], 2))


def _resolution(ordered: Floats) -> float:
    """The finest spacing of a sorted column, or twice the spread that its largest atom needs."""
    distinct = merge_sorted_values(ordered, None, is_new_value(ordered))
    values, counts = distinct.points, distinct.counts
    if len(values) == 1:
        return np.inf
    resolution = finest_spacing(values)
    if len(values) == len(ordered):
        return resolution
    # An atom is spread evenly over the span that as many other rows take where they are densest.
    # Its standard deviation is then that span over √12.
    padded = np.concatenate([[1], counts, [1]])
    atoms = is_atom(counts, np.maximum(padded[:-2], padded[2:]))
    others = np.repeat(values[~atoms], counts[~atoms].astype(np.int64))
    rows = min(int(counts[atoms].max(initial=0)), len(others) // 4)
    return max(resolution, narrowest_span(others, rows) / math.sqrt(3)) if rows else resolution
