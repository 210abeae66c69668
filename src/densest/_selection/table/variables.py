"""What each column is: its frequent levels, or its atoms, its rounding and its support."""

import math
from dataclasses import replace

import numpy as np

from densest._selection.table.normalisers import FittedNormaliser, fit_normalisers
from densest._selection.table.rows import WeightedRows
from densest._stats.recording import Recording
from densest._stats.support import Support
from densest._stats.variables import NO_OUTCOME, Categorical, Lattice, Ordered, Variables
from densest._types import Flags, Floats

MOST_OUTCOMES = 256  # of a category; the rarer levels share one more
UNSEEN_ROWS = 0.5  # all unseen values together are as likely as this many rows
# An atom has this share of its column, and this many times the rows of the values beside it.
ATOM_SHARE, ATOM_RATIO = 0.03, 4
HEAP_STEPS = 5  # so many count as beside it, since people round some values more coarsely
MOST_DECIMALS = 9
FLAT_ROWS = 1 / 8  # the mass, in rows, beside a bound over which the density is constant


def describe_category(column: WeightedRows, n_levels: int) -> Categorical:
    """`column` holds the present cells of one column, as in the functions below."""
    weights = np.bincount(column.rows[:, 0].astype(np.int64), column.weights, n_levels)
    counts = weights * (column.size / weights.sum())
    frequent = np.sort(np.argsort(-counts, kind="stable")[:MOST_OUTCOMES])
    frequent = frequent[counts[frequent] > 1.5]  # one row cannot show what goes with its level
    outcomes = np.full(n_levels, len(frequent))
    outcomes[frequent] = np.arange(len(frequent))
    shares = weights / np.bincount(outcomes, weights)[outcomes]
    unseen = UNSEEN_ROWS / (column.size + UNSEEN_ROWS)
    log_shares = np.append(np.log(shares) + math.log1p(-unseen), math.log(unseen))
    return Categorical(np.append(outcomes, NO_OUTCOME), log_shares)


def empty_category() -> Categorical:
    return Categorical(np.array([NO_OUTCOME]), np.zeros(1))


def describe_ordered(
    column: WeightedRows, low: float, high: float, is_periodic: bool
) -> tuple[Ordered, list[FittedNormaliser]]:
    support = Support(low, high, low if is_periodic else None)
    column = column._replace(rows=support.wrap(column.rows))
    x, recording = column.rows[:, 0], Recording(column.as_samples([0]))
    values = recording.column_values[0].points
    atoms = _exact_values(values[_is_atom(recording)], x)
    width = _mean_deviation(x, column.weights) or abs(float(x[0])) or 1.0
    variable = Ordered(support, atoms, width, 0.0, Lattice(atoms, math.inf, None))
    between = np.flatnonzero(variable.outcomes_of(x) == len(atoms))
    if len(between):
        if len(atoms):
            recording = Recording(column.take(between).as_samples([0]))
        step, seen = float(recording.steps[0]), recording.column_values[0].points
        lattice = Lattice(seen if step else seen[:0], step, _decimals(seen))
        variable = replace(variable, resolution=float(recording.resolutions[0]), lattice=lattice)
        values = seen
    variable = replace(variable, support=_fitted_support(variable, values, column.size))
    return variable, _normalisers(variable, column, recording.effective_size)


def _normalisers(variable: Ordered, column: WeightedRows, size: float) -> list[FittedNormaliser]:
    support = variable.support
    x = Variables((variable,)).split(column.rows, np.random.default_rng(0)).values[:, 0]
    if np.count_nonzero(~np.isnan(x)) < 3:  # too few values lie between the atoms to show a spread
        x = support.forward(column.rows[:, 0])[0]
    spread, is_used = 1.0 if support.width < np.inf else variable.atom_width, ~np.isnan(x)
    return fit_normalisers(x[is_used], column.weights[is_used], size, spread)


def _is_atom(recording: Recording) -> Flags:
    """For each distinct value: whether it is frequent, and more so than rounding explains."""
    distinct = recording.column_values[0]
    values, counts = distinct.points, distinct.counts
    if len(values) <= 2:
        return np.full(len(values), len(values) == 1 or counts.sum() > 3)
    beside = np.ones(len(values))
    for lag in range(1, HEAP_STEPS + 1):
        is_near = values[lag:] - values[:-lag] <= (HEAP_STEPS + 0.5) * recording.steps[0]
        beside[lag:] = np.maximum(beside[lag:], counts[:-lag] * is_near)
        beside[:-lag] = np.maximum(beside[:-lag], counts[lag:] * is_near)
    # Where all rows are repeated, as in a chain, so is the typical value.
    beside = np.maximum(beside, np.quantile(counts, 0.25, method="lower"))
    is_frequent = distinct.weights >= ATOM_SHARE * distinct.weights.sum()
    return is_frequent & (counts > ATOM_RATIO * beside + 2)


def _exact_values(lowest: Floats, x: Floats) -> Floats:
    """Values that differ only by arithmetic were merged into their lowest; take their median."""
    tolerances = 1e-15 * abs(lowest)
    near = (x[abs(x - value) <= each] for value, each in zip(lowest, tolerances, strict=True))
    return np.array([np.quantile(each, 0.5, method="lower") for each in near])


def _mean_deviation(x: Floats, weights: Floats) -> float:
    return float(np.average(abs(x - np.median(x)), weights=weights / weights.sum()))


def _decimals(values: Floats) -> int | None:
    """The fewest that write every value, if those are clearly fewer than a float holds."""
    largest = float(abs(values).max())
    for decimals in range(MOST_DECIMALS + 1):
        if largest * 10**decimals > 1e13:
            break
        if (values.round(decimals) == values).all():
            return decimals
    return None


def _fitted_support(variable: Ordered, values: Floats, size: float) -> Support:
    """`values` are the sorted, distinct values between the atoms, if there are any."""
    support, resolution = variable.support, min(variable.resolution, variable.support.width)
    if support.low == -math.inf and support.high == math.inf:
        return support
    if support.cut is not None:
        support = replace(support, cut=_cut(support, values))
    gaps = support.gaps(values)[0]
    inner = (
        gaps[gaps > 0] if gaps.any() else np.array([min(variable.atom_width, support.width / 2)])
    )
    nearest = np.sort(inner)[:4]
    margin, row_gap = float(nearest[0] / 2), float(nearest[-1] / 4)
    if gaps.min() < resolution:  # the fit spreads these values right up to the bound
        margin, row_gap = resolution / 4, resolution / size
    flat_gap, scale = FLAT_ROWS * row_gap, float(np.median(inner))
    return replace(support, scale=scale, margin=max(margin, flat_gap), flat_gap=flat_gap)


def _cut(support: Support, values: Floats) -> float:
    """Where to open a circle: in the middle of its widest gap, but not on its seam."""
    gaps = np.diff(values, append=values[0] + support.width)
    widest = np.flatnonzero(gaps > (1 - 1e-6) * gaps.max())
    after = widest[len(widest) // 2]
    cut = float(support.wrap(values[after : after + 1] + gaps[after] / 2)[0])
    return cut if cut > support.low else float(support.low + gaps[after] / 4)
