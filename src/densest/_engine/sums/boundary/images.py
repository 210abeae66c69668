"""Which images of a query can matter, with a bound on all the others (docs/error-bounds.md)."""

import math

import numpy as np

from densest._compiled import images as compiled
from densest._compiled.records import ImageBatch, ImageCutoff
from densest._engine.matrices import variances_of
from densest._engine.sums.boundary.boundary import Boundary
from densest._engine.sums.mixture import KernelMixture
from densest._types import Floats

MAX_IMAGES = 100_000  # for one query
BATCH_VALUES = 1 << 19
# The fraction of a kernel's exponent that the bound spends on summing over the omitted images.
_THETA = 0.05
# A rough count takes the images within this many bandwidths.
_TYPICAL_REACH = 10


class ImageFinder:
    """Lists images so that the sums at all others add up to at most `tolerance` of S(query)."""

    def __init__(self, mixture: KernelMixture, boundary: Boundary, tolerance: float) -> None:
        columns, stds, d = boundary.columns, mixture.bandwidth.stds, mixture.centres.shape[1]
        # An image's squared distance is at least Σ gap² over the correlation matrix's largest
        # eigenvalue, which Gershgorin's theorem bounds.
        eigenvalue = 1.0
        if not mixture.bandwidth.is_diagonal:
            correlation = mixture.bandwidth.covariance / stds / stds[:, None]
            eigenvalue = float(np.abs(correlation[np.ix_(columns, columns)]).sum(axis=1).max())

        log_bound = math.log(mixture.total_weight / tolerance) + mixture.log_peak
        if mixture.factors is not None:
            log_bound -= d * math.log(mixture.factors.min())
        constant, linear, quadratic = mixture.decay_radius()
        # In one column, ∫ exp(-θ · that column's part of the exponent) d(gap), on both sides.
        tails = math.sqrt(math.pi * linear * eigenvalue / _THETA)
        tails += 2 * math.sqrt(quadratic * eigenvalue * len(columns)) / _THETA
        for column in columns:
            low, high = mixture.box[:, column].tolist()
            width = float(boundary.widths[column])
            n_images = 4 + (high - low + tails * float(stds[column])) / width
            log_bound += math.log(min(n_images, 1e300) if width < math.inf else 2)
        cutoff = ImageCutoff(
            log_ceiling=log_bound,
            constant=constant,
            linear=linear / (1 - _THETA),
            quadratic=quadratic / (1 - _THETA) ** 2,
            sum_factor=eigenvalue,
        )
        box = np.ascontiguousarray(mixture.box)
        self._finder = compiled.ImageFinder(boundary.intervals, columns, box, 1 / stds, cutoff)

    def find(
        self,
        queries: Floats,
        values: Floats,
        is_log: bool,
        log_scale: float,
        start: int,
        limit: int = MAX_IMAGES,
    ) -> ImageBatch:
        """The batch from row `start`, given exp(log_scale) S at the queries, or its logarithm.

        It stops early at a query that has more than `limit` images, and lists none of those.
        """
        m, d = queries.shape
        largest = max(BATCH_VALUES // d, limit)
        capacity = min(2 * (m - start) + 256, largest)
        while True:
            batch = self._finder.find(queries, values, is_log, log_scale, start, capacity, limit)
            if batch.stop == m or batch.hit_limit or capacity == largest:
                return batch
            capacity = min(16 * capacity, largest)


def nears_image_limit(covariance: Floats, points: Floats, boundary: Boundary) -> bool:
    """Whether a query at one of the points would have over a tenth of `MAX_IMAGES`.

    Rules ask this before they choose a correlated kernel, whose images are summed one by one.
    """
    if not len(boundary.columns):
        return False
    reach = _TYPICAL_REACH * np.sqrt(variances_of(covariance))
    widths = np.minimum(boundary.widths, 1e300)  # a half-open column has one image at most
    counts = 1 + sum(
        np.ceil((reach - abs(points - end)).clip(0) / widths)
        for end in (boundary.low, boundary.high)
    )
    return bool(np.log(counts).sum(axis=1).max() > math.log(MAX_IMAGES / 10))


def too_many_images_error() -> ValueError:
    return ValueError(
        f"A query needs more than {MAX_IMAGES:,} mirrored or shifted images, which is the limit: "
        "the kernel is far wider than the bounds or the period, too many columns have them, or "
        "the query is extremely far from the data. Use a smaller bandwidth, or keep bounds and "
        "period only for the columns that need them."
    )
