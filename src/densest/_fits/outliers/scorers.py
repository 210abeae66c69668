"""A fitted density as a detector uses it: for a row's score, and for each cell's part in that."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from densest._engine.caching import cached
from densest._engine.neighbours.search import NeighbourSearch
from densest._fits.table.fit import TableFit
from densest._stats.variables import with_levels
from densest._types import Floats

_NODES = 256  # for integrating a column out of a density that has no marginals
_BATCH_ROWS = 1024


@dataclass(frozen=True, eq=False)
class TableScorer:
    """For `AutoDensity`."""

    fit: TableFit
    levels: dict[int, Floats]  # those that the training rows have

    @classmethod
    def of_fold(cls, fit: TableFit, fold: int, n_folds: int, training_rows: Floats) -> Self:
        """The fit's columns were described from all rows, so its levels include the fold's own."""
        levels = fit.blend.variables.levels_seen_in(training_rows)
        return cls(replace(fit, blend=fit.blend.without_fold(fold, n_folds)), levels)

    def scores(self, rows: Floats) -> Floats:
        return self.fit.log_ranking_density(with_levels(rows, self.levels))

    def log_conditionals(self, rows: Floats) -> Floats:
        """`(m, d)`: the log-density of each cell, given the rest of its row."""
        d, logs = rows.shape[1], []
        blanks = np.eye(d + 1, d, dtype=bool)  # each column in turn, and then none
        for batch in _batches(with_levels(rows, self.levels)):
            lines = np.where(blanks[:, None], np.nan, batch).reshape(-1, d)
            logs.append(self.fit.log_ranking_density(lines).reshape(d + 1, -1))
        *marginals, joint = np.hstack(logs)
        return _log_ratios(joint, marginals)


@dataclass(frozen=True, eq=False)
class ModelScorer:
    """For any other density, which may be another library's."""

    model: Any
    training_rows: Floats
    # Where normal rows can have density 0, such rows score below this, and less the farther out.
    floor: float | None = None

    def scores(self, rows: Floats) -> Floats:
        scores = self._log_density(rows)
        if self.floor is not None and (is_zero := scores == -np.inf).any():
            scores[is_zero] = self.floor - np.log1p(self._search.nearest(rows[is_zero], 1)[0][:, 0])
        return scores

    def log_conditionals(self, rows: Floats) -> Floats:
        marginals = [self._log_marginal(rows, column) for column in range(rows.shape[1])]
        return _log_ratios(self._log_density(rows), marginals)

    def _log_density(self, rows: Floats) -> Floats:
        logs = np.asarray(self.model.score_samples(rows), np.float64)
        if logs.shape != (len(rows),) or np.isnan(logs).any():
            raise ValueError(
                f"{type(self.model).__name__} gave NaN or the wrong shape; its score_samples must "
                "give one log-density for each row."
            )
        return np.minimum(logs, 1e300)

    def _log_marginal(self, rows: Floats, column: int) -> Floats:
        """The log-density of all the other columns."""
        from scipy.special import logsumexp

        if rows.shape[1] == 1:
            return np.zeros(len(rows))
        if self._marginals is not None:
            return self._marginals[column].logpdf(np.delete(rows, column, axis=1))
        nodes = np.unique(np.quantile(self.training_rows[:, column], np.linspace(0, 1, _NODES)))
        log_widths = np.log(np.gradient(nodes)) if len(nodes) > 1 else 0.0
        logs = []
        for batch in _batches(rows):
            lines = batch[:, None].repeat(len(nodes), axis=1)
            lines[:, :, column] = nodes
            terms = self._log_density(lines.reshape(-1, rows.shape[1])).reshape(len(batch), -1)
            logs.append(logsumexp(terms + log_widths, axis=1))
        return np.concatenate(logs)

    @cached
    def _marginals(self) -> list[Any] | None:
        """The model without each column, if it has exact marginals."""
        if not hasattr(self.model, "marginal"):
            return None
        columns = np.arange(self.training_rows.shape[1])
        try:
            return [self.model.marginal(np.delete(columns, column)) for column in columns]
        except ValueError:  # as with most kernels
            return None

    @cached
    def _search(self) -> NeighbourSearch:
        stds = self.training_rows.std(axis=0)
        return NeighbourSearch(self.training_rows, "euclidean", np.where(stds > 0, stds, 1))


Scorer: TypeAlias = TableScorer | ModelScorer


def _batches(rows: Floats) -> list[Floats]:
    return np.array_split(rows, 1 + len(rows) // _BATCH_ROWS)


def _log_ratios(joint: Floats, marginals: list[Floats]) -> Floats:
    """NaN where the rest of a row is already impossible."""
    with np.errstate(invalid="ignore"):
        return joint[:, None] - np.column_stack(marginals)
