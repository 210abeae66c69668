"""EM from many starts, by successive halving: short runs, after which the worst starts stop."""

import copy
import math
from typing import NamedTuple

import numpy as np

from densest._engine import em
from densest._engine.gaussians import GaussianSum
from densest._selection.gaussian import check_gaussian_spread
from densest._selection.mixture.least_spread import column_resolutions, least_stds
from densest._selection.mixture.starts import diagonals
from densest._stats.recording import Recording
from densest._stats.samples import Samples
from densest._stats.subsample import poisson_sample
from densest._stats.weights import effective_size
from densest._types import Floats, Generator, Ints

# After each of these many steps, this fraction of the starts goes on.
HALVING_SCHEDULE = ((12, 1 / 3), (24, 1 / 3))
# BIC may choose a tied covariance only if each component has this many rows. Otherwise a long tail
# gets a narrow component on each of its rows, none of which can show that the width is wrong.
TIED_ROWS = 10
UNLIMITED = 1 << 62


class EMSettings(NamedTuple):
    form: str
    max_iter: int
    tol: float
    generator: Generator


class Candidate(NamedTuple):
    form: str
    state: Floats  # as in `_engine.em`
    score: float  # a mean log-likelihood; see `MultiStartEM._scores`
    steps: int
    converged: bool


class Rows(NamedTuple):
    points: Floats
    weights: Floats | None
    size: float  # the number of independent observations that they are worth


