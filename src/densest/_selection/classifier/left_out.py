"""The classes' kernel densities at training rows that are left out of them."""

import math
from dataclasses import replace

import numpy as np

from densest._engine.kernels import GAUSSIAN, Kernel
from densest._engine.numbers import box_of
from densest._engine.sums.bandwidth import Bandwidth
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.unbounded import unbounded_sum
from densest._selection.bandwidth.reference import scott_factor
from densest._stats.covariance import whitening_of
from densest._stats.duplicates import group_equal_rows
from densest._stats.samples import Samples
from densest._stats.subsample import systematic_sample
from densest._stats.weights import weight_by_group
from densest._types import Floats, Ints

SEARCH_ROWS = 10_000  # the most rows that are summed over
VALIDATION_ROWS = 1000  # the most rows that are scored
# Equal rows are copies of one observation if some column has this many values, unless over this
# fraction of them differ in class.
MANY_VALUES = 30
MIXED_FRACTION = 0.05


class LeftOutRows:
    """Validation rows, each of which is left out of the kernel sum of its own class.

    It ignores bounds: reflection raises the densities of all classes much alike.
    """

    def __init__(self, samples: Samples, codes: Ints) -> None:
        class_weights = weight_by_group(codes, samples.weights)
        self.priors = class_weights / class_weights.sum()
        size, d = samples.effective_size, samples.columns.count
        # Fewer rows call for a wider kernel.
        size_ratio = max(size / SEARCH_ROWS, 1) if samples.n > SEARCH_ROWS else 1
        self._widening = scott_factor(size_ratio, d) ** -2

        self.samples, self.codes, counts = _observations(samples, codes)
        self.rows, self.weights = _stratified_sample(self.samples, self.codes, VALIDATION_ROWS)
        self.truth, self.counts = self.codes[self.rows], counts[self.rows]
        points, weights = self.samples.points, _weights_of(self.samples)
        self._totals = np.bincount(self.codes, weights, len(self.priors))
        # Of a row that counts several observations, one is left out and the others stay.
        self._left_out_weight = weights[self.rows] / self.counts
        self._kept_weight = weights[self.rows] - self._left_out_weight
        identity = Bandwidth(np.eye(d))
        self._classes: dict[int, tuple[KernelMixture, Ints]] = {}
        for code in np.flatnonzero(self._totals).tolist():
            members = np.flatnonzero(self.codes == code)
            centres = points[members]
            own = None if self.samples.weights is None else weights[members]
            leave_out = np.where(self.truth == code, members.searchsorted(self.rows), -1)
            mixture = KernelMixture(centres, box_of(centres), identity, weights=own)
            self._classes[code] = mixture, leave_out

    def log_densities(
        self,
        covariances: list[Floats],
        kernel: Kernel = GAUSSIAN,
        adjust: float = 1.0,
        part: Ints | None = None,
    ) -> Floats:
        """`(n_classes, m)`, at all validation rows or a `part` of them; -inf for an empty class."""
        chosen = slice(None) if part is None else part
        queries, truth = self.samples.points[self.rows[chosen]], self.truth[chosen]
        distinct = {id(each): each for each in covariances}
        bandwidths = {
            key: Bandwidth(whitening_of(each * self._widening) / adjust)
            for key, each in distinct.items()
        }
        logs = np.full((len(self.priors), len(truth)), -np.inf)
        for code, (mixture, leave_out) in self._classes.items():
            mixture = replace(mixture, bandwidth=bandwidths[id(covariances[code])], kernel=kernel)
            sums = unbounded_sum(mixture, 1e-6).evaluate(queries, leave_out=leave_out[chosen])
            is_own = truth == code
            if (kept := self._kept_weight[chosen] * is_own).any():
                with np.errstate(divide="ignore"):
                    sums = np.logaddexp(sums, np.log(kept) + mixture.log_peak)
            remaining = self._totals[code] - self._left_out_weight[chosen] * is_own
            remaining = np.maximum(remaining, 1e-15 * self._totals[code] + 5e-324)
            logs[code] = sums + mixture.bandwidth.log_determinant - np.log(remaining)
        return logs

    def brier_score(self, log_densities: Floats) -> float:
        """The mean squared distance of the posterior, by Bayes' rule, from the truth."""
        logs = np.maximum(log_densities, -1e300)
        posterior = np.exp(logs - logs.max(axis=0)) * self.priors[:, None]
        posterior /= posterior.sum(axis=0)
        posterior[self.truth, np.arange(len(self.truth))] -= 1
        return float(np.sum(self.weights * np.square(posterior)))


def _observations(samples: Samples, codes: Ints) -> tuple[Samples, Ints, Floats]:
    """At most `SEARCH_ROWS` independent rows, their classes, and the observations in each."""
    if samples.sampling.is_serial:
        rows = np.arange(0, samples.n, math.ceil(samples.correlated_rows))
        samples, codes = samples.of_rows(rows), codes[rows]
    rows, weights = _stratified_sample(samples, codes, SEARCH_ROWS)
    points, codes, counts = samples.points[rows], codes[rows], np.ones(len(rows))
    if samples.sampling.has_counts:
        counts = np.maximum(_weights_of(samples)[rows] * samples.sampling.largest_weight, 1)
    if _has_copies(points, codes, counts):
        groups, rows = group_equal_rows(np.column_stack([points, codes]))
        points, codes, weights = points[rows], codes[rows], weight_by_group(groups, weights)
        counts = np.ones(len(rows))
    return Samples.of(points, weights, samples.columns), codes, counts


def _has_copies(points: Floats, codes: Ints, counts: Floats) -> bool:
    """Whether equal rows are copies, as from resampling, which must be left out together.

    A copy that stayed would favour the narrowest kernel. `Recording` cannot decide this, since it
    does not see the classes: where equal rows often differ in class, they are equal by chance.
    """
    ordered = np.sort(points, axis=0)
    n_values = 1 + np.count_nonzero(ordered[1:] != ordered[:-1], axis=0).max()
    if n_values < MANY_VALUES or n_values == counts.sum():
        return False
    places, first_rows = group_equal_rows(points)
    n_mixed = len(np.unique(places[codes != codes[first_rows][places]]))
    return bool(n_mixed <= MIXED_FRACTION * np.count_nonzero(np.bincount(places, counts) > 1))


def _stratified_sample(samples: Samples, codes: Ints, most: int) -> tuple[Ints, Floats]:
    """A `systematic_sample` that draws equally from each class, so that rare ones are seen."""
    weights = _weights_of(samples)
    if samples.n <= most:
        return np.arange(samples.n), weights / weights.sum()
    class_weights = weight_by_group(codes, weights)
    balanced = replace(samples, weights=weights / class_weights[codes])
    rows, fractions = systematic_sample(balanced, codes, most)
    classes = codes[rows]
    fractions *= class_weights[classes] / weight_by_group(classes, fractions)[classes]
    return rows, fractions / fractions.sum()


def _weights_of(samples: Samples) -> Floats:
    return np.ones(samples.n) if samples.weights is None else samples.weights
