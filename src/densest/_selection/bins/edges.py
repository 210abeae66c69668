"""From a histogram's `bins` and `range` to the edges of each column."""

import math
from typing import Any

import numpy as np

from densest._selection.bins.rules import RULES, SortedColumn, rule_edges
from densest._types import Floats
from densest._validation import parameters
from densest._validation.arrays import Names, as_floats, column_label, column_ranges

MOST_BINS = 1 << 26  # on one axis: half a gibibyte of edges


def read_bins(
    bins: Any, limits: Any, d: int, names: Names | None
) -> tuple[list[str | int | Floats], Floats]:
    """Each column's rule, count or edges; and the `(2, d)` ends, infinite where they are open."""
    choices = [
        _read_choice(choice, column_label(index, names))
        for index, choice in enumerate(_per_column(bins, d))
    ]
    ends = parameters.intervals(limits, "range", d, names)
    for index, choice in enumerate(choices):
        if isinstance(choice, np.ndarray):
            given = np.isfinite(ends[:, index])
            if (ends[:, index] != choice[[0, -1]])[given].any():
                raise ValueError(
                    f"range for {column_label(index, names)} differs from the ends of the edges "
                    "in bins. Give None as that column's range."
                )
            ends[:, index] = choice[[0, -1]]
    return choices, ends


def find_edges(
    bins: Any,
    limits: Any,
    table: Floats,
    weights: Floats | None,
    names: Names | None,
    n_threads: int | None,
    growth: float = 1.0,
) -> list[Floats]:
    """The table is read, and so checked, only where the edges depend on it.

    It may be a random part of the data, whose effective size is then `growth` times its own.
    """
    d = table.shape[1]
    choices, ends = read_bins(bins, limits, d, names)
    has_rule = any(isinstance(choice, str) for choice in choices)
    outer = ends
    if has_rule or not np.isfinite(ends).all():
        box = column_ranges(table, names, n_threads)
        outer = np.where(np.isfinite(ends), ends, box)
        if has_rule and ((box[0] < ends[0]) | (box[1] > ends[1])).any():
            inside = ((table >= ends[0]) & (table <= ends[1])).all(axis=1)
            table, weights = table[inside], None if weights is None else weights[inside]
        if len(table) == 0 or (outer[0] > outer[1]).any():
            raise nothing_inside_error()

    edges = []
    for index, choice in enumerate(choices):
        label, (low, high) = column_label(index, names), outer[:, index].tolist()
        if high - low == math.inf:
            raise ValueError(
                f"The edges of {label} span {low} to {high}, which is too wide for float64. "
                "Rescale the column, or give a narrower range."
            )
        if isinstance(choice, str):
            column = SortedColumn(table[:, index], weights)
            if column.is_constant and (low == high or np.isinf(ends[:, index]).all()):
                raise ValueError(
                    f"The rule {choice!r} finds no spread in {label} of X, which is constant over "
                    f"{len(table)} sample(s). Drop the column, or give its range, or a bin count."
                )
            edges.append(rule_edges(choice, column, d, ends[:, index], growth))
        elif isinstance(choice, int):
            if low == high:  # half a unit each way, as in NumPy, but not past an end that was given
                low, high = np.clip([low - 0.5, high + 0.5], *ends[:, index]).tolist()
            edges.append(_even(choice, low, high, label))
        else:
            edges.append(choice)
    return edges


def nothing_inside_error() -> ValueError:
    return ValueError(
        "No row of X with positive weight lies inside the histogram's edges. Widen range or bins."
    )


def _per_column(bins: Any, d: int) -> list[Any]:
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


def _even(count: int, low: float, high: float, label: str) -> Floats:
    edges = np.linspace(low, high, count + 1)
    if not (edges[1:] > edges[:-1]).all():
        raise ValueError(
            f"{label} spans only {low} to {high}, where float64 has no room for {count} bins. "
            "Ask for fewer bins, or give a wider range."
        )
    return edges
