"""A table's separate observations, with their ties broken, for estimates from nearest neighbours.

Ties are broken by fixed random numbers. These are dealt to the rows and columns in an order that
follows from the ranks alone, so no result depends on their given order, or on the columns' units.
"""

import numpy as np
from scipy.special import ndtri

from densest._stats.recording import Recording
from densest._stats.samples import Samples
from densest._types import Flags, Floats, Ints

_MOST_COPIES = 20  # a table with more rows for each distinct one is discrete, and has no repeats
_NEARLY_ALL = 0.98
_TIE_WIDTH = 0.01  # of a value's own range of scores
_LABEL_GAP = 4.0  # in standard deviations
_VALUES_FOR_A_TREND = 10
_BATCH_ROWS = 2**16  # Ctrl-C is heard between batches


class Observations:
    """The rows of a table, with each set of repeats as one.

    `is_second` marks the rows of a second table, where two are stacked. `weights` has a row for
    each of those two, with the number of its rows that each observation stands for.
    """

    def __init__(self, samples: Samples, is_second: Flags | None = None) -> None:
        self._recording = recording = Recording(samples)
        columns = zip(recording.column_values, samples.points.T, strict=True)
        ranks = np.array([_ranks_among(each.points, x) for each, x in columns])
        labels = _repeat_labels(recording, ranks)
        rows = np.empty(labels.max() + 1, np.int64)
        rows[labels] = np.arange(samples.n)
        second = np.zeros(samples.n) if is_second is None else is_second.astype(np.float64)
        ranks = ranks[:, rows]
        weights = np.array([np.bincount(labels, 1 - second), np.bincount(labels, second)], float)

        # The products wrap around, and make a hash of each column.
        column_order = np.argsort(ranks @ (ranks.sum(axis=0) + 1) ** 3, kind="stable")
        order = np.arange(len(rows))
        for key in (*weights, *ranks[column_order]):  # as np.lexsort, but Ctrl-C is heard between
            order = order[key[order].argsort(kind="stable")]
        self.ranks: Ints = ranks[:, order]  # (d, n): places among the column's distinct values
        self.weights: Floats = weights[:, order]
        self._uniforms = np.empty(ranks.shape)
        self._uniforms[column_order] = np.random.default_rng(0).uniform(-0.5, 0.5, ranks.shape)

    def scores(self, is_label: Flags) -> Floats:
        """`(n, d)` normal scores, in which equal values stay close and labels lie far apart.

        Each column keeps its order, so mutual information and divergence are as in the table.
        """
        columns = []
        for ranks, uniforms, label in zip(self.ranks, self._uniforms, is_label, strict=True):
            counts = np.bincount(ranks)
            if label:
                columns.append(_LABEL_GAP * ranks + _TIE_WIDTH * uniforms)
            else:
                middles = counts.cumsum() - counts / 2
                places = middles[ranks] + _TIE_WIDTH * counts[ranks] * uniforms
                columns.append(ndtri(places / len(ranks)))
        return np.column_stack(columns)

    def unrounded_atom(self) -> int | None:
        """The first column with an atom that no rounding step gives a width."""
        for index in np.flatnonzero(self._recording.steps == 0).tolist():
            counts = np.bincount(self.ranks[index])
            if counts.max() > _MOST_COPIES and self._recording.of_column_with_atom(index):
                return index
        return None

    def unrounded(self, index: int) -> Floats:
        """A column less its median, with each value spread over the range that rounds to it."""
        ranks, values = self.ranks[index], self._recording.column_values[index].points
        counts, values = np.bincount(ranks), values - values[len(values) // 2]
        # Steps are uneven after a transform. Of four gaps, one is a step even beside a stray value.
        gaps = np.pad(np.diff(values), 2, constant_values=np.inf)
        steps = np.minimum.reduce([gaps[shift : shift + len(values)] for shift in range(4)])
        widths = np.maximum(self._recording.resolutions[index], steps * (counts > 1))
        if len(values) >= _VALUES_FOR_A_TREND:
            # An end value that is rarer than its neighbours' trend has a bound within its step.
            for end, inward in ((0, 1), (-1, -1)):
                trend = counts[end + inward] ** 2 / counts[end + 2 * inward]
                excess = widths[end] * max(1 - counts[end] / trend, 0)
                values[end] += inward * excess / 2
                widths[end] -= excess
        return values[ranks] + widths[ranks] * self._uniforms[index]


def _ranks_among(values: Floats, x: Floats) -> Ints:
    batches = np.array_split(x, 1 + len(x) // _BATCH_ROWS)
    return np.concatenate([values.searchsorted(batch, "right") - 1 for batch in batches])


def _repeat_labels(recording: Recording, ranks: Ints) -> Ints:
    """A label for each row, which only its repeats share.

    Values that are tied but unevenly spaced, such as prices, look unrounded. Their ties are
    observations all the same if they are very many, or if the other columns often tell them apart.
    """
    n = ranks.shape[1]
    if recording.has_repeats and n <= _MOST_COPIES * len(recording.distinct_rows.points):
        if ranks.max() + 1 < _NEARLY_ALL * len(recording.distinct_rows.points):
            recording = Recording(Samples.of(np.ascontiguousarray(ranks.T, np.float64)))
        if (labels := recording.repeat_labels()) is not None:
            return labels
    return np.arange(n)
