"""A mixture at rows that have categories and missing cells."""

import math
from typing import NamedTuple

import numpy as np

from densest._compiled import table_mixture
from densest._engine import costs
from densest._engine.threads import threads_for
from densest._types import Flags, Floats, Ints


class NormalMixtures(NamedTuple):
    """A weighted sum of k normals in each of m rows; each array is `(m, k)`."""

    weights: Floats
    means: Floats
    stds: Floats

    def tails(
        self, rows: Ints, points: Floats, signs: Floats, least_weight: float
    ) -> tuple[Floats, Floats]:
        """The mass below each point (above it, for a sign of -1) and the density, in its row."""
        threads = threads_for(len(points) * self.weights.shape[1] * costs.COMPONENT_NS)
        return table_mixture.normal_tails(*self, rows, points, signs, least_weight, threads)


class TableSum:
    """A sum of k Gaussians, as in `GaussianSum`, each times a probability for each category.

    A *slot* is one outcome of one category column, and a row's `codes` are its slots. Slot 0 has
    probability 1, and stands for a missing cell. A missing value is NaN, and is integrated out.
    """

    def __init__(
        self, log_peaks: Floats, means: Floats, whitenings: Floats, log_probabilities: Floats
    ) -> None:
        self._k, d = means.shape
        if whitenings.ndim == 2:
            whitenings = whitenings[:, :, None] * np.eye(d)
        self._given = log_peaks, means, whitenings, log_probabilities
        is_linked = (whitenings != 0).any(axis=0) & ~np.eye(d, dtype=bool)
        self._is_independent = ~(is_linked.any(axis=0) | is_linked.any(axis=1))
        self._last_marginal: tuple[bytes, TableSum] | None = None
        parts = [log_peaks[:, None], means, whitenings.reshape(self._k, d * d), log_probabilities]
        self._parameters = np.ascontiguousarray(np.concatenate(parts, axis=1))
        self._precisions = np.einsum("kmi,kmj->kij", whitenings, whitenings, order="C")
        self._ns_per_row = self._k * (costs.COMPONENT_NS + d * d * costs.MULTIPLICATION_NS)

    def log_density(self, values: Floats, codes: Ints) -> Floats:
        return self._evaluate(values, codes)

    def responsibilities(self, values: Floats, codes: Ints) -> tuple[Floats, Floats]:
        """The log-density, and each component's fraction of it `(m, k)`."""
        fractions = np.empty((len(values), self._k))
        return self._evaluate(values, codes, fractions), fractions

    def conditionals(
        self, values: Floats, codes: Ints, column: int
    ) -> tuple[Floats, NormalMixtures]:
        """The log-density, and the distribution of a `column` that is missing in every row."""
        normals = NormalMixtures(*np.empty((3, len(values), self._k)))
        logs = self._evaluate(values, codes, normals.weights, column, normals.means, normals.stds)
        return logs, normals

    def _evaluate(
        self,
        values: Floats,
        codes: Ints,
        fractions: Floats | None = None,
        column: int = -1,
        means: Floats | None = None,
        stds: Floats | None = None,
    ) -> Floats:
        is_unused = self._is_independent & (np.arange(values.shape[1]) != column)
        is_unused[is_unused] = np.isnan(values[:, is_unused]).all(axis=0)
        if is_unused.any():  # as for a column of atoms alone; it would cost each row a large matrix
            column -= int(is_unused[: max(column, 0)].sum())
            kept = values.compress(~is_unused, axis=1)
            return self._without(is_unused)._evaluate(kept, codes, fractions, column, means, stds)
        model, threads = (
            (self._parameters, self._precisions),
            threads_for(len(values) * self._ns_per_row),
        )
        return table_mixture.evaluate(
            *model, values, codes, threads, fractions, column, means, stds
        )

    def _without(self, is_dropped: Flags) -> "TableSum":
        """The marginal that lacks some independent axes."""
        last = self._last_marginal
        if last is None or last[0] != is_dropped.tobytes():
            (log_peaks, means, whitenings, log_probabilities), kept = self._given, ~is_dropped
            peaks = whitenings.diagonal(0, 1, 2)[:, is_dropped] / math.sqrt(2 * math.pi)
            gaussians = (
                log_peaks - np.log(peaks).sum(axis=1),
                means[:, kept],
                whitenings[:, kept][:, :, kept],
            )
            last = self._last_marginal = (
                is_dropped.tobytes(),
                TableSum(*gaussians, log_probabilities),
            )
        return last[1]
