"""Which images of a query can matter, with a bound on all the others (see docs/shapes.md)."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from densest._compiled import images as compiled
from densest._engine.sums.bumps import Bumps
from densest._stats.domain import HIGH, LOW, Domain
from densest._types import Floats, Ints

MAX_IMAGES = 100_000  # for one query
SLAB_VALUES = 1 << 19
# The share of a bump's exponent that pays for the sum over the images left out.
THETA = 0.05


class Images(NamedTuple):
    points: Floats
    signs: NDArray[np.int8]  # -1 where a coordinate is mirrored
    owners: Ints  # the query of each
    log_floors: Floats  # at most log(S at the query / its number of images)
    stop: int  # the first query not dealt with
    is_stuck: bool  # that query has more than MAX_IMAGES


class ImageFinder:
    """Lists images so that the kernel sums at all others add up to at most `share` of S(query)."""

    def __init__(self, bumps: Bumps, domain: Domain, share: float) -> None:
        columns, deviations = domain.imaged, bumps.deviations()
        self.columns = columns
        self.table = np.vstack([domain.table, bumps.box, 1 / deviations])
        # r² >= Σ gap² / stretch, as that bounds the largest eigenvalue of the correlation matrix.
        correlation = bumps.covariance / deviations / deviations[:, None]
        stretch = float(np.abs(correlation[np.ix_(columns, columns)]).sum(axis=1).max())

        d = len(deviations)
        ceiling = math.log(bumps.total_weight() / share) + bumps.kernel.log_peak(d)
        if bumps.factors is not None:
            ceiling -= d * math.log(bumps.factors.min())
        a, b, c = bumps.squared_reach()
        # In one column, ∫ exp(-θ · that column's part of the exponent) d(gap), on both sides.
        tails = math.sqrt(math.pi * b * stretch / THETA)
        tails += 2 * math.sqrt(c * stretch * len(columns)) / THETA
        for column in columns:
            low, high = bumps.box[:, column].tolist()
            width = float(domain.table[HIGH, column]) - float(domain.table[LOW, column])
            cells = 4 + (high - low + tails * float(deviations[column])) / width
            ceiling += math.log(min(cells, 1e300) if width < math.inf else 2)
        self.reach = (ceiling, a, b / (1 - THETA), c / (1 - THETA) ** 2, stretch)

    def find(
        self, queries: Floats, values: Floats, is_log: bool, log_scale: float, start: int
    ) -> Images:
        """The next slab of images, given exp(log_scale) S at the queries, or its logarithm."""
        m, d = queries.shape
        largest = max(SLAB_VALUES // d, MAX_IMAGES)
        capacity = min(2 * (m - start) + 256, largest)
        while True:
            found = compiled.find(
                queries, values, is_log, log_scale, start,
                self.table, self.columns, self.reach, capacity, MAX_IMAGES,
            )  # fmt: skip
            images = Images(*found)
            if images.stop == m or images.is_stuck or capacity == largest:
                return images
            capacity = min(16 * capacity, largest)


def too_many_images_error() -> ValueError:
    return ValueError(
        f"A query needs more than {MAX_IMAGES:,} mirrored or shifted images, which is the limit: "
        "the kernel is far wider than the bounds or the period, too many columns have them, or "
        "the query is extremely far from the data. Use a smaller bandwidth, or keep bounds and "
        "period only for the columns that need them."
    )
