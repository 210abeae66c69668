"""The search for the best mixture: which starts are tried, and how many components."""

import math

import numpy as np

from densest._fits.gaussians import MixtureFit
from densest._selection.mixture.multistart import Candidate, EMSettings, MultiStartEM, ranking
from densest._selection.mixture.starts import (
    covariances_of,
    diagonals,
    kmeans_states,
    random_states,
    split_states,
)
from densest._stats.components import Components
from densest._stats.duplicates import count_distinct_rows
from densest._stats.samples import Samples
from densest._types import Floats

SUBSAMPLE_ROWS = 4096
SUBSAMPLE_ROWS_PER_MEAN = 32  # for each of the k d numbers in the means, if that is more
# A search has as many starts as fit in this many operations for one EM step, within the limits. A
# component takes one at each row for each of its parameters, and some more for its exponential.
STEP_OPERATIONS, EXPONENTIAL_OPERATIONS = 4e7 / 3, 40
FEWEST_STARTS, MOST_STARTS = 6, 32
SPLIT_ROUNDS = 4  # the most searches among variations of the best candidate
MOST_COMPONENTS = 64
PATIENCE = 3  # consecutive counts that may fail to lower BIC
QUICK_STARTS = 4  # of each kind, for the first look at a count
QUICK_STEPS = 30  # on all the rows, for the same
# Up to this many counts get the whole search, if their BIC is this close to the best.
CLOSE_COUNTS, CLOSE_BIC = 3, 10


def bic(form: str, k: int, d: int, size: float, mean_log_likelihood: float) -> float:
    matrix = d * (d + 1) // 2
    covariances = {"full": k * matrix, "tied": matrix, "diag": k * d, "spherical": k}[form]
    n_parameters = k - 1 + k * d + covariances
    return n_parameters * math.log(size) - 2 * size * mean_log_likelihood


def fit_mixture(
    samples: Samples, count: int | None, n_init: int, settings: EMSettings
) -> MixtureFit:
    """A `count` of None is chosen by BIC."""
    n, d = samples.points.shape
    if count is not None and (distinct := count_distinct_rows(samples.points, count)) < count:
        raise ValueError(
            f"n_components is {count}, but X has only {distinct} distinct row(s) in {n} sample(s) "
            "of positive weight. Ask for fewer components, or use n_components='auto'."
        )
    budget = max(SUBSAMPLE_ROWS, SUBSAMPLE_ROWS_PER_MEAN * (count or 8) * d)
    em = MultiStartEM(samples, budget, settings)
    search = MixtureSearch(em, n_init)
    best = search.best_by_bic() if count is None else search.best_of_size(count)
    if best.score == -math.inf:
        raise ValueError(
            "The likelihood of X is beyond float64. Drop the rows that lie extremely far out."
        )
    state = em.regularised(best.state[np.argsort(best.state[:, 1], kind="stable")])
    components = Components(
        np.log(state[:, 0]), state[:, 1 : 1 + d].copy(), covariances_of(state, d)
    )
    return MixtureFit(
        samples.columns,
        components,
        settings.form,
        best.steps,
        best.converged,
        n_effective=samples.effective_size,
    )


class MixtureSearch:
    def __init__(self, em: MultiStartEM, n_init: int) -> None:
        self._em, self._n_init = em, n_init
        self._form, self._generator = em.settings.form, em.settings.generator
        self._d = d = len(em.mean)
        self._state_width = 1 + d + (d * d if self._form in ("full", "tied") else d)

    def best_of_size(self, k: int, known: Candidate | None = None) -> Candidate:
        """The best k components on all the rows; `known` is the result of an earlier search."""
        em = self._em
        if k == 1:
            return em.on_all_rows(self._single_component())
        found: list[Candidate] = []
        for _ in range(self._n_init):
            best = em.best_of(self._new_starts(k, self._start_count(k)))
            if known is not None and not found:
                best = em.better(known, best)
            found.append(em.on_all_rows(self._split_and_replace(best)))
        return found[ranking(np.array([each.score for each in found]))[0]]

    def best_by_bic(self) -> Candidate:
        """A quick look at growing counts, then the whole search at those that come close."""
        em = self._em
        limit = min(count_distinct_rows(em.search_rows.points, MOST_COMPONENTS), MOST_COMPONENTS)
        bests = [self._single_component()]
        bics = [self._bic(em.on_all_rows(bests[0]))]
        for k in range(2, int(min(limit, em.all_rows.size)) + 1):
            # The best of k - 1, with each of its components split in turn, gives starts too.
            starts = max(QUICK_STARTS, min(k - 1, 2 * self._start_count(k)))
            split = self._generator.permutation(max(starts, k - 1))[:starts] % (k - 1)
            added = np.full(starts, k - 1)
            grown = split_states(bests[-1].state, self._d, split, added, self._generator)
            bests.append(em.best_of(np.concatenate([self._new_starts(k, QUICK_STARTS), grown])))
            bics.append(self._bic(em.on_all_rows(bests[-1], QUICK_STEPS)))
            best_count = bics.index(min(bics)) + 1
            if k >= best_count + max(PATIENCE, best_count // 3):
                break
        ranked = np.argsort(bics)[:CLOSE_COUNTS].tolist()
        close = [index for index in ranked if bics[index] <= min(bics) + CLOSE_BIC]
        return min((self.best_of_size(index + 1, bests[index]) for index in close), key=self._bic)

    def _bic(self, candidate: Candidate) -> float:
        k, size = len(candidate.state), self._em.all_rows.size
        return bic(self._form, k, self._d, size, candidate.score)

    def _single_component(self) -> Candidate:
        states = np.zeros((1, 1, self._state_width))
        states[0, 0, : 1 + self._d] = 1, *self._em.mean
        diagonals(states, self._d)[:] = self._em.stds**2
        return self._em.best_of(states)

    def _start_count(self, k: int) -> int:
        n = len(self._em.search_rows.points)
        operations = n * k * (EXPONENTIAL_OPERATIONS + self._state_width)
        return int(min(max(STEP_OPERATIONS / operations, FEWEST_STARTS), MOST_STARTS))

    def _new_starts(self, k: int, starts: int) -> Floats:
        """Two thirds from k-means, and a third at random."""
        points, weights, _ = self._em.search_rows
        data = points, np.ones(len(points)) if weights is None else weights, self._em.stds
        n_random, width = starts // 3, self._state_width
        clustered = kmeans_states(*data, (starts - n_random, k, width), self._generator)
        scattered = random_states(*data, (n_random, k, width), self._generator)
        return np.concatenate([clustered, scattered])

    def _split_and_replace(self, best: Candidate) -> Candidate:
        """Split one component and remove another, a move that EM's own steps cannot make."""
        if not best.converged:  # `max_iter` is spent already
            return best
        k = len(best.state)
        starts = self._start_count(k)
        for _ in range(SPLIT_ROUNDS):
            pairs = self._generator.permutation(max(starts, k * (k - 1)))[:starts]
            split = pairs % k
            replaced = (split + 1 + pairs // k % (k - 1)) % k
            moved = split_states(best.state, self._d, split, replaced, self._generator)
            earlier, best = best, self._em.better(best, self._em.best_of(moved))
            if best is earlier:
                break
        return best
