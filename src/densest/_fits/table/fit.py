"""The fit of `AutoDensity`. Its queries are encoded rows, and so may hold NaN."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from densest._engine.caching import cached
from densest._engine.numbers import exp_in_place
from densest._fits.base import DensityFit
from densest._fits.table.blend import Blend, draw_outcomes
from densest._fits.table.column import ColumnDistribution
from densest._stats.levels import SampleRanks
from densest._stats.variables import Categorical, Ordered
from densest._types import Flags, Floats, Generator, Ints
from densest._validation.encoding import TableEncoding
from densest._validation.errors import DataError

BATCH_VALUES = 1 << 20  # in the largest array of a batch of queries
RANK_DRAWS = 1 << 14
EXTENT_TAIL = 5e-4
NODE_SCORES = np.linspace(-5, 5, 41)  # around each component, in its standard deviations


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Training rows, each with the fold whose components were fitted without it."""

    rows: Floats
    weights: Floats
    folds: Ints
    n_folds: int


@dataclass(frozen=True, eq=False)
class TableFit(DensityFit):
    encoding: TableEncoding
    blend: Blend
    member_names: tuple[str, ...]
    held_out: HeldOut | None  # None for a conditional, which no training row was drawn from

    def density(self, queries: Floats, log: bool) -> Floats:
        logs = self._log_density(queries, False)
        return logs if log else exp_in_place(logs)

    def log_ranking_density(self, queries: Floats) -> Floats:
        """The log-density with each atom spread over a width, so that units decide no rank."""
        return self._log_density(queries, True)

    def rank_densities(self) -> SampleRanks:
        return self.ranks_without(np.zeros(self.columns.count, bool))

    def ranks_without(self, is_missing: Flags) -> SampleRanks:
        """The ranking density over new rows that lack these cells."""
        rows, weights, parts = self._new_rows
        rows, logs = np.where(is_missing, np.nan, rows), np.empty(len(rows))
        for blend, own in parts:
            logs[own] = blend.log_density(rows[own], for_ranking=True)
        return SampleRanks(logs, weights)

    def coverage(self, queries: Floats) -> Floats:
        logs, shares = self.log_ranking_density(queries), np.empty(len(queries))
        is_missing = np.isnan(queries) & ~self.blend.variables.is_empty
        if not is_missing.any():
            return self.ranks.coverage(logs)
        patterns, labels = np.unique(is_missing, axis=0, return_inverse=True)
        for label, pattern in enumerate(patterns):
            own = labels.ravel() == label
            shares[own] = self.ranks_without(pattern).coverage(logs[own])
        # A row with no cell ties with all others, but for rounding.
        return np.where((np.isnan(queries) | self.blend.variables.is_empty).all(axis=1), 0, shares)

    def draw(self, n: int, generator: Generator) -> Floats:
        return self.blend.draw(n, generator)

    def as_recorded(self, rows: Floats) -> Floats:
        """Round each column as it was recorded, in place."""
        for column, ordered in self.blend.variables.ordered.items():
            rows[:, column] = ordered.as_recorded(rows[:, column])
        return rows

    def marginal(self, kept: Ints) -> Self:
        held_out = self.held_out and replace(self.held_out, rows=self.held_out.rows[:, kept])
        return self._of_columns(kept, self.blend.marginal(kept), held_out)

    def conditional(self, kept: Ints, given: Ints, values: Floats) -> Self:
        row = np.full(self.columns.count, np.nan)
        row[given] = values
        try:
            self._check_in_bounds(row[None])
        except DataError as error:
            label = self.columns.label(error.column or 0)
            raise ValueError(f"The value for {label} is outside its bounds.") from None
        fit = self._of_columns(kept, self.blend.conditional(kept, row), None)
        return replace(fit, n_effective=None)

    def column_quantiles(self, queries: Floats, column: int, probabilities: Floats) -> Floats:
        """`(m, q)`: an ordered column's quantiles at shares from 0 to 1, given the other cells."""
        support = self.ordered(column, "A quantile").support
        queries = np.where(np.arange(self.columns.count) == column, np.nan, queries)
        self._check_in_bounds(queries)
        result = np.tile(np.where(probabilities == 0, support.low, support.high), (len(queries), 1))
        is_inner = (probabilities > 0) & (probabilities < 1)
        for batch in self._batches(len(queries), self.blend.n_components):
            given = self.blend.column_given(queries[batch], column)
            rows, shares = np.meshgrid(np.arange(len(given.outcomes)), probabilities[is_inner])
            found = given.quantiles(rows.ravel(), shares.ravel())
            result[batch, is_inner] = found.reshape(rows.shape).T
        return result

    def impute(self, queries: Floats, generator: "Generator | None") -> Floats:
        """A copy with each missing cell set to its median, or with a `generator` to a draw."""
        self._check_in_bounds(queries)
        filled = queries.copy()
        # A draw depends on those before it, so that a row's draws go together.
        given = queries if generator is None else filled
        for column in np.flatnonzero(~self.blend.variables.is_empty).tolist():
            rows = np.flatnonzero(np.isnan(queries[:, column]))
            for batch in self._batches(len(rows), self.blend.n_components):
                filled[rows[batch], column] = self._fill(given[rows[batch]], column, generator)
        return filled

    def ordered(self, column: int, subject: str) -> Ordered:
        """Refuses any other kind of column, for which `subject` has no meaning."""
        variables = self.blend.variables
        if column not in variables.ordered:
            what = "has no values" if variables.is_empty[column] else "is a category"
            raise ValueError(
                f"{subject} needs numbers or times, but {self.columns.label(column)} {what}. "
                "Choose other columns."
            )
        return variables.ordered[column]

    def extent(self) -> Floats:
        return self._extent.copy()

    def support(self) -> tuple[float, float]:
        ordered = self.ordered(0, "A distribution function")
        low, high = ordered.support.low, ordered.support.high
        # The mass at or below an atom on the lower bound is not 0.
        return float(np.nextafter(low, -np.inf)) if low in ordered.atoms else low, high

    def tail(self, x: Floats, upper: bool) -> Floats:
        return self._distribution.tail(np.zeros(len(x), np.int64), x, upper)

    def quantiles(self, probabilities: Floats) -> Floats:
        return self._distribution.quantiles(np.zeros(len(probabilities), np.int64), probabilities)

    def resolving_nodes(self) -> Floats:
        ordered = self.ordered(0, "hdi")
        if len(ordered.atoms):
            raise ValueError(
                f"hdi needs a column without atoms, but {self.columns.label(0)} has some. Use ppf "
                "for an interval with equal tails."
            )
        nodes = []
        for view in self.blend.views:
            images = view.gaussians.means + view.gaussians.stds * NODE_SCORES
            nodes.append(view.normalisers[0].inverse(images.ravel()))
        points = ordered.support.inverse(np.concatenate(nodes))
        # Nearer to a bound than any row, a wide component can have a peak of no real mass.
        return points[ordered.support.gaps(points)[0] >= ordered.support.margin]

    def member(self, member: int) -> Self:
        return replace(self, blend=self.blend.of_member(member))

    @property
    def weights(self) -> Floats:
        return np.array(list(self.blend.member_weights().values()))

    @cached
    def _distribution(self) -> ColumnDistribution:
        return self.blend.column_given(np.full((1, 1), np.nan), 0)

    @cached
    def _extent(self) -> Floats:
        box, nothing = np.empty((2, self.columns.count)), np.full((1, self.columns.count), np.nan)
        shares = np.array([EXTENT_TAIL, 1 - EXTENT_TAIL])
        for column, variable in enumerate(self.blend.variables.of_columns):
            if isinstance(variable, Categorical):
                box[:, column] = -0.5, max(variable.n_levels, 1) - 0.5
                continue
            ((low, high),) = self.column_quantiles(nothing, column, shares)
            margin, support = max(high - low, variable.atom_width) / 20, variable.support
            box[:, column] = max(low - margin, support.low), min(high + margin, support.high)
        return box

    @cached
    def _new_rows(self) -> tuple[Floats, Floats | None, list[tuple[Blend, Flags]]]:
        """Whole rows that stand for new data, their weights, and the blends that judge them."""
        held_out, generator = self.held_out, np.random.default_rng(0)
        if held_out is None:
            rows = self.as_recorded(self.draw(RANK_DRAWS, generator))
            return rows, None, [(self.blend, np.ones(RANK_DRAWS, bool))]
        parts = [
            (self.blend.without_fold(fold, held_out.n_folds), held_out.folds == fold)
            for fold in range(held_out.n_folds)
        ]
        return self.impute(held_out.rows, generator), held_out.weights, parts

    def _log_density(self, queries: Floats, for_ranking: bool) -> Floats:
        logs = np.empty(len(queries))
        for batch in self._batches(len(queries), 4 * self.columns.count):
            logs[batch] = self.blend.log_density(queries[batch], for_ranking)
        return logs

    def _fill(self, rows: Floats, column: int, generator: "Generator | None") -> Floats:
        variable, each_row = self.blend.variables.of_columns[column], np.arange(len(rows))
        if isinstance(variable, Categorical):
            outcomes, levels = (
                self.blend.outcome_probabilities(rows, column),
                variable.likeliest_levels,
            )
            if generator is None:
                return levels[
                    (outcomes * np.exp(variable.log_shares[levels])).argmax(axis=1)
                ].astype(float)
            return variable.draw_levels(draw_outcomes(outcomes, each_row, generator), generator)
        given = self.blend.column_given(rows, column)
        if generator is None:
            return given.medians()
        return variable.as_recorded(
            given.quantiles(each_row, generator.uniform(2.0**-53, 1, len(rows)))
        )

    def _of_columns(self, kept: Ints, blend: Blend, held_out: HeldOut | None) -> Self:
        encoding = self.encoding.take(kept)
        return replace(
            self, columns=encoding.columns, encoding=encoding, blend=blend, held_out=held_out
        )

    def _check_in_bounds(self, rows: Floats) -> None:
        for column, ordered in self.blend.variables.ordered.items():
            if (is_outside := ordered.support.excludes(rows[:, column])).any():
                after = f", {self.columns.label(column)}, is outside its bounds."
                raise DataError("The cell in", int(is_outside.argmax()), after, column)

    @staticmethod
    def _batches(n_rows: int, row_values: int) -> Iterator[slice]:
        size = 1 + BATCH_VALUES // row_values
        return (slice(start, start + size) for start in range(0, n_rows, size))
