"""The search for the best mixture: which starts are tried, and how many components."""

import math

import numpy as np

from densest._engine import em
from densest._selection.mixture.multistart import Candidate, MultiStartEM, Settings, ranking
from densest._selection.mixture.starts import (
    covariances_of,
    diagonals,
    kmeans_states,
    random_states,
    split_states,
)
from densest._stats.components import Components
from densest._types import Floats
from densest._validation.arrays import Samples

SUBSAMPLE_ROWS = 4096
SUBSAMPLE_ROWS_PER_MEAN = 32  # for each of the k d numbers in the means, if that is more
# A runs has as many starts as share this much work in a step, within these limits.
STEP_BUDGET = 400_000
FEWEST_STARTS, MOST_STARTS = 6, 32
RESPLITS = 4  # the most races between variations of the winner

MOST_COMPONENTS = 64
PATIENCE = 3  # counts in a row that may fail to lower BIC
QUICK_STARTS = 4  # of each kind, for the first look at a count
QUICK_STEPS = 30  # on all the rows, for the same
# Up to this many counts get the whole search, if their BIC is this close to the best.
CLOSE_COUNTS, CLOSE_BIC = 3, 10


def parameter_count(form: str, k: int, d: int) -> int:
    matrix = d * (d + 1) // 2
    covariances = {"full": k * matrix, "tied": matrix, "diag": k * d, "spherical": k}[form]
    return k - 1 + k * d + covariances


def fit_mixture(
    samples: Samples, count: int | None, n_init: int, settings: Settings
) -> tuple[Components, int, bool]:
    """The components, their steps on all the rows, and whether they converged.

    A `count` of None is chosen by BIC.
    """
    n, d = samples.points.shape
    if count is not None and (distinct := _distinct_rows(samples.points, count)) < count:
        raise ValueError(
            f"n_components is {count}, but X has only {distinct} distinct row(s) in {n} sample(s) "
            "of positive weight. Ask for fewer components, or use n_components='auto'."
        )
    budget = max(SUBSAMPLE_ROWS, SUBSAMPLE_ROWS_PER_MEAN * (count or 8) * d)
    search = Search(MultiStartEM(samples, budget, settings), n_init)
    best = search.by_bic() if count is None else search.thorough(count)
    if best.score == -math.inf:
        raise ValueError(
            "The likelihood of X is beyond float64. Drop the rows that lie extremely far out."
        )
    state = search.runs.widened(best.state[np.argsort(best.state[:, 1], kind="stable")])
    components = Components(
        np.log(state[:, 0]), state[:, 1 : 1 + d].copy(), covariances_of(state, d)
    )
    return components, best.steps, best.converged


class Search:
    def __init__(self, runs: MultiStartEM, n_init: int) -> None:
        self.runs, self.n_init = runs, n_init
        self.form, self.generator = runs.settings.form, runs.settings.generator
        self.d = d = len(runs.mean)
        self.stride = 1 + d + (d * d if self.form in ("full", "tied") else d)

    def thorough(self, k: int, known: Candidate | None = None) -> Candidate:
        """The best k components on all the rows; `known` is the winner of an earlier runs."""
        if k == 1:
            return self.runs.on_all_rows(self._single())
        found: list[Candidate] = []
        for _ in range(self.n_init):
            best = self.runs.winner(self._fresh_states(k, self._start_count(k)))
            if known is not None and not found:
                best = self.runs.better(known, best)
            found.append(self.runs.on_all_rows(self._resplit(best)))
        return found[ranking(np.array([each.score for each in found]))[0]]

    def by_bic(self) -> Candidate:
        """A quick look at growing counts, then the whole search at those that come close."""
        runs = self.runs
        limit = min(_distinct_rows(runs.search_rows.points, MOST_COMPONENTS), MOST_COMPONENTS)
        winners = [self._single()]
        bics = [self._bic(runs.on_all_rows(winners[0]))]
        for k in range(2, int(min(limit, runs.rows.size)) + 1):
            # The last winner, with each of its components split in turn, starts too.
            starts = max(QUICK_STARTS, min(k - 1, 2 * self._start_count(k)))
            split = self.generator.permutation(max(starts, k - 1))[:starts] % (k - 1)
            last = np.full(starts, k - 1)
            grown = split_states(winners[-1].state, self.d, split, last, self.generator)
            fresh = self._fresh_states(k, QUICK_STARTS)
            winners.append(runs.winner(np.concatenate([fresh, grown])))
            bics.append(self._bic(runs.on_all_rows(winners[-1], QUICK_STEPS)))
            best_count = bics.index(min(bics)) + 1
            if k >= best_count + max(PATIENCE, best_count // 3):
                break
        ranked = np.argsort(bics)[:CLOSE_COUNTS].tolist()
        close = [index for index in ranked if bics[index] <= min(bics) + CLOSE_BIC]
        return min((self.thorough(index + 1, winners[index]) for index in close), key=self._bic)

    def _bic(self, candidate: Candidate) -> float:
        size, k = self.runs.rows.size, len(candidate.state)
        return parameter_count(self.form, k, self.d) * math.log(size) - 2 * size * candidate.score

    def _single(self) -> Candidate:
        states = np.zeros((1, 1, self.stride))
        states[0, 0, : 1 + self.d] = 1, *self.runs.mean
        diagonals(states, self.d)[:] = self.runs.deviations**2
        return self.runs.winner(states)

    def _start_count(self, k: int) -> int:
        step_cost = em.step_nanoseconds(len(self.runs.search_rows.points), k, self.stride)
        return int(min(max(STEP_BUDGET / step_cost, FEWEST_STARTS), MOST_STARTS))

    def _fresh_states(self, k: int, starts: int) -> Floats:
        points, weights, _ = self.runs.search_rows
        table = points, np.ones(len(points)) if weights is None else weights, self.runs.deviations
        at_random = starts // 3
        clustered = kmeans_states(
            *table,
            (starts - at_random, k, self.stride),
            self.generator,
            self.runs.settings.n_threads,
        )
        scattered = random_states(*table, (at_random, k, self.stride), self.generator)
        return np.concatenate([clustered, scattered])

    def _resplit(self, best: Candidate) -> Candidate:
        """Move components from where they are spare to where one is missing, as EM cannot."""
        k = len(best.state)
        starts = self._start_count(k)
        for _ in range(RESPLITS if best.converged else 0):  # or EM's budget is spent already
            pairs = self.generator.permutation(max(starts, k * (k - 1)))[:starts]
            split = pairs % k
            replaced = (split + 1 + pairs // k % (k - 1)) % k
            moved = split_states(best.state, self.d, split, replaced, self.generator)
            earlier, best = best, self.runs.better(best, self.runs.winner(moved))
            if best is earlier:
                break
        return best


def _distinct_rows(points: Floats, enough: int) -> int:
    """How many rows differ, counted no further than is needed to reach `enough`."""
    distinct: set[bytes] = set()
    start, rows = 0, 2 * enough
    while len(distinct) < enough and start < len(points):
        batch = points[start : start + rows] + 0.0  # makes -0.0 the same bytes as 0.0
        distinct.update(batch.view(f"V{batch[0].nbytes}").ravel().tolist())
        start, rows = start + rows, min(4 * rows, 1 << 16)
    return len(distinct)
