"""The fit of `OutlierDetector`. A rare row is judged without itself and its copies."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densest._compiled import row_hashes
from densest._engine.caching import cached
from densest._fits.base import Fit
from densest._fits.outliers.scorers import Scorer
from densest._stats.p_values import ScoreRanks
from densest._stats.subsample import draw_rows
from densest._stats.weights import effective_size
from densest._types import Flags, Floats, Ints
from densest._validation.encoding import TableEncoding

_PATTERN_ROWS = 2000  # held-out rows that are scored again for each pattern of missing cells
_TYPICAL_ROWS = 101  # the same, for a column's usual surprise
_CACHED_PATTERNS = 256


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    """Training rows in random order, each with the fold whose density has not seen it."""

    rows: Floats  # missing cells are filled with draws, so that any pattern can be blanked
    was_missing: Flags
    folds: Ints  # -1 for a common row, which the whole density judges
    weights: Floats
    size: float  # the number of observations
    scores: Floats


@dataclass(frozen=True, eq=False)
class TrainingRows:
    rows: Floats  # those of positive weight
    kept: Ints  # each row's place in the input
    n_input_rows: int


@dataclass(frozen=True, eq=False)
class OutlierFit(Fit):
    density: Any  # fitted to all rows
    encoding: TableEncoding | None
    training: TrainingRows
    scorers: tuple[Scorer, ...]  # one without each fold, and last that of `density`
    held_out: HeldOutRows
    false_alarm: float

    def scores(self, queries: Floats) -> Floats:
        """A row with missing cells gets the score of a complete row that is as unusual."""
        scores = scores_by_fold(self.scorers, queries, self._folds_of(queries))
        for pattern, own in self._patterns(queries):
            if any(pattern):
                p_values = self._ranks_without(pattern).p_values(scores[own])
                is_empty = np.isnan(queries[own[0]]).all()
                scores[own] = self._ranks.scores(np.ones(len(own)) if is_empty else p_values)
        return scores

    def margins(self, queries: Floats) -> Floats:
        return self.scores(queries) - self.offset

    def labels(self, queries: Floats) -> Ints:
        return np.where(self.scores(queries) < self.offset, -1, 1)

    def p_values(self, queries: Floats) -> Floats:
        return self._ranks.p_values(self.scores(queries))

    def surprises(self, queries: Floats) -> Floats:
        """`(m, d)`: how far each cell's conditional log-density is below its column's median."""
        logs = np.empty(queries.shape)
        for fold, own in _groups(self._folds_of(queries)):
            logs[own] = self.scorers[fold].log_conditionals(queries[own])
        for pattern, own in self._patterns(queries):
            logs[own] = self._typical_logs(pattern) - logs[own]
        return np.where(np.isnan(logs) | np.isnan(queries), 0.0, logs)

    @cached
    def offset(self) -> float:
        return float(self._ranks.scores(np.array([self.false_alarm]))[0])

    @cached
    def training_p_values(self) -> Floats:
        training = self.training
        p_values = np.full(training.n_input_rows, np.nan)
        p_values[training.kept] = self.p_values(training.rows)
        return p_values

    def _folds_of(self, queries: Floats) -> Ints:
        """The fold of a training row or a copy of one, and otherwise -1."""
        known, folds = self._hashes_and_folds
        if not len(known):
            return np.full(len(queries), -1)
        hashes = _exact_hashes(queries)
        places = known.searchsorted(hashes).clip(max=len(known) - 1)
        return np.where(known[places] == hashes, folds[places], -1)

    def _patterns(self, rows: Floats) -> Iterator[tuple[tuple[bool, ...], Ints]]:
        """Each pattern of missing cells, and the rows that have it. Empty columns do not count."""
        is_missing = np.isnan(rows) & ~np.isnan(self.held_out.rows[0])
        labels = np.zeros(len(rows), np.int64)
        if (has_gap := is_missing.any(axis=1)).any():
            _, found = np.unique(is_missing[has_gap], axis=0, return_inverse=True)
            labels[has_gap] = 1 + found.ravel()
        return ((tuple(is_missing[own[0]].tolist()), own) for _, own in _groups(labels))

    @cached
    def _hashes_and_folds(self) -> tuple[NDArray[np.uint64], Ints]:
        held_out = self.held_out
        is_rare = held_out.folds >= 0
        rows = np.where(held_out.was_missing, np.nan, held_out.rows)[is_rare]
        hashes, first = np.unique(_exact_hashes(rows), return_index=True)
        return hashes, held_out.folds[is_rare][first]

    @cached
    def _ranks(self) -> ScoreRanks:
        return ScoreRanks(self.held_out.scores, self.held_out.weights, self.held_out.size)

    @cached
    def _ranks_without(self) -> Callable[[tuple[bool, ...]], ScoreRanks]:
        held_out, scorers, few = self.held_out, self.scorers, slice(_PATTERN_ROWS)
        weights, size = held_out.weights[few], held_out.size
        if len(held_out.rows) > _PATTERN_ROWS:
            size = effective_size(weights, len(weights))

        @lru_cache(_CACHED_PATTERNS)
        def ranks(pattern: tuple[bool, ...]) -> ScoreRanks:
            rows = np.where(pattern, np.nan, held_out.rows[few])
            return ScoreRanks(scores_by_fold(scorers, rows, held_out.folds[few]), weights, size)

        return ranks

    @cached
    def _typical_logs(self) -> Callable[[tuple[bool, ...]], Floats]:
        """Each column's median conditional log-density, which takes the units out of a surprise."""
        held_out, scorer = self.held_out, self.scorers[0]
        # One density is much quicker to ask than all, so its fold stands for the others.
        own = np.flatnonzero(held_out.folds <= 0)
        weights = held_out.weights[own] * np.where(held_out.folds[own], 1, len(self.scorers) - 1)
        drawn = own[draw_rows(len(own), weights, _TYPICAL_ROWS, np.random.default_rng(0))]

        @lru_cache(_CACHED_PATTERNS)
        def medians(pattern: tuple[bool, ...]) -> Floats:
            logs = scorer.log_conditionals(np.where(pattern, np.nan, held_out.rows[drawn]))
            finite = (column[np.isfinite(column)] for column in logs.T)
            return np.array([np.median(each) if len(each) else 0.0 for each in finite])

        return medians


def scores_by_fold(scorers: Sequence[Scorer], rows: Floats, folds: Ints) -> Floats:
    """No row scores higher for being held out.

    So where many rows share one score, noise between the fits cannot put new rows below them all.
    """
    scores = scorers[-1].scores(rows) if len(rows) else np.empty(0)
    held_out = np.flatnonzero(folds >= 0)
    for fold, places in _groups(folds[held_out]):
        own = held_out[places]
        scores[own] = np.minimum(scores[own], scorers[fold].scores(rows[own]))
    return scores


def _groups(labels: Ints) -> Iterator[tuple[int, Ints]]:
    """Each label, and its positions in increasing order."""
    order = np.argsort(labels, kind="stable")
    found, starts = np.unique(labels[order], return_index=True)
    return zip(found.tolist(), np.split(order, starts[1:]), strict=False)


def _exact_hashes(rows: Floats) -> NDArray[np.uint64]:
    """Of the bits of each row, with one zero and one NaN."""
    bits = np.ascontiguousarray(np.where(np.isnan(rows), np.nan, rows + 0.0)).view(np.uint32)
    count = bits.shape[1]
    return row_hashes.row_hashes(
        bits.astype(float), np.zeros(count), np.ones(count), np.arange(count)
    )
