"""A weighted sum of views, and its exact marginals, conditionals and draws, on encoded rows."""

import math
from dataclasses import dataclass

import numpy as np

from densest._engine.caching import cached
from densest._fits.table.column import ColumnDistribution
from densest._fits.table.view import EVERY_FOLD, View, normalised
from densest._stats.subsample import draw_rows
from densest._stats.variables import Categorical, SplitRows, Variables
from densest._types import Floats, Generator, Ints


@dataclass(frozen=True, eq=False)
class Blend:
    variables: Variables
    views: tuple[View, ...]

    @cached
    def n_components(self) -> int:
        return sum(len(view.members) for view in self.views)

    def log_density(self, rows: Floats, for_ranking: bool = False) -> Floats:
        """Of each row's present cells. `for_ranking` spreads each atom over its column's width."""
        split, logs = self.variables.split(rows), np.full(len(rows), -np.inf)
        for view in self.views:
            images, log_jacobians = normalised(split.values, view.normalisers)
            logs = np.logaddexp(logs, view.sum.log_density(images, split.codes) + log_jacobians)
        return logs + split.log_factors - (split.log_atom_widths if for_ranking else 0)

    def marginal(self, kept: Ints) -> "Blend":
        axes, slots = self.variables.axes_of(kept), self.variables.slots_of(kept)
        views = tuple(view.marginal(axes, slots) for view in self.views)
        return Blend(self.variables.take(kept), views)

    def conditional(self, kept: Ints, row: Floats) -> "Blend":
        """The columns `kept`, which are missing in `row`, given its other cells."""
        split, views = self.variables.split(row[None]), []
        axes, slots = self.variables.axes_of(kept), self.variables.slots_of(kept)
        for view, (weights,) in zip(self.views, self._responsibilities(split), strict=True):
            if (is_possible := weights > 0).any():
                images = normalised(split.values, view.normalisers)[0][0]
                possible = view.take(is_possible, 0.0)
                views.append(
                    possible.conditional(axes, slots, images, np.log(weights[is_possible]))
                )
        return Blend(self.variables.take(kept), tuple(views))

    def outcome_probabilities(self, rows: Floats, column: int) -> Floats:
        """`(m, outcomes)` for a column that is missing in all `rows`, given their other cells."""
        return self._outcomes(self._responsibilities(self.variables.split(rows)), column)

    def column_given(self, rows: Floats, column: int) -> ColumnDistribution:
        """The same for an ordered column, with its values between the atoms."""
        split, variable = self.variables.split(rows), self.variables.ordered[column]
        (axis,) = self.variables.axes_of(np.array([column]))
        logs, parts = [], []
        for view in self.views:
            images, log_jacobians = normalised(split.values, view.normalisers)
            own, normals = view.sum.conditionals(images, split.codes, axis)
            logs.append(own + log_jacobians)
            parts.append((view.normalisers[axis], normals))
        weights = _as_fractions([normals.weights for _, normals in parts], logs)
        if not len(variable.atoms):
            return ColumnDistribution(variable, np.ones((len(rows), 1)), parts)
        outcomes, between = self._outcomes(weights, column), self.variables.slots[column].stop - 1
        for view, each in zip(self.views, weights, strict=True):
            each *= view.probabilities[:, between] / outcomes[:, -1:]
        return ColumnDistribution(variable, outcomes, parts)

    def draw(self, n: int, generator: Generator) -> Floats:
        """Encoded rows, not rounded. An unseen category is never drawn."""
        weights = np.exp(np.concatenate([view.gaussians.log_weights for view in self.views]))
        components, first = draw_rows(len(weights), weights, n, generator), 0
        rows = np.full((n, len(self.variables.of_columns)), np.nan)
        for view in self.views:
            own = np.flatnonzero((components >= first) & (components < first + len(view.members)))
            values = view.draw_values(components[own] - first, generator)
            for axis, (column, ordered) in enumerate(self.variables.ordered.items()):
                rows[own, column] = ordered.support.inverse(values[:, axis])
            first += len(view.members)
        probabilities = np.concatenate([view.probabilities for view in self.views])
        for column, slots in self.variables.slots.items():
            outcomes = draw_outcomes(probabilities[:, slots], components, generator)
            variable = self.variables.of_columns[column]
            if isinstance(variable, Categorical):
                rows[:, column] = variable.draw_levels(outcomes, generator)
            else:
                is_atom = outcomes < len(variable.atoms)
                rows[is_atom, column] = variable.atoms[outcomes[is_atom]]
        return rows

    def member_weights(self) -> dict[int, float]:
        """By member, in their order."""
        members = np.concatenate([view.members for view in self.views])
        weights = np.exp(np.concatenate([view.gaussians.log_weights for view in self.views]))
        totals = np.bincount(members, weights)
        return {member: float(totals[member]) for member in np.unique(members).tolist()}

    def of_member(self, member: int) -> "Blend":
        log_factor = -math.log(self.member_weights()[member])
        views = (view.take(view.members == member, log_factor) for view in self.views)
        return Blend(self.variables, tuple(view for view in views if len(view.members)))

    def without_fold(self, fold: int, n_folds: int) -> "Blend":
        """The components that never saw the rows of this fold, with the weight of them all."""
        views = []
        for view in self.views:
            is_shared = view.folds == EVERY_FOLD
            log_factors = np.where(is_shared, 0, math.log(n_folds))
            views.append(view.take(is_shared | (view.folds == fold), log_factors))
        return Blend(self.variables, tuple(views))

    def _responsibilities(self, split: SplitRows) -> list[Floats]:
        """For each view, its components' fractions `(m, k)` of the blend's density."""
        logs, fractions = [], []
        for view in self.views:
            images, log_jacobians = normalised(split.values, view.normalisers)
            own, each = view.sum.responsibilities(images, split.codes)
            logs.append(own + log_jacobians)
            fractions.append(each)
        return _as_fractions(fractions, logs)

    def _outcomes(self, weights: list[Floats], column: int) -> Floats:
        tables = (view.probabilities[:, self.variables.slots[column]] for view in self.views)
        return np.sum(
            [np.einsum("mk,ks->ms", *pair) for pair in zip(weights, tables, strict=True)], 0
        )


def draw_outcomes(probabilities: Floats, rows: Ints, generator: Generator) -> Ints:
    """An outcome for each of `rows`, by that row of `probabilities`."""
    n_rows, n_outcomes = probabilities.shape
    # One search serves all rows, since row r's cumulative probabilities run from r to r + 1.
    edges = np.minimum(probabilities.cumsum(axis=1), 1) + np.arange(n_rows)[:, None]
    places = edges.ravel().searchsorted(rows + generator.random(len(rows)), "right")
    return np.minimum(places - rows * n_outcomes, n_outcomes - 1)


def _as_fractions(fractions: list[Floats], logs: list[Floats]) -> list[Floats]:
    """Scale each view's fractions, in place, by its share of the sum of `logs`' exponentials."""
    shares = np.exp(logs - np.max(logs, axis=0))
    for each, share in zip(fractions, shares / shares.sum(axis=0), strict=True):
        each *= share[:, None]
    return fractions
