"""What is known of each column of an encoded table before any mixture is fitted.

A column's *outcomes* are what each component gives a probability to: a category's frequent levels
and one more for all its rare ones, or an ordered column's atoms and one more for any other value.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from densest._engine.caching import cached
from densest._stats.subsample import draw_rows
from densest._stats.support import Support
from densest._types import Flags, Floats, Generator, Ints

NO_OUTCOME = -1  # of a cell that says nothing about the component


@dataclass(frozen=True, eq=False)
class Categorical:
    """Each array has an entry for each level, and a last one for unseen values."""

    outcomes: Ints
    log_shares: Floats  # of the level within its outcome, the same in every component

    @property
    def n_levels(self) -> int:
        return len(self.outcomes) - 1

    @property
    def n_outcomes(self) -> int:
        return int(self.outcomes.max()) + 1

    def draw_levels(self, outcomes: Ints, generator: Generator) -> Floats:
        """A level for each outcome. Only the last outcome can have several."""
        levels = self.likeliest_levels[outcomes]
        rare = np.flatnonzero(self.outcomes == self.n_outcomes - 1)
        rows = np.flatnonzero(outcomes == self.n_outcomes - 1)
        shares = np.exp(self.log_shares[rare])
        levels[rows] = rare[draw_rows(len(rare), shares, len(rows), generator)]
        return levels.astype(np.float64)

    @cached
    def likeliest_levels(self) -> Ints:
        """For each outcome."""
        order = np.argsort(-self.log_shares[:-1], kind="stable")
        return order[np.unique(self.outcomes[order], return_index=True)[1]]


@dataclass(frozen=True, eq=False)
class Lattice:
    """The values that a column can be recorded as."""

    values: Floats  # those that were seen, sorted; empty if it has no step
    step: float  # infinite if no others can occur
    decimals: int | None

    def round(self, x: Floats) -> Floats:
        """Whole steps from the nearest value that was seen, since steps may be uneven."""
        if len(self.values):
            nearest = self.values[(self.values[1:] / 2 + self.values[:-1] / 2).searchsorted(x)]
            # Up to 0.6 of a step, so that the longer gaps of an uneven lattice get no new value.
            steps = np.trunc((x - nearest) / self.step + np.copysign(0.4, x - nearest))
            x = (
                nearest
                if self.step == np.inf
                else np.where(steps, nearest + steps * self.step, nearest)
            )
        return x if self.decimals is None else x.clip(-1e290, 1e290).round(self.decimals)


@dataclass(frozen=True, eq=False)
class Ordered:
    """A column of numbers or times."""

    support: Support
    atoms: Floats  # sorted
    atom_width: float  # an atom ranks as its probability spread over this width
    resolution: float  # the fit spreads each value over this width
    lattice: Lattice

    @property
    def n_outcomes(self) -> int:
        return len(self.atoms) + 1 if len(self.atoms) else 0

    def outcomes_of(self, x: Floats) -> Ints:
        """For wrapped values."""
        outcomes = np.where(np.isnan(x), NO_OUTCOME, len(self.atoms))
        for outcome, atom in enumerate(self.atoms):
            outcomes[abs(x - atom) <= 1e-12 * self.atom_width] = outcome
        return outcomes

    def as_recorded(self, x: Floats) -> Floats:
        """Values rounded as the column is, where that keeps them in bounds."""
        rounded = self.support.wrap(self.lattice.round(x))
        if self.support.excludes(rounded).any():
            step = self.lattice.step or 10.0 ** -(self.lattice.decimals or 0)
            inward = self.lattice.round(rounded + np.copysign(step, x - rounded))
            rounded = np.where(self.support.excludes(rounded), inward, rounded)
        is_kept = np.isin(x, self.atoms) | self.support.excludes(rounded)
        return np.where(is_kept, x, rounded)


Variable: TypeAlias = Categorical | Ordered


class SplitRows(NamedTuple):
    """Encoded rows in the parts that a mixture reads."""

    values: Floats  # (m, ordered columns), on the whole line; NaN where missing, or an atom
    codes: Ints  # (m, columns with outcomes), as `TableSum` takes them
    log_factors: Floats  # (m,): what the density has beside the mixture's; -inf out of bounds
    log_atom_widths: Floats  # (m,)


@dataclass(frozen=True, eq=False)
class Variables:
    """All the columns, and where each is found in a component."""

    of_columns: tuple[Variable, ...]

    @cached
    def ordered(self) -> dict[int, Ordered]:
        """By column, in the order of a Gaussian's axes."""
        return {j: each for j, each in enumerate(self.of_columns) if isinstance(each, Ordered)}

    @cached
    def slots(self) -> dict[int, slice]:
        """For each column that has outcomes, their place among a component's probabilities."""
        slots, start = {}, 1
        for column, variable in enumerate(self.of_columns):
            if variable.n_outcomes:
                slots[column] = slice(start, start := start + variable.n_outcomes)
        return slots

    def levels_seen_in(self, rows: Floats) -> dict[int, Floats]:
        """By column: for each level, itself, or the code for unseen values if `rows` lack it."""
        levels = {}
        for column, variable in enumerate(self.of_columns):
            if isinstance(variable, Categorical):
                codes = np.arange(float(len(variable.outcomes)))
                levels[column] = np.where(np.isin(codes, rows[:, column]), codes, codes[-1])
        return levels

    @property
    def n_slots(self) -> int:
        return 1 + sum(each.n_outcomes for each in self.of_columns)

    @cached
    def is_empty(self) -> Flags:
        return np.array(
            [j not in self.ordered and j not in self.slots for j in range(len(self.of_columns))]
        )

    def axes_of(self, columns: Ints) -> Ints:
        """The Gaussian's axes that these columns have, in their order."""
        axis_of = {column: axis for axis, column in enumerate(self.ordered)}
        return np.array([axis_of[j] for j in columns.tolist() if j in axis_of], np.int64)

    def slots_of(self, columns: Ints) -> Ints:
        """Slot 0, and then the slots of these columns."""
        parts = [self.slots[j] for j in columns.tolist() if j in self.slots]
        return np.concatenate([[0], *(np.arange(part.start, part.stop) for part in parts)])

    def take(self, columns: Ints) -> "Variables":
        return Variables(tuple(self.of_columns[column] for column in columns))

    def split(self, rows: Floats, generator: "Generator | None" = None) -> SplitRows:
        """With a `generator`, each value is moved at random within its column's resolution."""
        m, values, codes = len(rows), [], []
        log_factors, log_atom_widths = np.zeros(m), np.zeros(m)
        for column, variable in enumerate(self.of_columns):
            x = rows[:, column]
            if isinstance(variable, Categorical):
                is_present = ~np.isnan(x)
                levels = np.where(is_present, x, 0).astype(np.int64)
                outcomes = np.where(is_present, variable.outcomes[levels], NO_OUTCOME)
                log_factors += is_present * variable.log_shares[levels]
            else:
                x = variable.support.wrap(x)
                outcomes, is_outside = variable.outcomes_of(x), variable.support.excludes(x)
                is_between = (outcomes == len(variable.atoms)) & ~is_outside
                x = np.where(is_between, x, np.nan)
                if generator is not None:
                    x = jittered(x, variable.resolution, variable.support, generator)
                images, log_slopes = variable.support.forward(x)
                values.append(images)
                log_factors += np.where(is_between, log_slopes, np.where(is_outside, -np.inf, 0))
                log_atom_widths += (~is_between & (outcomes >= 0)) * np.log(variable.atom_width)
            if column in self.slots:
                codes.append(np.where(outcomes < 0, 0, self.slots[column].start + outcomes))
        return SplitRows(
            np.array(values).reshape(len(values), m).T,
            np.ascontiguousarray(np.array(codes, np.int64).reshape(len(codes), m).T),
            log_factors,
            log_atom_widths,
        )


def jittered(x: Floats, width: float, support: Support, generator: Generator) -> Floats:
    """Each value moved evenly over `width`, or over the part of that which is in bounds."""
    low, high = x - width / 2, x + width / 2
    if support.cut is None:
        low, high = np.maximum(low, support.low), np.minimum(high, support.high)
    return support.wrap(low + (high - low) * generator.random(len(x)))


def with_levels(rows: Floats, levels: dict[int, Floats]) -> Floats:
    """The rows with their categories recoded by `Variables.levels_seen_in`."""
    rows = rows.copy() if levels else rows
    for column, codes in levels.items():
        is_present = ~np.isnan(rows[:, column])
        rows[is_present, column] = codes[rows[is_present, column].astype(np.int64)]
    return rows
