"""The candidates for a blend: mixtures of growing size on one view, each fitted to each fold."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from densest._engine import em
from densest._fits.table.view import table_sum
from densest._selection.mixture.starts import covariances_of
from densest._stats.components import Components
from densest._stats.folds import Fold
from densest._stats.variables import Variables
from densest._types import Floats, Generator, Ints

# A *pooled* mixture has its covariances drawn firmly towards their mean, and a free one hardly.
FREE_SIZES, POOLED_SIZES = (2, 4, 8, 16, 32, 64), (3, 6, 12, 32, 64)
ROWS_PER_COMPONENT = 4  # at least
MOST_OPERATIONS = 1 << 18  # for one mixture at one row, which bounds the cost of a wide table
PATIENCE = 3  # sizes in a row that may fail to raise the held-out likelihood
CATCH_UP = 0.25  # in a view that trails another, a size must also close this much of the gap

# Among many columns, rows settle on their components in fewer steps.
MOST_STEPS, FEWEST_STEPS, STEPS_TIMES_COLUMNS = 30, 6, 600
# In a long table those steps see this many rows for each component, and a few more steps see all.
SEARCH_ROWS_PER_COMPONENT, LAST_STEPS = 256, 2
START_VARIANCE = 0.2  # as a fraction of that of one component
START_PROBABILITY = 0.5  # that a component starts with for the categories of its seed, at least

# The priors, as `EMTable` defines them.
SLOT_ROWS, FREE_ROWS = 0.5, 0.3
POOLED_ROWS_PER_COLUMN, FADING_ROWS_PER_COLUMN = 1.0, 2.0
CORRELATION_FACTORS = (1 - 1e-9, 0.997, 0.97, 0.9, 0.7, 0.4)  # one component chooses among these
LEAST_STD = 1e-5  # of a normalised column
TIE = 1e-7  # scores that differ by less are equal, so that rounding and units do not choose


class Mixture(NamedTuple):
    gaussians: Components
    probabilities: Floats  # (k, slots)


class Member(NamedTuple):
    name: str
    mixtures: list[Mixture]  # one for each fold
    held_out: Floats  # the log-density of each fold's rows in turn


class ViewRows(NamedTuple):
    """The training rows as one view has them."""

    images: Floats
    codes: Ints
    weights: Floats  # they sum to the number of independent rows
    log_factors: Floats  # added to a mixture's log-density, these make all views comparable

    def log_density(self, mixture: Mixture, rows: Ints) -> Floats:
        logs = table_sum(*mixture).log_density(self.images[rows], self.codes[rows])
        return logs + self.log_factors[rows]


class MemberSearch:
    """A *state* is as in `_engine.em`."""

    def __init__(
        self, rows: ViewRows, variables: Variables, folds: list[Fold], generator: Generator
    ) -> None:
        # A column of atoms alone has no values to fit, so EM leaves its axis out.
        self._axes, self._n_axes = (
            np.flatnonzero(~np.isnan(rows.images).all(axis=0)),
            rows.images.shape[1],
        )
        self._rows = rows._replace(images=rows.images.take(self._axes, axis=1))
        self._d, self._generator = len(self._axes), generator
        self._folds = [Fold(each.held_out, generator.permutation(each.training)) for each in folds]
        self._slots = list(variables.slots.values())
        self._shares = slot_shares(rows.codes, rows.weights, variables)
        self._steps = min(max(STEPS_TIMES_COLUMNS // (self._d + 1), FEWEST_STEPS), MOST_STEPS)
        self.best_score = -np.inf

    def members(self, rival_score: float) -> Iterator[Member]:
        """In order of size. `rival_score` is the `best_score` of the other views so far."""
        member, singles, factor = self._single_component()
        yield member
        failures, d, cost = 0, self._d, self._component_cost()
        sizes = sorted([(k, True) for k in FREE_SIZES] + [(k, False) for k in POOLED_SIZES])
        for k, is_free in sizes:
            if k * ROWS_PER_COMPONENT > self._rows.weights.sum() or k * cost > MOST_OPERATIONS:
                return
            prior_rows = FREE_ROWS if is_free else POOLED_ROWS_PER_COLUMN * (d + 1)
            states = [
                self._grown(single, k, fold.training, prior_rows, factor)
                for single, fold in zip(singles, self._folds, strict=True)
            ]
            member = self._member(f"{k} components" + ", pooled" * (not is_free), states)
            yield member
            gain = self._score(member) - self.best_score
            failures = (
                0 if gain > max(TIE, CATCH_UP * (rival_score - self.best_score)) else failures + 1
            )
            self.best_score += max(gain, 0)
            if failures == PATIENCE:
                return

    def _component_cost(self) -> float:
        """For one row, whose gaps need a matrix inverted."""
        gaps = np.isnan(self._rows.images).sum(axis=1)
        return self._d**2 + float(np.mean(gaps**3)) / 8

    def _single_component(self) -> tuple[Member, list[Floats], float]:
        """The member, its state in each fold, and the factor on correlations that suits it best."""
        d = self._d
        found: list[tuple[Member, list[Floats], float]] = []
        start = np.concatenate([[1], np.zeros(d), np.eye(d).ravel(), self._shares])[None]
        states = [start] * len(self._folds)
        steps = self._steps // 3 if np.isnan(self._rows.images).any() else 1
        for factor in CORRELATION_FACTORS if d > 1 else CORRELATION_FACTORS[:1]:
            states = [
                self._fitted(state, fold.training, steps, 1, factor)
                for state, fold in zip(states, self._folds, strict=True)
            ]
            member = self._member("1 component", states)
            if found and self._score(member) < self.best_score + TIE:
                break
            self.best_score = self._score(member)
            found.append((member, states, factor))
        return found[-1]

    def _grown(
        self, single: Floats, k: int, rows: Ints, prior_rows: float, factor: float
    ) -> Floats:
        """A state of k components, fitted to `rows`, which are in a random order."""
        few = rows[: max(SEARCH_ROWS_PER_COMPONENT * max(k, 8), 8 * k * self._d)]
        state = self._fitted(self._start(single, few, k), few, self._steps, prior_rows, factor)
        return (
            self._fitted(state, rows, LAST_STEPS, prior_rows, factor)
            if len(few) < len(rows)
            else state
        )

    def _start(self, single: Floats, rows: Ints, k: int) -> Floats:
        """Components that sit on rows far apart, and lean towards those rows' categories."""
        codes = self._rows.codes[rows]
        values = np.nan_to_num(self._rows.images[rows])
        # Random coordinates put all the levels of a category about equally far apart.
        places = self._generator.standard_normal((len(self._shares), 3)) / np.sqrt(3)
        points = np.hstack([values, places[codes].reshape(len(rows), -1)])
        (seeds,) = em.kmeans_plus_plus(points, self._rows.weights[rows], 1, k, self._generator)
        state = single.repeat(k, axis=0)
        weights, means, covariances, probabilities = self._parts(state)
        weights[:], means[:] = 1 / k, values[seeds]
        covariances *= START_VARIANCE
        probabilities *= 1 - START_PROBABILITY
        probabilities[np.arange(k)[:, None], codes[seeds]] += START_PROBABILITY
        probabilities[:, 0] = 1
        return state

    def _fitted(
        self, state: Floats, rows: Ints, steps: int, prior_rows: float, factor: float
    ) -> Floats:
        images, weights = self._rows.images.take(rows, axis=0), self._rows.weights[rows]
        states, least_stds = state[None].copy(), np.full(self._d, LEAST_STD)
        table = em.EMTable(
            self._rows.codes.take(rows, axis=0),
            slot_stops=np.array([each.stop for each in self._slots], np.int64),
            slot_shares=self._shares,
            slot_rows=SLOT_ROWS,
            covariance_rows=prior_rows,
            fading_rows=FADING_ROWS_PER_COLUMN * (self._d + 1),
            correlation_factor=factor,
        )
        em.run_em(images, weights, states, least_stds, "full", steps, 0, table)
        return states[0]

    def _member(self, name: str, states: list[Floats]) -> Member:
        mixtures = list(map(self._mixture, states))
        logs = map(self._rows.log_density, mixtures, (fold.held_out for fold in self._folds))
        return Member(name, list(map(self._on_all_axes, mixtures)), np.concatenate(list(logs)))

    def _on_all_axes(self, mixture: Mixture) -> Mixture:
        """Those that EM left out are independent standard normals."""
        (fitted, probabilities), axes, d = mixture, self._axes, self._n_axes
        means = np.zeros((len(probabilities), d))
        covariances = np.tile(np.eye(d), (len(probabilities), 1, 1))
        means[:, axes], covariances[:, axes[:, None], axes] = fitted.means, fitted.covariances
        return Mixture(Components(fitted.log_weights, means, covariances), probabilities)

    def _mixture(self, state: Floats) -> Mixture:
        d, (weights, means, _, probabilities) = self._d, self._parts(state)
        covariances = covariances_of(state[:, : 1 + d + d * d], d)
        # An outcome that the fold's training rows lack keeps half its share of the whole table.
        lacking = self._shares / 2 - (weights * probabilities).sum(axis=0)
        probabilities = probabilities + np.maximum(lacking, 0)
        for slots in self._slots:
            probabilities[:, slots] /= probabilities[:, slots].sum(axis=1, keepdims=True)
        return Mixture(Components(np.log(weights[:, 0]), means.copy(), covariances), probabilities)

    def _parts(self, state: Floats) -> list[Floats]:
        """Views of the weights, the means, the covariances and the probabilities."""
        return np.hsplit(state, [1, 1 + self._d, 1 + self._d + self._d**2])

    def _score(self, member: Member) -> float:
        """The mean held-out log-density. Other members cover far rows, so their loss is capped."""
        rows = np.concatenate([fold.held_out for fold in self._folds])
        log_factors = self._rows.log_factors[rows]
        logs = member.held_out - log_factors  # on normalised columns, so that units set no cap
        logs = np.maximum(logs, np.median(logs) - 10 - 2 * self._d)
        return float(np.average(logs + log_factors, weights=self._rows.weights[rows]))


def slot_shares(codes: Ints, weights: Floats, variables: Variables) -> Floats:
    """Each outcome's frequency in its column, with half a row added."""
    counts = np.full(variables.n_slots, 0.5)
    counts += np.bincount(codes.ravel(), weights.repeat(codes.shape[1]), variables.n_slots)
    for slots in [slice(0, 1), *variables.slots.values()]:
        counts[slots] /= counts[slots].sum()
    return counts
