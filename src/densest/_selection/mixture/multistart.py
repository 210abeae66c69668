"""EM runs for one mixture fit: starts run on a subsample, and winners meet all the rows."""

import math
from typing import NamedTuple

import numpy as np

from densest._engine import em
from densest._engine.gaussians import GaussianSum
from densest._selection.mixture.least_spread import deviation_floor
from densest._selection.mixture.starts import diagonals
from densest._stats.components import check_spread
from densest._types import Floats, Ints
from densest._validation.arrays import Samples

# After each of these many steps, all but this share of the starts drop out.
HALVING_SCHEDULE = ((12, 1 / 3), (24, 1 / 3))
UNLIMITED = 1 << 62


class Settings(NamedTuple):
    form: str
    max_iter: int
    tol: float
    generator: np.random.Generator
    n_threads: int | None


class Candidate(NamedTuple):
    state: Floats  # as in `_engine.em`
    score: float  # a mean log-likelihood; see `MultiStartEM._scores`
    steps: int
    converged: bool


class Rows(NamedTuple):
    points: Floats
    weights: Floats | None
    size: float  # the effective number of rows


class MultiStartEM:
    """Races run on the rows `search_rows`: about `budget` of them, unless there are hardly more.

    Starts are then scored on `validation_rows`, a second such subsample. `rows` are all the rows.
    """

    def __init__(self, samples: Samples, budget: int, settings: Settings) -> None:
        self.settings = settings
        self.mean, covariance = samples.moments(settings.n_threads)
        variances = covariance.diagonal()
        check_spread(samples, variances, settings.form, "")
        if settings.form == "spherical":
            variances = np.full(len(variances), variances.mean())
        self.deviations = np.sqrt(variances)
        self.rows = Rows(samples.points, samples.weights, samples.effective_size)
        self.search_rows = self.validation_rows = self.rows
        unbiased = samples.points  # the subsamples favour far rows, which would mislead the floor
        if len(unbiased) > 2 * budget:
            self.search_rows, self.validation_rows = self._subsamples(budget)
            unbiased = unbiased[settings.generator.choice(len(unbiased), budget, replace=False)]
        self.floor = deviation_floor(unbiased, covariance, settings.form)

    def winner(self, states: Floats) -> Candidate:
        """The best of the starts `states`, which are overwritten."""
        taken, max_iter = np.zeros(len(states), np.int64), self.settings.max_iter
        for steps, share in HALVING_SCHEDULE:
            if len(states) == 1:
                break
            progress = self._improve(
                self.search_rows, states, min(steps, max_iter - int(taken.max()))
            )
            scores = self._scores(self.search_rows, states, progress)
            taken += progress.steps
            order = ranking(scores)[: math.ceil(share * len(states))]
            if taken.max() >= max_iter or progress.converged[order].all():
                first = order[0]
                converged = bool(progress.converged[first])
                return Candidate(states[first], scores[first], int(taken[first]), converged)
            states, taken = states[order], taken[order]
        return self.finish(self.search_rows, Candidate(states[0], -math.inf, int(taken[0]), False))

    def on_all_rows(self, winner: Candidate, most_steps: int = UNLIMITED) -> Candidate:
        if self.search_rows is self.rows:
            return winner
        return self.finish(self.rows, winner._replace(steps=0, converged=False), most_steps)

    def finish(self, rows: Rows, candidate: Candidate, most_steps: int = UNLIMITED) -> Candidate:
        steps = min(self.settings.max_iter - candidate.steps, most_steps)
        if candidate.converged or steps == 0:
            return candidate
        states = candidate.state[None].copy()
        progress = self._improve(rows, states, steps)
        score = self._scores(rows, states, progress)[0]
        steps = candidate.steps + int(progress.steps[0])
        return Candidate(states[0], score, steps, bool(progress.converged[0]))

    def better(self, holder: Candidate, challenger: Candidate) -> Candidate:
        margin = 10 * max(self.settings.tol, 1e-7)
        if self.search_rows is not self.rows:  # a subsample cannot tell less than a row's worth
            margin = max(margin, 1 / self.validation_rows.size)
        return challenger if challenger.score > holder.score + margin else holder

    def widened(self, state: Floats) -> Floats:
        """Components on too few rows to have a spread borrow what they lack from the others.

        At the floor's width, an outlier's component would be the highest peak of the density.
        """
        form, d = self.settings.form, len(self.mean)
        points, weights, size = self.rows
        needed = d if form == "full" else 1  # rows beside the first
        rows = state[:, 0] * size
        if form == "tied" or rows.min() > needed + 0.5:
            return state
        if weights is not None:  # each component's own (Σw)² / Σw²: it may have many light rows
            squared = state[None].copy()
            self._improve(Rows(points, weights**2, size), squared, 1)
            rows *= state[:, 0] / squared[0, :, 0]
        lacking = np.where(rows > needed + 0.5, 0, np.minimum(1 - (rows - 1) / needed, 1))
        sound = np.where(lacking > 0, 0, state[:, 0])
        state = state.copy()
        if sound.any():
            usual = np.einsum("k,ki->i", sound / sound.sum(), state[:, 1 + d :])
            state[:, 1 + d :] += lacking[:, None] * usual
        else:
            diagonals(state, d)[:] += lacking[:, None] * (self.deviations / len(state)) ** 2
        return state

    def _improve(self, rows: Rows, states: Floats, steps: int) -> em.Progress:
        form, _, tol, _, n_threads = self.settings
        return em.improve(
            rows.points, rows.weights, states, self.floor, form, steps, tol, n_threads
        )

    def _scores(self, rows: Rows, states: Floats, progress: em.Progress) -> Floats:
        """The likelihood, less what states gain by fitting the accidents of a few rows."""
        if rows is not self.rows:
            return self._improve(self.validation_rows, states.copy(), 1).likelihood
        # A few rows always lie near some plane, which makes a component on them likely but no
        # better at predicting. So such a thin component counts as no higher than the others.
        weights, form = states[..., 0], self.settings.form
        is_thin = weights * rows.size < (2 * len(self.mean) + 2 if form == "full" else 4)
        if form == "tied" or states.shape[1] == 1 or not is_thin.any():
            return progress.likelihood
        heights = progress.log_peaks - np.log(weights)
        overall = -np.log(self.deviations * math.sqrt(2 * math.pi)).sum()  # if all are thin
        sound = np.where(is_thin, 0, weights)
        usual = ((sound * heights).sum(axis=1) + 1e-9 * overall) / (sound.sum(axis=1) + 1e-9)
        excess = (weights - sound) * np.maximum(heights - usual[:, None], 0)
        return progress.likelihood - excess.sum(axis=1)

    def _subsamples(self, budget: int) -> list[Rows]:
        """Two, drawn half by weight and half by squared distance, so that they both hold a small,
        far cluster. They share only rows that are more likely than not to be drawn.
        """
        points, weights, _ = self.rows
        spread = GaussianSum(np.zeros(1), self.mean[None], 1 / self.deviations[None])
        probabilities = 1 - spread.log_density(points, self.settings.n_threads) * (
            2 / len(self.mean)
        )
        if weights is not None:
            probabilities = np.minimum(probabilities, 1e300) * weights
        probabilities *= budget / probabilities.sum()
        draws, subsamples = self.settings.generator.random(len(points)), []
        for rows in (
            np.flatnonzero(draws < probabilities),
            np.flatnonzero(1 - draws <= probabilities),
        ):
            stand_for = (1 if weights is None else weights[rows]) / np.minimum(
                probabilities[rows], 1
            )
            stand_for /= stand_for.max()
            size = stand_for.sum() ** 2 / np.square(stand_for).sum()
            subsamples.append(Rows(points[rows], stand_for, size))
        return subsamples


def ranking(scores: Floats) -> Ints:
    """Best first. Among equals the order stays, so that rounding and units do not choose."""
    scores = np.maximum(scores, -1e290)
    return np.argsort(np.floor((scores.max() - scores) / 1e-7), kind="stable")
