"""The search for a mixture: many starts race on a subsample, and the winner meets all the rows."""

import math
from typing import NamedTuple

import numpy as np

from densest._base.tables import Samples
from densest._engine import em
from densest._engine.gaussians import GaussianSum
from densest._estimators.components import Components, check_spread
from densest._estimators.mixture_floor import deviation_floor
from densest._estimators.mixture_starts import (
    covariances_of,
    diagonals,
    kmeans_states,
    split_states,
)
from densest._types import Floats, Ints

FORMS = ("full", "tied", "diag", "spherical")

SUBSAMPLE_ROWS = 4096
SUBSAMPLE_ROWS_PER_MEAN = 32  # for each of the k d numbers in the means, if that is more
# A race has as many starts as share this much work in a step, within these limits.
RACE_STEP_NS = 400_000
FEWEST_STARTS, MOST_STARTS = 6, 32
# After each of these many steps, all but this share of the starts drop out.
HEATS = ((12, 1 / 3), (24, 1 / 3))
RESPLITS = 4  # the most races between variations of the winner

MOST_COMPONENTS = 64
PATIENCE = 3  # counts in a row that may fail to lower BIC
BIC_STEPS = 40  # on all the rows, for each count


class Candidate(NamedTuple):
    state: Floats
    score: float  # the mean log-likelihood, less what thin components gain by being thin
    steps: int
    converged: bool


class Rows(NamedTuple):
    points: Floats
    weights: Floats | None
    size: float  # the effective number of rows


def parameter_count(form: str, k: int, d: int) -> int:
    matrix = d * (d + 1) // 2
    covariances = {"full": k * matrix, "tied": matrix, "diag": k * d, "spherical": k}[form]
    return k - 1 + k * d + covariances


