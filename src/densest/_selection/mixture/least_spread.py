"""How narrow a mixture's components may be: no narrower than the data can resolve."""

import math

import numpy as np

from densest._engine.matrices import interruptibly
from densest._stats.covariance import COLLINEAR
from densest._stats.duplicates import DistinctRows
from densest._stats.recording import Recording
from densest._types import Floats

_RUN = 8  # the finest spacing is a mean over up to this many gaps
_MOST_VALUES = 8192  # among more, the finest spacing would leave a covariance near singular
_ATOM_RATIO = 4  # in one column, an atom has over this many times the rows of the values beside it


def least_stds(resolutions: Floats, covariance: Floats, form: str) -> Floats:
    """The least standard deviation of a component in each column.

    At half the rounding step, components on neighbouring values add up to a flat density, so a
    collapse onto one value gains no likelihood. It stays below the spread of the data as a whole.
    """
    stds = np.sqrt(covariance.diagonal())
    least = np.maximum(np.minimum(resolutions, stds) / 2, 1e-150)
    if form == "spherical":
        return np.full(len(least), np.sqrt(np.square(least).mean()))
    if "diag" in form or len(least) == 1:
        return least
    # Correlated columns have less spread given each other than alone. A direction with no spread
    # at all keeps its least value, which is what gives collinear data a density.
    values, vectors = interruptibly(np.linalg.eigh, covariance / np.outer(stds, stds))
    whitening = vectors[:, values > COLLINEAR] / np.sqrt(values[values > COLLINEAR])
    conditional_stds = stds / np.sqrt(np.square(whitening).sum(axis=1))
    least = np.minimum(least, conditional_stds / 2)
    return least / max(1, interruptibly(np.linalg.norm, whitening * (least / stds)[:, None], 2))


def column_resolutions(recording: Recording) -> Floats:
    """The finest detail that each column can show."""
    columns = recording.column_values
    own = [max(_finest_spacing(each.points), _atom_spread(each)) for each in columns]
    return np.maximum(recording.resolutions, own)


def _finest_spacing(values: Floats) -> float:
    """An unrounded column needs a least width too, or collinear columns would have no density."""
    if len(values) == 1:
        return math.inf
    values = values[:: 1 + len(values) // _MOST_VALUES]
    run = min(max(len(values) // _RUN, 1), _RUN)
    return float((values[run:] - values[:-run]).min()) / run


def _atom_spread(column: DistinctRows) -> float:
    """Twice the standard deviation that the largest atom needs, to be no peak above the rest.

    It is spread evenly over the span that as many other rows take where they are densest.
    """
    counts = column.counts
    if counts.max() <= _ATOM_RATIO:
        return 0.0
    padded = np.concatenate([[1], counts, [1]])
    is_atom = counts > _ATOM_RATIO * np.maximum(padded[:-2], padded[2:])
    if is_atom.all() or not is_atom.any():
        return 0.0
    others, cumulative = column.points[~is_atom], np.cumsum(counts[~is_atom])
    rows = min(counts[is_atom].max(), cumulative[-1] // 4)
    last = np.searchsorted(cumulative, cumulative - counts[~is_atom] + 1 + rows)
    is_within = last < len(others)
    spans = others[last[is_within]] - others[is_within]
    return float(spans.min()) / math.sqrt(3) if len(spans) else 0.0
