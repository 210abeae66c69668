"""Telling repeats of one observation, as in a Markov chain, from ties that new data shares."""

import numpy as np

from densest._types import Floats, Ints

# Ties are repeats where there are this many times more of them than rounding explains.
EXCESS_OVER_CHANCE = 3
# A value with this many times the mean number of copies is an atom, such as the zeros of rainfall.
ATOM_OVER_MEAN = 10


def repeated_rows(points: Floats, log_density: Floats) -> Ints | None:
    """A label 0, 1, ... for each row that repeats share, or None where there are no repeats.

    `log_density` is the leave-one-out estimate at the rows.
    """
    n, log_cell = len(points), 0.0
    for column in points.T:
        gaps = np.diff(np.sort(column))
        if gaps.all():
            return None
        if gaps.any():  # the rounding step, or else a length that few pairs are closer than
            log_cell += np.log(np.quantile(gaps[gaps > 0], 0.1, method="lower"))
    order = np.lexsort(points.T)
    ordered = points[order]
    is_first = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
    sizes = np.diff(np.flatnonzero(np.append(is_first, True)))
    copies = np.repeat(sizes, sizes)
    is_atom = copies > ATOM_OVER_MEAN * sizes.mean()
    # The copies themselves put spikes in the estimate, so no row may explain more than is usual.
    by_chance = n * np.exp(np.minimum(log_density[order] + log_cell, np.log(copies.mean() / n)))
    if len(sizes) == 1 or (copies - 1 - EXCESS_OVER_CHANCE * by_chance)[~is_atom].sum() <= 0:
        return None
    labels = np.empty(n, np.int64)
    labels[order] = np.cumsum(is_first | is_atom) - 1
    return labels