class MultiStartEM:
    """Short runs use `search_rows`, an importance subsample of about `budget` rows.

    A second such subsample, `validation_rows`, scores them. If there are at most 2 · `budget` rows,
    both are `all_rows`.
    """

    def __init__(
        self, samples: Samples, recording: Recording, budget: int, settings: EMSettings
    ) -> None:
        """`recording` may be that of a random part of the samples, if that shows no repeats."""
        self.settings, self._given_form = settings, settings.form
        self.mean, self._covariance = samples.moments()
        variances = self._covariance.diagonal()
        check_gaussian_spread(samples, variances, settings.form, "fit a KDE of given bandwidth")
        if settings.form == "spherical":
            variances = np.full(len(variances), variances.mean())
        self.stds = np.sqrt(variances)
        self._resolutions = column_resolutions(recording)
        self._least_stds = least_stds(self._resolutions, self._covariance, settings.form)
        self.all_rows = Rows(samples.points, samples.weights, samples.effective_size)
        # The weight of one observation on each row, unless all are alike.
        self._typical_weights = None if samples.sampling.has_counts else samples.weights
        if recording.samples is samples:
            # Equal rows become one, so that a tally and its rows are the same problem.
            rows, each = recording.distinct_rows, recording.observations
            weights = rows.weights / rows.weights.max()
            self.all_rows = Rows(
                rows.points, None if weights.min() == 1 else weights, recording.effective_size
            )
            self._typical_weights = each.squares / each.weights
        self.search_rows = self.validation_rows = self.all_rows
        if len(self.all_rows.points) > 2 * budget:
            self.search_rows, self.validation_rows = self._subsamples(budget)

    def with_form(self, form: str) -> "MultiStartEM":
        other = copy.copy(self)
        other.settings = self.settings._replace(form=form)
        other._least_stds = least_stds(self._resolutions, self._covariance, form)
        return other

    def best_of(self, states: Floats) -> Candidate:
        """The best of the starts `states`, which are overwritten."""
        rows, form, max_iter = self.search_rows, self.settings.form, self.settings.max_iter
        taken = np.zeros(len(states), np.int64)
        for steps, fraction in HALVING_SCHEDULE:
            if len(states) == 1:
                break
            result = self._run(rows, states, min(steps, max_iter - int(taken.max())))
            scores = self._scores(rows, states, result)
            taken += result.steps
            order = ranking(scores)[: math.ceil(fraction * len(states))]
            if taken.max() >= max_iter or result.converged[order].all():
                first = order[0]
                converged = bool(result.converged[first])
                return Candidate(form, states[first], scores[first], int(taken[first]), converged)
            states, taken = states[order], taken[order]
        return self._finish(rows, Candidate(form, states[0], -math.inf, int(taken[0]), False))

    def brief_best_of(self, states: Floats, steps: int) -> Candidate:
        """The same, with `steps` for the choice and twice as many for the winner."""
        rows, steps = self.search_rows, min(steps, self.settings.max_iter)
        result = self._run(rows, states, steps)
        scores = self._scores(rows, states, result)
        first = ranking(scores)[0]
        taken, converged = int(result.steps[first]), bool(result.converged[first])
        best = Candidate(self.settings.form, states[first], scores[first], taken, converged)
        return self._finish(rows, best, 2 * steps)

    def after_steps(self, state: Floats, steps: int) -> Floats:
        """A new state, from the search rows."""
        states = state[None].copy()
        self._run(self.search_rows, states, min(steps, self.settings.max_iter))
        return states[0]

    def on_all_rows(self, candidate: Candidate, most_steps: int = UNLIMITED) -> Candidate:
        if self.search_rows is self.all_rows:
            return candidate
        return self._finish(self.all_rows, candidate._replace(steps=0, converged=False), most_steps)

    def first_look(self, state: Floats, steps: int) -> Candidate:
        return self._finish(
            self.all_rows, Candidate(self.settings.form, state, -math.inf, 0, False), steps
        )

    def better(self, current: Candidate, other: Candidate) -> Candidate:
        """`other` only if it is clearly the likelier."""
        margin = 10 * max(self.settings.tol, 1e-7)
        if self.search_rows is not self.all_rows:  # a subsample resolves about one nat in all
            margin = max(margin, 1 / self.validation_rows.size)
        return other if other.score > current.score + margin else current

    def regularised(self, state: Floats) -> Floats:
        """Widen the components that have too few rows for a covariance towards the mean one.

        At its least width, an outlier's component would be the highest peak of the density.
        """
        form, d = self.settings.form, len(self.mean)
        points, weights, size = self.all_rows
        needed = d if form == "full" else 1  # rows beside the first
        rows = state[:, 0] * size
        if "tied" in form or rows.min() > needed + 0.5:
            return state
        if self._typical_weights is not None:
            # Each component's own effective size: it may have many light rows.
            squares = self._typical_weights * (1 if weights is None else weights)
            squared = state[None].copy()
            self._run(Rows(points, squares, size), squared, 1)
            rows *= state[:, 0] / squared[0, :, 0]
        shortfall = np.where(rows > needed + 0.5, 0, np.minimum(1 - (rows - 1) / needed, 1))
        other_weights = np.where(shortfall > 0, 0, state[:, 0])
        state = state.copy()
        if other_weights.any():
            other_weights /= other_weights.sum()
            mean_covariance = np.einsum("k,ki->i", other_weights, state[:, 1 + d :])
            state[:, 1 + d :] += shortfall[:, None] * mean_covariance
        else:
            diagonals(state, d)[:] += shortfall[:, None] * (self.stds / len(state)) ** 2
        return state

    def _finish(self, rows: Rows, candidate: Candidate, most_steps: int = UNLIMITED) -> Candidate:
        steps = min(self.settings.max_iter - candidate.steps, most_steps)
        if candidate.converged or steps == 0:
            return candidate
        states = candidate.state[None].copy()
        result = self._run(rows, states, steps)
        score = self._scores(rows, states, result)[0]
        steps = candidate.steps + int(result.steps[0])
        return Candidate(candidate.form, states[0], score, steps, bool(result.converged[0]))

    def _run(self, rows: Rows, states: Floats, steps: int) -> em.EMResult:
        form, tol = self.settings.form, self.settings.tol
        return em.run_em(rows.points, rows.weights, states, self._least_stds, form, steps, tol)

    def _scores(self, rows: Rows, states: Floats, result: em.EMResult) -> Floats:
        """The mean log-likelihood, less what the states gain by overfitting a few rows."""
        weights, form, likelihood = states[..., 0], self.settings.form, result.likelihood
        if rows is not self.all_rows:
            likelihood = self._run(self.validation_rows, states.copy(), 1).likelihood
        if "tied" in form and form != self._given_form:
            return np.where(
                weights.min(axis=1) * self.all_rows.size < TIED_ROWS, -np.inf, likelihood
            )
        if rows is not self.all_rows:
            return likelihood
        # A few rows always lie near some plane, so a component on them is likely but predicts no
        # better. Such a small component counts as no higher than the others.
        is_small = weights * rows.size < (2 * len(self.mean) + 2 if form == "full" else 4)
        if "tied" in form or states.shape[1] == 1 or not is_small.any():
            return likelihood
        log_peaks = result.log_peaks - np.log(weights)
        single_log_peak = -np.log(self.stds * math.sqrt(2 * math.pi)).sum()  # if all are small
        large_weights = np.where(is_small, 0, weights)
        typical = (large_weights * log_peaks).sum(axis=1) + 1e-9 * single_log_peak
        typical /= large_weights.sum(axis=1) + 1e-9
        excess = (weights - large_weights) * np.maximum(log_peaks - typical[:, None], 0)
        return likelihood - excess.sum(axis=1)

    def _subsamples(self, budget: int) -> list[Rows]:
        """Two, drawn half by weight and half by squared distance, so that both hold a small, far
        cluster. They have in common only the rows whose probability is over 1/2.
        """
        points, weights, _ = self.all_rows
        gaussian = GaussianSum(np.zeros(1), self.mean[None], 1 / self.stds[None])
        probabilities = 1 - gaussian.log_density(points) * (2 / len(self.mean))
        if weights is not None:
            probabilities = np.minimum(probabilities, 1e300) * weights
        probabilities *= budget / probabilities.sum()
        uniforms, subsamples = self.settings.generator.random(len(points)), []
        for draws in (uniforms, 1 - uniforms):
            rows, included = poisson_sample(probabilities, draws)
            row_weights = (1 if weights is None else weights[rows]) / included
            row_weights /= row_weights.max()
            subsamples.append(
                Rows(points[rows], row_weights, effective_size(row_weights, len(rows)))
            )
        return subsamples


def ranking(scores: Floats) -> Ints:
    """Best first. Among near equals the order stays, so that rounding and units do not choose."""
    scores = np.maximum(scores, -1e290)
    return np.argsort(np.floor((scores.max() - scores) / 1e-7), kind="stable")
