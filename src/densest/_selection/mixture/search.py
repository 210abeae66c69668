"""The search for the best mixture: which starts are tried, and how many components."""

import math
from dataclasses import replace

import numpy as np

from densest._fits.gaussians import MixtureFit
from densest._selection.mixture.multistart import Candidate, EMSettings, MultiStartEM, ranking
from densest._selection.mixture.starts import (
    constrained_states,
    covariances_of,
    diagonals,
    kmeans_states,
    log_volumes,
    random_states,
    split_states,
)
from densest._stats.components import Components
from densest._stats.duplicates import count_distinct_rows
from densest._stats.recording import Recording
from densest._stats.samples import Samples
from densest._types import Floats, Ints

SUBSAMPLE_ROWS = 4096
SUBSAMPLE_ROWS_PER_MEAN = 32  # for each of the k d numbers in the means, if that is more
# A search has as many starts as fit in this many operations for one EM step, within the limits. A
# component takes one at each row for each of its parameters, and some more for its exponential.
STEP_OPERATIONS, EXPONENTIAL_OPERATIONS = 4e7 / 3, 40
FEWEST_STARTS, MOST_STARTS = 6, 32
SPLIT_ROUNDS = 4  # the most searches among variations of the best candidate
MOST_COMPONENTS = 64
PATIENCE = 3  # counts are tried until they pass the best by this many, or by a quarter
# From this count on, a search skips one count in so many, and its first looks are briefer.
MANY_COMPONENTS = 6
BRIEF_STEPS = 12
QUICK_STARTS = 4  # of each kind, for the first look at a count
QUICK_STEPS = 30  # on all the rows, for the same
# Up to this many models get the whole search, if their BIC is this close to the best.
CLOSE_MODELS, CLOSE_BIC = 3, 10
# "auto" also tries these. A spherical covariance would make the choice depend on the units.
SIMPLER_FORMS = {
    "full": ("tied", "diag", "tied_diag"),
    "tied": ("tied_diag",),
    "diag": ("tied_diag",),
}
PROJECTED_STEPS = 6  # for the first look at a candidate in a simpler form


def bic(form: str, k: int, d: int, size: float, mean_log_likelihood: float) -> float:
    each = 1 if form == "spherical" else d if "diag" in form else d * (d + 1) // 2
    n_parameters = k - 1 + k * d + each * (1 if "tied" in form else k)
    return n_parameters * math.log(size) - 2 * size * mean_log_likelihood


