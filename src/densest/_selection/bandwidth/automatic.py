"""`auto`: a kernel for the bulk of the data, and whether isolated samples need wider ones.

Squared error sees the centre of a density, and held-out likelihood sees its tails. So the kernel is
chosen for squared error where that can be estimated, and likelihood decides on the tails.
"""

import math
from dataclasses import replace

import numpy as np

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


def choose(
    data: StandardizedData, size_factor: float, widens_tails: bool | None
) -> tuple[Floats, bool]:
    """The standardized covariance, and whether it needs wider kernels in the tails.

    Where `data` is a part of the rows, `size_factor` is how much narrower the kernel for all
    of them is. `widens_tails` says whether isolated kernels will be widened; None leaves that
    open.
    """
    least = data.least_bandwidths
    if len(least) == 1:
        covariance = np.array([[_for_one_column(data) ** 2]])
    else:
        data = replace(data, least_bandwidths=np.maximum(least, _least_for_atoms(data)))
        covariance = BandwidthMatrix(likelihood.for_bulk(data), data.least_bandwidths).at(0.0)
    if widens_tails is None:
        widens_tails = _widening_pays(data.keyed_rows, covariance)
    elif not widens_tails and len(least) > 1 and _widening_pays(data.keyed_rows, covariance):
        covariance = likelihood.for_plain_sum(data, covariance)
    return BandwidthMatrix(covariance, least).at(math.log(size_factor)), widens_tails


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


def _widening_pays(rows: DistinctRows, covariance: Floats) -> bool:
    """Judged on a subsample, under the kernel for its size, and with all rows beyond its range."""
    part = rows.subsample(likelihood.SEARCH_ROWS)
    covariance = covariance / scott_factor(rows.size / part.size, len(covariance)) ** 2
    if part is not rows:
        is_beyond = np.zeros(len(rows.points), bool)
        for column, values in zip(rows.points.T, part.points.T, strict=True):
            is_beyond |= (column < values.min()) | (column > values.max())
        part = part.joined(rows.select(is_beyond))
    return widening_gain(part, covariance) > _LEAST_GAIN
