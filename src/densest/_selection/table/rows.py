"""The rows that a fit works on, and the folds in which they are held out."""

import math
from typing import NamedTuple

import numpy as np

from densest._stats.folds import Fold, held_out_folds
from densest._stats.recording import Recording
from densest._stats.samples import Samples
from densest._stats.sampling import Sampling
from densest._stats.subsample import keys_by_rank, sample_by_keys
from densest._stats.weights import effective_size
from densest._types import Floats, Ints

N_FOLDS = 5
# Folds are fitted until they hold this many rows. Averaging over more gains little in a long table.
ENOUGH_HELD_OUT = 4000


class WeightedRows(NamedTuple):
    """The rows of positive weight of an encoded table."""

    rows: Floats
    weights: Floats  # the largest is 1, and stands for `sampling.largest_weight`
    sampling: Sampling

    @property
    def size(self) -> float:
        """The number of observations, were they independent."""
        if self.sampling.has_counts:
            return float(self.weights.sum()) * self.sampling.largest_weight
        return effective_size(self.weights, len(self.rows))

    def take(self, rows: Ints) -> "WeightedRows":
        weights = self.weights[rows]
        most = float(weights.max())
        sampling = self.sampling
        sampling = Sampling(
            sampling.weight_kind, sampling.dependence, sampling.largest_weight * most
        )
        return WeightedRows(self.rows[rows], weights / most, sampling)

    def at_most(self, most: int) -> "WeightedRows":
        """About this many rows or fewer, in their order. Counts become repeated rows."""
        kept, included = sample_by_keys(self.weights, keys_by_rank(len(self.rows)), most, 0)
        weights = self.weights[kept] / included
        if self.sampling.has_counts:
            counts = weights * self.sampling.largest_weight * min(1, most / self.size)
            copies = np.ceil(counts * (1 - 1e-9)).astype(np.int64)
            kept, weights = kept.repeat(copies), (counts / copies).repeat(copies)
        sampling = Sampling("relative", self.sampling.dependence)
        return WeightedRows(self.rows[kept], weights / weights.max(), sampling)

    def as_samples(self, columns: list[int]) -> Samples:
        """Those columns, with each missing cell set to its column's largest value."""
        points = self.rows[:, columns]
        points = np.where(np.isnan(points), np.fmax.reduce(points, initial=-1e300), points)
        return Samples.of(np.ascontiguousarray(points), self.weights, sampling=self.sampling)


def folds_and_size(data: WeightedRows, has_values: bool) -> tuple[list[Fold], float]:
    """Folds that keep dependent rows together, and the number of independent rows."""
    n, d = data.rows.shape
    if not has_values and not data.sampling.is_serial:
        # Rows of categories alone are equal by chance, and are not repeats of one observation.
        data, d = data._replace(rows=np.arange(float(n))[:, None]), 1
    recording = Recording(data.as_samples(list(range(d))))
    small = held_out_folds(recording, always=True) or []
    size = recording.effective_size
    groups = np.array_split(np.arange(len(small)), min(N_FOLDS, len(small)))
    wanted = groups[: math.ceil(N_FOLDS * ENOUGH_HELD_OUT / size)]
    folds = [_merged([small[place] for place in group]) for group in wanted]
    return [fold for fold in folds if len(fold.training)], size


def _merged(folds: list[Fold]) -> Fold:
    times_trained = np.bincount(np.concatenate([fold.training for fold in folds]))
    held_out = np.concatenate([fold.held_out for fold in folds])
    return Fold(held_out, np.flatnonzero(times_trained == len(folds)))