def fit_mixture(
    samples: Samples, count: int | None, n_init: int, settings: EMSettings
) -> MixtureFit:
    """A `count` of None is chosen by BIC. So then is the form "auto", which is otherwise "full"."""
    n, d = samples.points.shape
    if count is not None and (distinct := count_distinct_rows(samples.points, count)) < count:
        raise ValueError(
            f"n_components is {count}, but X has only {distinct} distinct row(s) in {n} sample(s) "
            "of positive weight. Ask for fewer components, or use n_components='auto'."
        )
    budget = max(SUBSAMPLE_ROWS, SUBSAMPLE_ROWS_PER_MEAN * (count or 8) * d)
    recording = Recording(samples)
    if count is not None and n > 2 * budget:  # sorting every column would take as long as the fit
        part = Recording(samples.of_rows(settings.generator.choice(n, budget, replace=False)))
        recording = recording if part.has_repeats else part
    tries_forms = settings.form == "auto" and count is None
    settings = settings._replace(form="full") if settings.form == "auto" else settings
    em = MultiStartEM(samples, recording, budget, settings)
    search = MixtureSearch(em, n_init)
    best = search.best_by_bic(tries_forms) if count is None else search.best_of_size(count)
    if best.score == -math.inf:
        raise ValueError(
            "The likelihood of X is beyond float64. Drop the rows that lie extremely far out."
        )
    order = np.argsort(best.state[:, 1], kind="stable")
    state = em.with_form(best.form).regularised(best.state[order])
    components = Components(
        np.log(state[:, 0]), state[:, 1 : 1 + d].copy(), covariances_of(state, d)
    )
    return MixtureFit(
        samples.columns,
        components,
        best.form,
        best.steps,
        best.converged,
        replace(samples.sampling, largest_weight=1.0),
        n_effective=em.all_rows.size,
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
            resumed = None
            if known is not None and not found:
                resumed = em.best_of(known.state[None].copy())
                best = em.better(resumed, best)
            best = self._split_and_replace(best)
            if known is not None and best is resumed and em.search_rows is not em.all_rows:
                best = known  # it is nearer to the optimum on all the rows
            found.append(em.on_all_rows(best))
        return found[ranking(np.array([each.score for each in found]))[0]]

    def best_by_bic(self, tries_forms: bool) -> Candidate:
        """A quick look at many models, then the whole search at those that come close."""
        single = self._single_component()
        found = self._counts_and_forms(single) if tries_forms else self._growing_counts(single)
        results: list[Candidate] = []
        for each in sorted(found, key=self._bic):
            # The whole search can rule a candidate out, which leaves room for the next.
            least = min(map(self._bic, results), default=math.inf)
            if least < math.inf and (
                len(results) >= CLOSE_MODELS or self._bic(each) > least + CLOSE_BIC
            ):
                break
            results.append(self._in_form(each.form).best_of_size(len(each.state), each))
        return min(results, key=self._bic)

    def _counts_and_forms(self, best: Candidate) -> list[Candidate]:
        found = self._growing_counts(best)
        most = len(found[-1].state)
        found += self._in_simpler_forms(found)
        leader = min(found, key=self._bic)
        # With fewer parameters for each component, a form may afford more of them.
        if leader.form != self._form and len(leader.state) + PATIENCE > most:
            found = [each for each in found if each is not leader]
            found += self._in_form(leader.form)._counts_and_forms(leader)
        return found

    def _in_form(self, form: str) -> "MixtureSearch":
        return MixtureSearch(self._em.with_form(form), self._n_init)

    def _growing_counts(self, first: Candidate) -> list[Candidate]:
        """A first look at `first` and at larger counts, in order, until BIC stops falling.

        The counts grow geometrically. The gaps beside the best one are then halved.
        """
        em, k = self._em, len(first.state)
        limit = int(min(len(em.search_rows.points), em.all_rows.size, MOST_COMPONENTS))
        searched, found = {k: first}, {k: em.on_all_rows(first, QUICK_STEPS)}
        while True:
            best = min(found, key=lambda count: self._bic(found[count]))
            below = max((count for count in found if count < best), default=best)
            above = min((count for count in found if count > best), default=best)
            if (most := max(found)) < min(best + max(PATIENCE, best // 4), limit):
                start, k = most, min(most + 1 + most // MANY_COMPONENTS, limit)
            else:
                start, stop = max((below, best), (best, above), key=lambda gap: gap[1] - gap[0])
                if stop - start <= 1:
                    return [found[count] for count in sorted(found)]
                k = (start + stop) // 2
            if start < MANY_COMPONENTS:
                # The best of k - 1, with one of its components split, gives starts too.
                split = self._generator.permutation(max(QUICK_STARTS, start))[:QUICK_STARTS] % start
                grown = self._split(searched[start], split, np.full(QUICK_STARTS, start))
                searched[k] = em.best_of(np.concatenate([self._new_starts(k, QUICK_STARTS), grown]))
                found[k] = em.on_all_rows(searched[k], QUICK_STEPS)
            else:
                grown = self._with_best_splits(searched[start].state, k - start)
                starts = np.concatenate([self._new_starts(k, 1), grown])
                searched[k] = em.brief_best_of(starts, BRIEF_STEPS)
                found[k] = em.on_all_rows(searched[k], BRIEF_STEPS)

    def _with_best_splits(self, state: Floats, count: int) -> Floats:
        """Starts in which `count` components are split: those that gain most in a trial of all."""
        k, d = len(state), self._d
        every = np.arange(k)
        pairs = split_states(state, d, every, np.full(k, k), self._generator)
        trial = np.concatenate([pairs[every, every], pairs[:, k]])
        halves = self._em.after_steps(trial, BRIEF_STEPS).reshape(2, k, -1)
        shares = halves[..., 0] / halves[..., 0].sum(axis=0)
        narrowing = log_volumes(state, d) - (
            shares * [log_volumes(each, d) for each in halves]
        ).sum(axis=0)
        entropy = -(shares * np.log(shares)).sum(axis=0)
        halves[..., 0] = shares * state[:, 0]
        starts = []
        # A split's gain in likelihood lies between these two, by how far its halves overlap.
        for gains in narrowing, narrowing - entropy:
            order = ranking(state[:, 0] * gains)
            starts.append(np.concatenate([state[order[count:]], *halves[:, order[:count]]]))
        return constrained_states(np.array(starts), d, self._form)

    def _in_simpler_forms(self, found: list[Candidate]) -> list[Candidate]:
        """These candidates in each simpler form that could come close."""
        least, simpler = min(map(self._bic, found)), []
        for form in SIMPLER_FORMS.get(self._form, ()):
            em, ceiling = self._em.with_form(form), math.inf
            for each in reversed(found):
                is_same = ("tied" in form and len(each.state) == 1) or (
                    "diag" in form and self._d == 1
                )
                # A simpler form is no likelier, so it can only gain what it saves in parameters.
                # Nor are fewer components of that form.
                at_best = each._replace(form=form, score=min(each.score, ceiling))
                if is_same or self._bic(at_best) > least + CLOSE_BIC:
                    continue
                state = constrained_states(each.state, self._d, form)
                simpler.append(em.first_look(state, PROJECTED_STEPS))
                least = min(least, self._bic(simpler[-1]))
                ceiling = simpler[-1].score if simpler[-1].score > -math.inf else ceiling
        return simpler

    def _split(self, candidate: Candidate, split: Ints, replaced: Ints) -> Floats:
        states = split_states(candidate.state, self._d, split, replaced, self._generator)
        return constrained_states(states, self._d, self._form)

    def _bic(self, candidate: Candidate) -> float:
        k, size = len(candidate.state), self._em.all_rows.size
        return bic(candidate.form, k, self._d, size, candidate.score)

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
        return constrained_states(np.concatenate([clustered, scattered]), self._d, self._form)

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
            moved = self._split(best, split, replaced)
            earlier, best = best, self._em.better(best, self._em.best_of(moved))
            if best is earlier:
                break
        return best
