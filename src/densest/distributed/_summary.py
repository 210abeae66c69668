"""What the automatic choices may ask about all the samples, when these are spread over parts."""

import copy
import math
from collections.abc import Callable
from typing import Any

import dask
import numpy as np

from densest._base.lazy import as_task
from densest._stats.moments import Moments, PartMoments, merge_moments, part_moments
from densest._stats.samples import Result, Samples, Summary
from densest._stats.sampling import Sampling
from densest._stats.subsample import poisson_sample
from densest._stats.weights import size_from_sums
from densest._types import Floats, Ints
from densest._validation.columns import Columns
from densest.distributed._parts import Part
from densest.distributed._source import PartTotals, Source

# A rule that must see rows runs on one worker, on at most this many rows and values.
MOST_ROWS = 1 << 20
MOST_VALUES = 1 << 23
_RELATIVE = Sampling("relative", "none")

Transforms = tuple[Callable[[Floats], Floats], ...]
WeightedRows = tuple[Floats, Floats | None]


class ShardedSummary(Summary):
    """Knows the whole from the `PartTotals` of its parts, before any of them is fitted."""

    def __init__(self, source: Source, totals: list[PartTotals], n_threads: int | None) -> None:
        self._source, self._n_threads, self.columns = source, n_threads, source.columns
        self._transforms: Transforms = ()
        # Like one part's totals, but each field is an array with an entry for every part.
        parts: Any = PartTotals._make(map(np.array, zip(*totals, strict=True)))
        self.first_rows: Ints = parts.first_row  # which also name the parts
        self.row_counts: Ints = parts.n

        self.largest_weight = float(parts.largest_weight.max())
        # What turns each part's weights, of which the largest is 1, into those of the whole.
        self.weight_scales: Floats = parts.largest_weight / self.largest_weight
        part_weights = self.weight_scales * parts.total_weight
        self.total_weight = math.fsum(part_weights)
        self._sum_of_squared_weights = math.fsum(part_weights**2 / parts.effective_size)
        # Each part's fraction of the total weight, which could underflow but for the logarithm.
        self.log_fractions: Floats = np.log(parts.largest_weight) - math.log(self.largest_weight)
        self.log_fractions += np.log(parts.total_weight / self.total_weight)

        lows, highs = parts.box[:, 0], parts.box[:, 1]
        self.box = np.array([lows.min(axis=0), highs.max(axis=0)])
        # The part that holds each entry of the box.
        self._extreme_parts = self.first_rows[np.array([lows.argmin(axis=0), highs.argmax(axis=0)])]
        # False where the rows are sorted, so that a query's neighbours are in few parts.
        self.parts_overlap = bool((lows.max(axis=0) <= highs.min(axis=0)).all())

    @property
    def n(self) -> int:
        return int(self.row_counts.sum())

    @property
    def effective_size(self) -> float:
        if self._source.sampling.has_counts:
            return self.total_weight * self.largest_weight
        return self.effective_rows

    @property
    def effective_rows(self) -> float:
        return size_from_sums(self.total_weight, self._sum_of_squared_weights)

    def moments(self) -> Moments:
        parts = dask.compute(*self._source.map(_moments, self._transforms))
        return merge_moments(list(parts), np.exp(self.log_fractions))

    def transformed(self, transform: Callable[[Floats], Floats]) -> "ShardedSummary":
        summary = copy.copy(self)
        summary.box, summary._transforms = transform(self.box), (*self._transforms, transform)
        return summary

    def on_rows(self, rule: Callable[[Samples, float], Result]) -> Result:
        d = self.columns.count
        most = min(MOST_ROWS, max(MOST_VALUES // d, 4 * d))
        if self.n <= most:
            rows, size, sampling = self._source.map(_all_rows), None, self._source.sampling
        else:
            # The weights of a random part are no longer counts.
            rate, size, sampling = most / self.total_weight, self.effective_size, _RELATIVE
            rows = self._source.map(_some_rows, self.largest_weight, rate, self._extreme_parts)
        run = _RuleCall(rule, self.columns, self._transforms, sampling, size, self._n_threads)
        return dask.delayed(run)(rows).compute()


class _RuleCall:
    """Joins the parts' rows on one worker, and applies a rule to them."""

    def __init__(
        self,
        rule: Callable[[Samples, float], Any],
        columns: Columns,
        transforms: Transforms,
        sampling: Sampling,
        full_size: float | None,  # None where the rows are all there are
        n_threads: int | None,
    ) -> None:
        self._rule, self._columns, self._transforms = rule, columns, transforms
        self._sampling, self._full_size, self._n_threads = sampling, full_size, n_threads

    def __call__(self, rows: list[WeightedRows]) -> Any:
        points, weights = zip(*rows, strict=True)
        with as_task(self._n_threads):
            samples = Samples.of(
                _apply(self._transforms, np.concatenate(points)),
                None if weights[0] is None else np.concatenate(weights),
                self._columns,
                self._sampling,
            )
            growth = 1.0 if self._full_size is None else self._full_size / samples.effective_size
            return self._rule(samples, growth)


def _apply(transforms: Transforms, points: Floats) -> Floats:
    for transform in transforms:
        points = transform(points)
    return points


def _moments(part: Part, transforms: Transforms) -> PartMoments:
    return part_moments(_apply(transforms, part.samples.points), part.samples.weights)


def _all_rows(part: Part) -> WeightedRows:
    return part.samples.points, part.given_weights


def _some_rows(part: Part, largest_weight: float, rate: float, extreme_parts: Ints) -> WeightedRows:
    """Rows drawn in proportion to weight, and always those at the ends of each column."""
    points, rows, n = part.samples.points, part.rows, part.samples.n
    # Each row has its own place in one random stream, so the choice does not depend on the chunks.
    stream = np.random.Generator(np.random.PCG64(0).advance(part.first_row))
    uniforms = stream.random(n) if rows is None else stream.random(rows[-1] + 1)[rows]
    weights = np.ones(n) if part.given_weights is None else part.given_weights / largest_weight
    probabilities = rate * weights
    for side, column in np.argwhere(extreme_parts == part.first_row):
        probabilities[(np.argmin, np.argmax)[side](points[:, column])] = 1
    taken, probabilities = poisson_sample(probabilities, uniforms)
    return points[taken], weights[taken] / probabilities
