"""How narrow a mixture's components may be: no narrower than the data can resolve."""

import math

import numpy as np

from densest._types import Floats
from densest._validation.arrays import LAST_BITS

# A column's resolution is its smallest mean gap over a run of up to this many distinct values.
RUN = 8
# A value with this many times the copies of both its neighbours is an atom, like a zero rainfall.
ATOM_OVER_NEIGHBOURS = 4
# As a share of a column's variance, less than this in some direction is rounding.
SINGULAR = 1e-11


def deviation_floor(points: Floats, covariance: Floats, form: str) -> Floats:
    """The least standard deviation of a component in each column.

    At half the rounding step, components that sit on neighbouring values add up to a flat density,
    so collapsing gains nothing. The floor stays below the spread of the data as a whole.
    """
    deviations = np.sqrt(covariance.diagonal())
    columns = np.sort(points.T.copy(), axis=1)
    floor = np.minimum([_resolution(column) for column in columns], deviations) / 2
    floor = np.maximum(floor, 1e-150)
    if form == "spherical":
        return np.full(len(floor), np.sqrt(np.square(floor).mean()))
    if form == "diag" or len(floor) == 1:
        return floor
    # Correlated columns are thinner together than alone. A direction with no spread at all keeps
    # its floor, which is what gives collinear data a density.
    values, vectors = np.linalg.eigh(covariance / np.outer(deviations, deviations))
    whitening = vectors[:, values > SINGULAR] / np.sqrt(values[values > SINGULAR])
    given_others = deviations / np.sqrt(np.square(whitening).sum(axis=1))
    floor = np.minimum(floor, given_others / 2)
    return floor / max(1, np.linalg.norm(whitening * (floor / deviations)[:, None], 2))


def _resolution(ordered: Floats) -> float:
    """The rounding step of a sorted column, or else the finest spacing of its values."""
    is_new = ordered[1:] - ordered[:-1] > LAST_BITS * np.abs(ordered[1:])
    firsts = np.flatnonzero(np.concatenate([[True], is_new, [True]]))
    values = ordered[firsts[:-1]]
    if len(values) == 1:
        return np.inf
    run = min(max(len(values) // 8, 1), RUN)
    resolution = _narrowest(values, run) / run
    if len(values) == len(ordered):
        return resolution
    # An atom is spread evenly over the room that as many other rows need where they are densest.
    # Its deviation is then that room over √12.
    copies = np.diff(firsts, prepend=-1, append=len(ordered) + 1)
    is_atom = copies[1:-1] > ATOM_OVER_NEIGHBOURS * np.maximum(copies[:-2], copies[2:])
    others = np.repeat(values[~is_atom], copies[1:-1][~is_atom])
    rows = min(copies[1:-1][is_atom].max(initial=0), len(others) // 4)
    return max(resolution, _narrowest(others, rows) / math.sqrt(3)) if rows else resolution


def _narrowest(ordered: Floats, gaps: int) -> float:
    return float((ordered[gaps:] - ordered[:-gaps]).min())
