"""`auto`: a kernel for the bulk of the data, and whether isolated samples need wider ones.

Squared error sees the centre of a density, and held-out likelihood sees its tails. So the kernel is
chosen for squared error where that can be estimated, and likelihood decides on the tails.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from densest._engine.numbers import box_of, is_beyond
from densest._selection.bandwidth import likelihood
from densest._selection.bandwidth.bandwidth_matrix import BandwidthMatrix
from densest._selection.bandwidth.columns import StandardizedData, standardize
from densest._selection.bandwidth.plug_in import plug_in_bandwidth
from densest._selection.bandwidth.reference import scott_factor
from densest._selection.bandwidth.spikes import without_spikes
from densest._selection.bandwidth.tails import widening_gain
from densest._stats.domain import plain_domain
from densest._stats.duplicates import DistinctRows
from densest._types import Floats

_LEAST_GAIN = 0.02  # in nats a row, for which kernels are widened
_CONFIRMING_ROWS = 2**15
_MOST_VALUES = 2**15  # of one column; more are merged with their neighbours


class Choice(NamedTuple):
    covariance: Floats  # standardized
    widens_tails: bool
    needs_all_rows: bool = False  # if the data was a part of them, it could not settle the choice


def choose(data: StandardizedData, size_ratio: float, widens_tails: bool | None) -> Choice:
    """Where `data` is a part of the rows, `size_ratio` is their effective size over its own.

    `widens_tails` says whether isolated kernels will be widened; None leaves that open.
    """
    least, needs_all_rows = data.least_bandwidths, False
    if len(least) == 1:
        data = replace(data, most_values=_MOST_VALUES)
        covariance = np.array([[_for_one_column(data) ** 2]])
    else:
        data = replace(data, least_bandwidths=np.maximum(least, _least_for_atoms(data)))
        covariance, needs_all_rows = likelihood.for_bulk(data)
        covariance = BandwidthMatrix(covariance, data.least_bandwidths).at(0.0)
    if widens_tails is None:
        widens_tails = _widening_pays(data.keyed_rows, covariance, size_ratio)
    elif (
        not widens_tails
        and len(least) > 1
        and _widening_pays(data.keyed_rows, covariance, size_ratio)
    ):
        covariance, needs_all_rows = likelihood.for_plain_sum(data, covariance), True
    covariance = BandwidthMatrix(covariance, least).at(
        math.log(scott_factor(size_ratio, len(least)))
    )
    return Choice(covariance, widens_tails, needs_all_rows)


def _for_one_column(data: StandardizedData) -> float:
    rows = without_spikes(data.rows)
    return plug_in_bandwidth("auto", rows, data.least_bandwidths[0], data.boundary)


def _least_for_atoms(data: StandardizedData) -> Floats:
    """Half the bandwidth of each column that has an atom, whose rows would favour a width of 0."""
    least = np.zeros(len(data.scales))
    for index, scale in enumerate(data.scales.tolist()):
        recording = data.recording.of_column_with_atom(index)
        if recording is not None and len(recording.observations.points) > 2:
            column = standardize(recording, plain_domain(1).boundary)
            least[index] = _for_one_column(column) / 2 * (column.scales[0] / scale)
    return least


def _widening_pays(rows: DistinctRows, covariance: Floats, size_ratio: float) -> bool:
    """The gain falls as rows fill the tails. In few columns a second subsample shows how fast."""
    few, d = likelihood.SEARCH_ROWS, len(covariance)
    gain = _gain_on_subsample(rows, covariance, few)
    if gain <= _LEAST_GAIN or d > 3 or len(rows.points) <= 2 * few:
        return gain > _LEAST_GAIN
    more = min(len(rows.points), _CONFIRMING_ROWS)
    later_gain = _gain_on_subsample(rows, covariance, more)
    steps_to_all = math.log(max(rows.size * size_ratio / more, 1)) / math.log(more / few)
    return later_gain * min(later_gain / gain, 1) ** steps_to_all > _LEAST_GAIN


def _gain_on_subsample(rows: DistinctRows, covariance: Floats, count: int) -> float:
    """Under the kernel for the subsample's size, and with all rows beyond its range."""
    part = rows.subsample(count)
    covariance = covariance / scott_factor(rows.size / part.size, len(covariance)) ** 2
    if part is not rows:
        part = part.joined(rows.select(is_beyond(rows.points, box_of(part.points))))
    return widening_gain(part, covariance)