class MixtureFit:
    """One fit to checked arguments. A `count` of None is chosen by BIC."""

    def __init__(
        self,
        samples: Samples,
        count: int | None,
        form: str,
        max_iter: int,
        tol: float,
        generator: np.random.Generator,
        n_threads: int | None,
    ) -> None:
        self.count, self.form, self.max_iter, self.tol = count, form, min(max_iter, 1 << 62), tol
        self.generator, self.n_threads = generator, n_threads
        self.d = d = samples.points.shape[1]
        self.stride = 1 + d + (d * d if form in ("full", "tied") else d)
        if count is not None and _distinct_rows(samples.points, count) < count:
            raise ValueError(
                f"n_components is {count}, but X has only {_distinct_rows(samples.points, count)} "
                f"distinct row(s) in {len(samples.points)} sample(s) of positive weight. Ask for "
                "fewer components, or use n_components='auto'."
            )
        self.mean, self.covariance = samples.moments(n_threads)
        variances = self.covariance.diagonal()
        check_spread(samples, variances, form, "")
        if form == "spherical":
            variances = np.full(d, variances.mean())
        self.deviations = np.sqrt(variances)
        self.rows = Rows(samples.points, samples.weights, samples.effective_size)
        budget = max(SUBSAMPLE_ROWS, SUBSAMPLE_ROWS_PER_MEAN * (count or 8) * d)
        self.few = self.rows if len(samples.points) <= 2 * budget else self._subsample(budget)
        even = samples.points
        if self.few is not self.rows:
            even = even[generator.choice(len(even), budget, replace=False)]
        self.floor = deviation_floor(even, self.covariance, form)

    def run(self, n_init: int) -> tuple[Components, int, bool]:
        """The components, the steps that they took on all the rows, and whether they converged."""
        if self.count is None:
            best = self._choose_count(n_init)
        else:
            found = [self._on_all_rows(self._search(self.count)) for _ in range(n_init)]
            best = found[self._ranking([each.score for each in found])[0]]
        if best.score == -math.inf:
            raise ValueError(
                "The likelihood of X is beyond float64. Drop the rows that lie extremely far out."
            )
        state = best.state[np.argsort(best.state[:, 1], kind="stable")]
        means = state[:, 1 : 1 + self.d].copy()
        components = Components(np.log(state[:, 0]), means, covariances_of(state, self.d))
        return components, best.steps, best.converged

    def _subsample(self, budget: int) -> Rows:
        """Half by weight and half by squared distance, so that a small, far cluster is in it."""
        points, weights, _ = self.rows
        spread = GaussianSum(np.zeros(1), self.mean[None], 1 / self.deviations[None])
        chances = 1 - spread.log_density(points, self.n_threads) * (2 / self.d)
        if weights is not None:
            chances = np.minimum(chances, 1e300) * weights
        chances *= budget / chances.sum()
        rows = np.flatnonzero(self.generator.random(len(points)) < chances)
        weights = (1 if weights is None else weights[rows]) / np.minimum(chances[rows], 1)
        weights /= weights.max()
        return Rows(points[rows], weights, weights.sum() ** 2 / np.square(weights).sum())

    def _choose_count(self, n_init: int) -> Candidate:
        size = self.rows.size
        limit = min(MOST_COMPONENTS, _distinct_rows(self.few.points, MOST_COMPONENTS), size)
        best = previous = self._search(1)
        least = math.inf
        for k in range(1, int(limit) + 1):
            found = [self._search(k, previous) for _ in range(n_init)] if k > 1 else [best]
            previous = candidate = found[self._ranking([each.score for each in found])[0]]
            candidate = self._on_all_rows(candidate, BIC_STEPS)
            bic = parameter_count(self.form, k, self.d) * math.log(size)
            bic -= 2 * size * candidate.score
            if bic < least or k == 1:
                best, least = candidate, bic
            elif k >= len(best.state) + max(PATIENCE, len(best.state) // 3):
                break
        return self._finish(self.rows, best)

    def _search(self, k: int, fewer: Candidate | None = None) -> Candidate:
        """The best k components for the subsample; `fewer` is the best k - 1, if known."""
        if k == 1:
            state = np.zeros((1, 1, self.stride))
            state[0, 0, : 1 + self.d] = 1, *self.mean
            diagonals(state, self.d)[:] = self.deviations**2
            return self._race(state)
        points, weights, _ = self.few
        step_cost = em.step_nanoseconds(len(points), k, self.stride)
        starts = int(min(max(RACE_STEP_NS / step_cost, FEWEST_STARTS), MOST_STARTS))
        weights = np.ones(len(points)) if weights is None else weights
        shape = (starts, k, self.stride)
        states = kmeans_states(
            points, weights, self.deviations, shape, self.generator, self.n_threads
        )
        best = self._race(states)
        if fewer is not None:
            split = self.generator.permutation(max(starts, k - 1))[:starts] % (k - 1)
            grown = split_states(fewer.state, self.d, split, np.full(starts, k - 1), self.generator)
            best = self._better(best, self._race(grown))
        for _ in range(RESPLITS):
            # EM cannot move a component from where it is spare to where one is missing.
            pairs = self.generator.permutation(max(starts, k * (k - 1)))[:starts]
            split = pairs % k
            replaced = (split + 1 + pairs // k % (k - 1)) % k
            moved = split_states(best.state, self.d, split, replaced, self.generator)
            earlier, best = best, self._better(best, self._race(moved))
            if best is earlier:
                break
        return best

    def _race(self, states: Floats) -> Candidate:
        taken = np.zeros(len(states), np.int64)
        for steps, share in HEATS:
            if len(states) == 1:
                break
            scores, progress = self._improve(
                self.few, states, min(steps, self.max_iter - taken.max())
            )
            taken += progress.steps
            order = self._ranking(scores)[: math.ceil(share * len(states))]
            if taken.max() >= self.max_iter or progress.converged[order].all():
                first = order[0]
                return Candidate(
                    states[first], scores[first], int(taken[first]), bool(progress.converged[first])
                )
            states, taken = states[order], taken[order]
        return self._finish(self.few, Candidate(states[0], -math.inf, int(taken[0]), False))

    def _on_all_rows(self, candidate: Candidate, most_steps: int = 1 << 62) -> Candidate:
        if self.few is self.rows:
            return candidate
        return self._finish(self.rows, candidate._replace(steps=0, converged=False), most_steps)

    def _finish(self, rows: Rows, candidate: Candidate, most_steps: int = 1 << 62) -> Candidate:
        steps = min(self.max_iter - candidate.steps, most_steps)
        if candidate.converged or steps == 0:
            return candidate
        states = candidate.state[None].copy()
        scores, progress = self._improve(rows, states, steps)
        steps = candidate.steps + int(progress.steps[0])
        return Candidate(states[0], scores[0], steps, bool(progress.converged[0]))

    def _improve(self, rows: Rows, states: Floats, steps: int) -> tuple[Floats, em.Progress]:
        """Run EM in place, and score the states."""
        progress = em.improve(
            rows.points, rows.weights, states, self.floor, self.form, steps, self.tol,
            self.n_threads,
        )  # fmt: skip
        # A few rows always lie near some plane, which makes a component on them likely but no
        # better at predicting. So a thin component counts as no higher than the others.
        weights = states[..., 0]
        enough = 2 * self.d + 2 if self.form == "full" else 4
        is_thin = weights * rows.size < enough
        if self.form == "tied" or states.shape[1] == 1 or not is_thin.any():
            return progress.likelihood, progress
        heights = progress.log_peaks - np.log(weights)
        overall = -np.log(self.deviations * math.sqrt(2 * math.pi)).sum()
        sound = np.where(is_thin, 0, weights)
        usual = ((sound * heights).sum(axis=1) + 1e-9 * overall) / (sound.sum(axis=1) + 1e-9)
        excess = (weights - sound) * np.maximum(heights - usual[:, None], 0)
        return progress.likelihood - excess.sum(axis=1), progress

    def _better(self, holder: Candidate, challenger: Candidate) -> Candidate:
        return challenger if challenger.score > holder.score + 10 * max(self.tol, 1e-9) else holder

    def _ranking(self, scores: Floats | list[float]) -> Ints:
        """Best first. Among equals the order stays, so that rounding and units do not choose."""
        scores = np.maximum(scores, -1e290)
        return np.argsort(np.floor((scores.max() - scores) / 1e-7), kind="stable")


def _distinct_rows(points: Floats, enough: int) -> int:
    """How many rows differ, counted no further than is needed to reach `enough`."""
    rows, distinct = 4 * enough, 0
    while distinct < enough and rows < 16 * len(points) + 4 * enough:
        distinct = len(set(map(bytes, points[:rows] + 0.0)))
        rows *= 16
    return distinct
