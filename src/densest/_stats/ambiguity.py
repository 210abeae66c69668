"""Warnings for data whose `weight_kind` or `dependence` matters, and which cannot be guessed."""

import numpy as np

from densest._compiled import tables
from densest._stats.samples import Samples
from densest._validation.errors import warn

_FEWEST_ROWS = 30  # of a chain
_PROBES = 64


def warn_if_ambiguous(samples: Samples) -> None:
    """For an estimator's `_make_fit` to call, if it chooses anything from the sample size."""
    if samples.sampling.weight_kind is None and _may_be_tally(samples):
        warn(
            "sample_weight holds whole numbers on distinct, rounded rows, as a frequency table "
            "does, but is taken as relative. Pass weight_kind='counts' to fit if each weight is a "
            "number of observations, or weight_kind='relative' if it is not.",
        )
    if samples.sampling.dependence is None and _may_be_chain(samples):
        warn(
            "Most rows of X are nearest to the row before or after them, as in a chain or a track, "
            "but are taken as independent. Pass dependence='serial' to fit if they are not, or "
            "dependence='none' if the table is merely sorted.",
        )


def _may_be_tally(samples: Samples) -> bool:
    largest = samples.sampling.largest_weight
    if not 2 <= largest < 2**53 or largest % 1 or samples.n < 3:  # larger floats are all whole
        return False
    weights = largest * (np.ones(1) if samples.weights is None else samples.weights)
    if (abs(weights - np.rint(weights)) > 1e-9 * weights).any():
        return False
    from densest._stats.recording import Recording

    # Counted, a tally's values show their lattice.
    counted = Recording(samples.with_sampling(weight_kind="counts"))
    return len(counted.distinct_rows.points) == samples.n and bool(counted.steps.all())


def _may_be_chain(samples: Samples) -> bool:
    points, n = samples.points, samples.n
    if samples.columns.count < 2 or n < _FEWEST_ROWS:
        return False
    stride = 1 + n // _PROBES
    # Independent rows are as far from the next row as from any other, which spares them a search.
    shorter, longer = tables.count_short_steps(points, stride)
    if shorter < 3 * longer:
        return False
    rows = np.arange(1, n - 1, stride)
    jumps = abs(points[rows - n // 2] / 2 - points[rows] / 2)
    scales = np.median(jumps, axis=0)
    from densest._engine.neighbours.search import NeighbourSearch

    search = NeighbourSearch(points, "euclidean", np.where(scales > 1e-300, scales, 1.0))
    distances, nearest = search.nearest(points[rows], 1, rows)
    return bool(np.mean((abs(nearest[:, 0] - rows) == 1) & (distances[:, 0] > 0)) > 0.5)
