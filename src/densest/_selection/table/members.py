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

# The number of components, and whether their covariances are drawn firmly towards their mean.
LADDER = (
    (2, 0),
    (3, 1),
    (4, 0),
    (6, 1),
    (8, 0),
    (12, 1),
    (16, 0),
    (32, 1),
    (32, 0),
    (64, 1),
    (64, 0),
)
ROWS_PER_COMPONENT = 4  # at least
PATIENCE = 3  # sizes in a row that may fail to raise the held-out likelihood
CORRELATION_FACTORS = (1 - 1e-9, 0.997, 0.97, 0.9, 0.7, 0.4)
LEAST_STD = 1e-5  # of a normalised column
STEPS = 30
# In a long table those steps see this many rows for each component, and a few more steps see all.
SEARCH_ROWS_PER_COMPONENT, LAST_STEPS = 256, 2
MOST_PARAMETERS = 1 << 18  # in the Gaussians of one mixture, which bounds the cost of a wide table
START_VARIANCE = 0.2  # as a fraction of that of one component
SLOT_ROWS = 0.5
WEAK, FIRM, FADE = 0.3, 1.0, 2.0
ONEHOT = 0.5
EMBED = 1.0


class Mixture(NamedTuple):
    gaussians: Components
    probabilities: Floats


class Member(NamedTuple):
    name: str
    mixtures: list[Mixture]  # one for each fold
    held_out: Floats  # the log-density of each fold's rows in turn, in the view's coordinates


class MemberSearch:
    """`weights` sum to the number of independent rows."""

    def __init__(
        self,
        images: Floats,
        codes: Ints,
        weights: Floats,
        variables: Variables,
        folds: list[Fold],
        generator: Generator,
    ) -> None:
        self._images, self._codes, self._weights = images, codes, weights
        self._d, self._generator = images.shape[1], generator
        self._folds = [Fold(each.held_out, generator.permutation(each.training)) for each in folds]
        self._stops = np.array([each.stop for each in variables.slots.values()], np.int64)
        self._shares = slot_shares(codes, weights, variables)

    def members(self) -> Iterator[Member]:
        d, shares = self._d, self._shares
        start = np.concatenate([[1], np.zeros(d), np.eye(d).ravel(), shares])[None]
        steps = STEPS // 3 if np.isnan(self._images).any() else 1
        best, best_score = None, -np.inf
        for factor in CORRELATION_FACTORS[: None if d > 1 else 1]:
            states = [
                self._fitted(start, each.training, steps, 1.0, factor) for each in self._folds
            ]
            member = self._member("1 component", states)
            if best is not None and self._score(member) < best_score + 1e-7:
                break
            best, best_score = (member, states, factor), self._score(member)
        assert best is not None
        yield best[0]
        yield from self._larger_members(*best[1:], best_score)

    def _larger_members(
        self, singles: list[Floats], factor: float, best: float
    ) -> Iterator[Member]:
        size, failures = self._weights.sum(), 0
        for k, is_firm in LADDER:
            if k * ROWS_PER_COMPONENT > size or k * self._d**2 > MOST_PARAMETERS:
                return
            prior_rows, states = FIRM * (self._d + 1) if is_firm else WEAK, []
            for single, (_, training) in zip(singles, self._folds, strict=True):
                few = training[: max(SEARCH_ROWS_PER_COMPONENT * k, 2048, 8 * k * self._d)]
                state = self._fitted(self._start(single, few, k), few, STEPS, prior_rows, factor)
                if len(few) < len(training):
                    state = self._fitted(state, training, LAST_STEPS, prior_rows, factor)
                states.append(state)
            member = self._member(f"{k} components{', pooled' * is_firm}", states)
            yield member
            score = self._score(member)
            best, failures = (score, 0) if score > best + 1e-7 else (best, failures + 1)
            if failures == PATIENCE:
                return

    def _start(self, single: Floats, rows: Ints, k: int) -> Floats:
        """Components on rows that are far apart, and lean towards those rows' categories."""
        d, codes = self._d, self._codes[rows]
        values = np.nan_to_num(self._images[rows])
        # Random coordinates put all the levels of a category about equally far apart.
        places = self._generator.standard_normal((len(self._shares), 3)) * (EMBED / np.sqrt(3))
        points = np.hstack([values, places[codes].reshape(len(rows), -1)])
        (seeds,) = em.kmeans_plus_plus(points, self._weights[rows], 1, k, self._generator)
        state = single.repeat(k, axis=0)
        state[:, 0], state[:, 1 : 1 + d] = 1 / k, values[seeds]
        state[:, 1 + d : 1 + d + d * d] *= START_VARIANCE
        probabilities = state[:, 1 + d + d * d :]
        probabilities *= 1 - ONEHOT
        probabilities[np.arange(k)[:, None], codes[seeds]] += ONEHOT
        probabilities[:, 0] = 1
        return state

    def _fitted(
        self, state: Floats, rows: Ints, steps: int, prior_rows: float, factor: float
    ) -> Floats:
        d, states = self._d, state[None].copy()
        table = em.EMTable(
            self._codes[rows],
            self._stops,
            self._shares,
            SLOT_ROWS,
            prior_rows,
            FADE * (d + 1),
            factor,
        )
        least_stds = np.full(d, LEAST_STD)
        em.run_em(
            self._images[rows], self._weights[rows], states, least_stds, "full", steps, 0, table
        )
        return states[0]

    def _member(self, name: str, states: list[Floats]) -> Member:
        d, mixtures, logs = self._d, [], []
        for state, (rows, _) in zip(states, self._folds, strict=True):
            gaussian, probabilities = np.hsplit(state, [1 + d + d * d])
            means, covariances = gaussian[:, 1 : 1 + d].copy(), covariances_of(gaussian, d)
            probabilities = self._with_rare_outcomes(probabilities, state[:, 0])
            mixtures.append(
                Mixture(Components(np.log(state[:, 0]), means, covariances), probabilities)
            )
            logs.append(table_sum(*mixtures[-1]).log_density(self._images[rows], self._codes[rows]))
        return Member(name, mixtures, np.concatenate(logs))

    def _with_rare_outcomes(self, probabilities: Floats, weights: Floats) -> Floats:
        """An outcome that a fold's training rows lack keeps half its share of the whole table."""
        lacking = self._shares / 2 - np.einsum("k,ks->s", weights, probabilities)
        raised, starts = (
            probabilities + np.maximum(lacking, 0),
            np.append(0, np.append(1, self._stops)[:-1]),
        )
        sizes = np.diff(starts, append=len(self._shares))
        return raised / np.add.reduceat(raised, starts, axis=1).repeat(sizes, axis=1)

    def _score(self, member: Member) -> float:
        """The mean held-out log-density. Other members cover far rows, so their loss is capped."""
        weights = np.concatenate([self._weights[fold.held_out] for fold in self._folds])
        floor = np.median(member.held_out) - 10 - 2 * self._d
        return float(np.average(np.maximum(member.held_out, floor), weights=weights))


def slot_shares(codes: Ints, weights: Floats, variables: Variables) -> Floats:
    """Each outcome's frequency in its column, with half a row added."""
    counts = np.full(variables.n_slots, 0.5)
    counts += np.bincount(codes.ravel(), weights.repeat(codes.shape[1]), variables.n_slots)
    for slots in [slice(0, 1), *variables.slots.values()]:
        counts[slots] /= counts[slots].sum()
    return counts
