"""Edges for bins of a given width, on rounded data and around outliers."""

import math

import numpy as np

from densest._stats.recording import Recording
from densest._types import Floats


class Lattice:
    """The distinct values of a column that has ties, and their step, which is 0 if unrounded."""

    def __init__(self, recording: Recording, index: int) -> None:
        distinct = recording.column_values[index]
        self._values, self._counts = distinct.points, distinct.counts
        self._gaps = np.diff(self._values)
        # Heaps may set the recording's step, but a histogram shows every value between them.
        self.step = min(float(np.median(self._gaps)), 1e300)
        self._is_even = self._divides_gaps(self.step)
        if not self._is_even:
            self.step = float(recording.steps[index])
            self._is_even = self.step > 0 and self._divides_gaps(self.step)

    def edges(self, width: float) -> Floats:
        """Edges between the values, for bins of the whole number of steps nearest to `width`.

        Bins of 2.3 steps would hold two values and three in turn.
        """
        values, step = self._values, self.step
        steps = max(math.floor(min(width / step, 1e300) + 0.500001), 1)  # a half, in any units
        # The commonest value is on the lattice. The lowest may be a stray, or very far out.
        commonest = float(values[self._counts.argmax()])
        steps_below = np.rint(min((commonest - float(values[0])) / step, 1e300)) % float(steps)
        edges = occupied_edges(values, commonest - (steps_below + 0.5) * step, steps * step)
        # The last bin ends with the values. If under half of it is left, it joins the one before.
        # An outlier's bin stays whole, or it would be the highest.
        if len(edges) < 3 or edges[-2] - edges[-3] < 1.5 * steps * step:
            edges[-1] = min(edges[-1], values[-1] + step / 2)
            if len(edges) > 2 and edges[-1] - edges[-3] < (1.5 * steps - 0.1) * step:
                edges = np.delete(edges, -2)
        return edges if self._is_even else self._moved_halfway(edges)

    def _divides_gaps(self, step: float) -> bool:
        multiples = np.minimum(self._gaps, 1000 * step) / step  # a wider gap may be any multiple
        return bool((abs(multiples - np.maximum(np.rint(multiples), 1)) < 0.01).all())

    def _moved_halfway(self, edges: Floats) -> Floats:
        """For uneven steps, as after a change of units or a logarithm.

        The cells of two repeated values meet halfway, unless the gap has room for a missing value.
        """
        values, counts, gaps = self._values, self._counts, self._gaps
        beside = np.minimum(np.append(math.inf, gaps[:-1]), np.append(gaps[1:], math.inf))
        are_neighbours = (gaps / 1.9 < beside) & (np.minimum(counts[:-1], counts[1:]) > 1)
        places = np.clip(np.searchsorted(values, edges) - 1, 0, len(gaps) - 1)
        halfway = values[places] + gaps[places] / 2
        halfway[[0, -1]] = values[0] - gaps[0] / 2, values[-1] + gaps[-1] / 2
        return np.where(are_neighbours[places], halfway, edges)


def occupied_edges(values: Floats, origin: float, width: float) -> Floats:
    """Edges at whole widths from `origin`. If most bins are empty, each run of those is one bin."""
    with np.errstate(over="ignore", invalid="ignore"):
        places = increasing(np.floor((values - origin) / width))
        if places[-1] - places[0] < 2 * len(places):
            places = np.arange(places[0], places[-1] + 1)
        edges = origin + width * np.stack([places, places + 1], axis=1).ravel()
    # Far enough out, a bin is narrower than the spacing of floats.
    return increasing(edges[np.isfinite(edges)])


def increasing(edges: Floats) -> Floats:
    return edges[np.append(True, edges[1:] > edges[:-1])]
