"""From a histogram's `bins` and `range` to the edges of each column."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from densest._selection.bins.rules import RULES, SortedColumn, rule_edges
from densest._selection.bins.ties import Ties
from densest._stats.rounding import differ_only_by_rounding
from densest._stats.samples import Samples, Summary
from densest._types import Floats
from densest._validation import parameters
from densest._validation.arrays import as_floats
from densest._validation.columns import Columns
from densest._validation.containers import is_series
from densest._validation.names import by_column

MOST_BINS = 1 << 26  # on one axis: half a gibibyte of edges


@dataclass(frozen=True)
class BinRequest:
    """The checked `bins` and `range`."""

    choices: list[str | int | Floats]  # for each column: a rule, a count or the edges
    ends: Floats  # (2, d); infinite where the data sets an end
    columns: Columns

    @property
    def has_rule(self) -> bool:
        return any(isinstance(choice, str) for choice in self.choices)

    @property
    def needs_summary(self) -> bool:
        """Whether the edges depend on the data. If not, counting is the only pass over it."""
        return self.has_rule or not np.isfinite(self.ends).all()


class Bins(NamedTuple):
    edges: list[Floats]
    n_effective: float | None  # the sample size that the rules used, if there were any


def read_bins(bins: Any, limits: Any, columns: Columns) -> BinRequest:
    choices = [
        _read_choice(choice, columns.label(index))
        for index, choice in enumerate(_per_column(bins, columns))
    ]
    ends = parameters.intervals(limits, "range", columns)
    for index, choice in enumerate(choices):
        if isinstance(choice, np.ndarray):
            is_given = np.isfinite(ends[:, index])
            if (ends[:, index] != choice[[0, -1]])[is_given].any():
                raise ValueError(
                    f"range for {columns.label(index)} differs from the ends of the edges "
                    "in bins. Give None as that column's range."
                )
            ends[:, index] = choice[[0, -1]]
    return BinRequest(choices, ends, columns)


def choose_edges(
    request: BinRequest, summarise: Callable[[], Summary], ties: Ties | None = None
) -> Bins:
    """The edges of each column. `summarise` is called only if they depend on the data.

    `ties` are those of the summary's rows, if the caller will need them too.
    """
    outer, size = request.ends, None
    if request.needs_summary:
        summary = summarise()
        outer = np.where(np.isfinite(request.ends), request.ends, summary.box)
        if (outer[0] > outer[1]).any():
            raise nothing_inside_error()
    for index, (low, high) in enumerate(outer.T.tolist()):
        if high - low == math.inf:
            raise ValueError(
                f"The edges of {request.columns.label(index)} span {low} to {high}, which is too "
                "wide for float64. Rescale the column, or give a narrower range."
            )
    if request.has_rule:
        by_rule, size = summary.on_rows(partial(_edges_by_rule, request, ties))

    edges = []
    for index, choice in enumerate(request.choices):
        if isinstance(choice, int):
            low, high = outer[:, index].tolist()
            edges.append(
                _even(choice, low, high, request.ends[:, index], request.columns.label(index))
            )
        else:
            edges.append(by_rule[index] if isinstance(choice, str) else choice)
    return Bins(edges, size)


def _edges_by_rule(
    request: BinRequest, ties: Ties | None, samples: Samples, size_ratio: float
) -> tuple[dict[int, Floats], float]:
    """The edges of each column that has a rule, and the sample size that they were chosen for.

    `size_ratio` is as in `Summary.on_rows`.
    """
    points, ends = samples.points, request.ends
    if ((samples.box[0] < ends[0]) | (samples.box[1] > ends[1])).any():
        is_inside = ((points >= ends[0]) & (points <= ends[1])).all(axis=1)
        if not is_inside.any():
            raise nothing_inside_error()
        samples, ties = samples.of_rows(np.flatnonzero(is_inside)), None
    ties = ties or Ties(samples.points, samples.sampling.has_counts, lambda: samples)
    edges, sizes = {}, []
    for index, rule in enumerate(request.choices):
        if not isinstance(rule, str):
            continue
        column = SortedColumn(samples, index, ties)
        is_given = np.isfinite(ends[:, index])
        low, high = np.where(is_given, ends[:, index], samples.box[:, index])
        has_range = low < high and is_given.any()
        if column.is_constant and not has_range:
            raise ValueError(
                f"The rule {rule!r} finds no spread in {request.columns.label(index)} of X, which "
                f"is constant over {samples.n} sample(s). Drop the column, or give its range, "
                "or a bin count."
            )
        # By their definitions, the named rules count a repeated row each time. So does "auto" in
        # one column, where ties are most often values that new data will share.
        merges = rule == "auto" and request.columns.count > 1 and ties.may_be_repeats
        sizes.append(size_ratio * (ties.recording if merges else samples).effective_size)
        n, d = max(sizes[-1], 1), request.columns.count
        edges[index] = rule_edges(rule, column, d, ends[:, index], n, size_ratio)
    return edges, min(sizes)


def nothing_inside_error() -> ValueError:
    return ValueError(
        "No row of X with positive weight lies inside the histogram's edges. Widen range or bins."
    )


def _per_column(bins: Any, columns: Columns) -> list[Any]:
    d = columns.count
    if d > 1 or not is_series(bins) or len(bins) == 1:  # else it holds one column's edges
        bins = by_column(bins, "bins", columns, "auto")
    if not parameters.is_sequence(bins):
        return [bins] * d
    if d == 1 and len(bins) != 1 and not any(map(parameters.is_sequence, bins[:1])):
        return [bins]
    if len(bins) != d:
        raise ValueError(
            f"bins has {len(bins)} entries, but X has {d} column(s). Give a count, a rule or an "
            "array of edges for each column."
        )
    return list(bins)


def _read_choice(choice: Any, label: str) -> str | int | Floats:
    if isinstance(choice, str):
        return parameters.choice(choice, "rule for bins", RULES)
    if not parameters.is_sequence(choice):
        count = parameters.integer(choice, f"The count of bins for {label}")
        if count > MOST_BINS:
            raise ValueError(f"bins is {count} for {label}; ask for at most {MOST_BINS:,}.")
        return count
    edges = as_floats(choice, f"bins for {label}")[0].copy()
    if edges.ndim != 1 or len(edges) < 2:
        raise ValueError(f"bins for {label} has shape {edges.shape}; give at least 2 edges.")
    if not np.isfinite(edges).all():
        raise ValueError(
            f"bins for {label} has the edge {edges[~np.isfinite(edges)][0]}; a density needs "
            "finite edges."
        )
    is_rising = edges[1:] > edges[:-1]
    if not is_rising.all():
        place = int(is_rising.argmin())
        raise ValueError(
            f"The edges in bins for {label} must increase, but edge {place} is {edges[place]} and "
            f"the next is {edges[place + 1]}. Sort them, and drop repeats."
        )
    return edges


def _even(count: int, low: float, high: float, ends: Floats, label: str) -> Floats:
    """`count` equal bins from `low` to `high`, or around them if they are too close for that."""
    edges = np.linspace(low, high, count + 1)
    is_constant = differ_only_by_rounding(low, high)
    if is_constant or not (edges[1:] > edges[:-1]).all():
        # Half a unit each way, as in NumPy, or what float64 needs; but not past a given end.
        half = max(0.5 * is_constant, 2 * count * math.ulp(max(abs(low), abs(high))))
        wider = max(low - half, -sys.float_info.max), min(high + half, sys.float_info.max)
        edges = np.linspace(max(wider[0], ends[0]), min(wider[1], ends[1]), count + 1)
        if is_constant:  # values that differ only by arithmetic share a bin
            edges[1:-1][(edges[1:-1] > low) & (edges[1:-1] <= high)] = low
    if not (edges[1:] > edges[:-1]).all():
        raise ValueError(
            f"{label} spans only {low} to {high}, where float64 has no room for {count} bins. "
            "Ask for fewer bins, or give a wider range."
        )
    return edges
