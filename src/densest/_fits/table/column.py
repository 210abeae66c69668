"""The distribution of one ordered column, given the other cells of each of m rows."""

from dataclasses import dataclass

import numpy as np

from densest._engine.table_mixture import NormalMixtures
from densest._stats.normalisers import Normaliser
from densest._stats.quantiles import invert_in_brackets
from densest._stats.variables import Ordered
from densest._types import Floats, Ints

# A quantile's tail is right to about this, relative to its mass. Lighter components are left out.
TOLERANCE = 1e-10


@dataclass(frozen=True, eq=False)
class ColumnDistribution:
    """In each call, `rows` says under which row's distribution each point is taken."""

    variable: Ordered
    outcomes: Floats  # (m, atoms + 1): the probability of each atom, and of all other values
    parts: list[tuple[Normaliser, NormalMixtures]]  # of those others; a row's weights sum to 1

    def tail(self, rows: Ints, x: Floats, upper: bool) -> Floats:
        """The mass above, or else at or below, each x within the bounds or the first period."""
        is_counted = (self.variable.atoms > x[:, None]) == upper
        of_atoms = (self.outcomes[rows, :-1] * is_counted).sum(axis=1)
        return of_atoms + self.outcomes[rows, -1] * self._smooth_tail(rows, x, upper)

    def quantiles(self, rows: Ints, probabilities: Floats) -> Floats:
        """The least x whose lower tail has that mass, which is strictly between 0 and 1."""
        result, remaining = np.full(len(rows), np.nan), probabilities.copy()
        every_row = np.arange(len(self.outcomes))
        for atom, masses in zip(self.variable.atoms, self.outcomes.T, strict=False):
            through = self.tail(every_row, np.full(len(every_row), atom), False)[rows]
            result[(probabilities <= through) & (probabilities >= through - masses[rows])] = atom
            remaining -= masses[rows] * (probabilities > through)
        is_smooth = np.isnan(result)
        rows, remaining = rows[is_smooth], remaining[is_smooth] / self.outcomes[rows[is_smooth], -1]
        if self.variable.support.cut is not None:
            remaining = (remaining + self._from_cut_to_low(rows)) % 1
        images = self._invert(rows, remaining.clip(5e-324, 1 - 2.0**-53))
        result[is_smooth] = self.variable.support.inverse(images)
        return result

    def medians(self) -> Floats:
        """On a circle, counted from the cut, which is where the data is thinnest."""
        rows, cut = np.arange(len(self.outcomes)), self.variable.support.cut
        before = 0 if cut is None else self.tail(rows, np.full(len(rows), cut), False)
        return self.quantiles(rows, np.maximum((np.full(len(rows), 0.5) + before) % 1, 1e-300))

    def _smooth_tail(self, rows: Ints, x: Floats, upper: bool) -> Floats:
        support, ones = self.variable.support, np.ones(len(x))
        images = support.forward(x, keeps_margin=False)[0]
        if support.cut is None:
            is_end = (x == support.low) | (x == support.high)
            images = np.where(is_end, np.where(x == support.low, -np.inf, np.inf), images)
            return self._tails(rows, images, -ones if upper else ones)[0]
        below = (
            self._tails(rows, images, ones)[0] - self._from_cut_to_low(rows) + (x >= support.cut)
        )
        return 1 - below if upper else below

    def _from_cut_to_low(self, rows: Ints) -> Floats:
        support = self.variable.support
        images = support.forward(np.full(len(rows), support.low))[0]
        return self._tails(rows, images, np.ones(len(rows)))[0]

    def _tails(
        self, rows: Ints, points: Floats, signs: Floats, least_weight: float = 0.0
    ) -> tuple[Floats, Floats]:
        """`NormalMixtures.tails` over all parts, on the line onto which the support is mapped."""
        mass, density = np.zeros((2, len(points)))
        for normaliser, normals in self.parts:
            images, log_slopes = normaliser.forward(points)
            own_mass, own_density = normals.tails(rows, images, signs, least_weight)
            mass += own_mass
            density += own_density * np.exp(log_slopes)
        return mass, density

    def _invert(self, rows: Ints, probabilities: Floats) -> Floats:
        """Quantiles on that line. An upper tail is solved as the lower tail of -x."""
        signs = np.where(probabilities <= 0.5, 1.0, -1.0)
        masses = np.minimum(probabilities, 1 - probabilities)
        least_weight = TOLERANCE * float(masses.min(initial=1))

        def evaluate(x: Floats, places: Ints) -> tuple[Floats, Floats]:
            return self._tails(rows[places], signs[places] * x, signs[places], least_weight)

        starts, *ends = signs * self._starts_and_brackets(rows, probabilities)
        low, high = np.sort(ends, axis=0)
        return signs * invert_in_brackets(masses, evaluate, starts, low, high, TOLERANCE)

    def _starts_and_brackets(self, rows: Ints, probabilities: Floats) -> Floats:
        """From each part's moments: its quantile if it were normal, and Cantelli's limits."""
        from scipy.special import ndtri

        odds = np.sqrt(probabilities) / np.sqrt(1 - probabilities)
        scores = np.array([ndtri(probabilities), -1.1 / odds, 1.1 * odds])
        totals, points = [], []
        for normaliser, (weights, means, stds) in self.parts:
            total = np.maximum(weights.sum(axis=1), 1e-300)
            mean = np.einsum("mk,mk->m", weights, means) / total
            square = sum(np.einsum("mk,mk,mk->m", weights, x, x) for x in (means, stds)) / total
            std = np.sqrt(np.maximum(square - mean**2, 0) + 1e-12 * square)  # allows for rounding
            totals.append(total[rows])
            points.append(normaliser.inverse(mean[rows] + std[rows] * scores))
        starts, lows, highs = np.stack(points, axis=1)
        start = starts[np.argmax(totals, axis=0), np.arange(len(rows))]
        return np.array([start, lows.min(axis=0), highs.max(axis=0)])
