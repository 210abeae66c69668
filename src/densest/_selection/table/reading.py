"""The arguments of a fit to a mixed table, checked and encoded."""

from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from densest._selection.table.rows import WeightedRows
from densest._stats.domain import Domain, read_domain
from densest._stats.samples import Samples
from densest._stats.sampling import Sampling
from densest._stats.support import Support
from densest._types import Data, Ints
from densest._validation import parameters
from densest._validation.containers import is_labelled
from densest._validation.encoding import CategoryEncoding, TableEncoding, days_of, infer_encoding
from densest._validation.errors import DataError
from densest._validation.mixed import read_mixed_table
from densest._validation.names import by_column
from densest._validation.weights import read_given_weights


class GivenTable(NamedTuple):
    data: WeightedRows
    encoding: TableEncoding
    domain: Domain
    kept: Ints  # each row's place in the input
    n_input_rows: int

    def as_samples(self) -> Samples:
        """For `warn_if_ambiguous`. Categories tell a tally's rows apart, but show no chain."""
        encodings = self.encoding.of_columns
        columns = [j for j, each in enumerate(encodings) if not isinstance(each, CategoryEncoding)]
        is_weighted = self.data.sampling.largest_weight != 1
        return self.data.as_samples(list(range(len(encodings))) if is_weighted else columns or [0])


def read_given_table(
    X: Data, sample_weight: Data, sampling: Sampling, kinds: Any, bounds: Any, period: Any
) -> GivenTable:
    table = read_mixed_table(X)
    weights, n_rows = np.ones(table.n_rows), table.n_rows
    if sample_weight is not None:
        given, _, most = read_given_weights(sample_weight, n_rows)
        weights, sampling = given / most, replace(sampling, largest_weight=most)
    if not weights.all():  # so that a row of zero weight may hold anything
        cells = (replace(each, is_missing=each.is_missing | (weights == 0)) for each in table.cells)
        table = replace(table, cells=tuple(cells))
    encoding = infer_encoding(table, kinds)
    rows, kept = encoding.encode(table), np.flatnonzero(weights)
    if np.isnan(rows).all():
        raise ValueError("Every cell of X is missing; at least one must hold a value.")
    domain = read_domain(
        _bounds(bounds, encoding), _periods(period, encoding), False, table.columns
    )
    for column in np.flatnonzero(domain.period == 0).tolist():
        is_outside = Support(domain.low[column], domain.high[column]).excludes(rows[:, column])
        if is_outside.any():
            row = int(is_outside.argmax())
            after = (
                f", {table.columns.label(column)}, which is outside its bounds. Widen the bounds, "
                "or drop such rows."
            )
            raise DataError(f"X holds {table.cells[column].values[row]} in", row, after, column)
    rows = rows if len(kept) == n_rows else rows[kept]
    return GivenTable(WeightedRows(rows, weights[kept], sampling), encoding, domain, kept, n_rows)


def _bounds(bounds: Any, encoding: TableEncoding) -> Any:
    """A pair of numbers or None for each column."""
    if bounds is None or not (parameters.is_sequence(bounds) or is_labelled(bounds)):
        return bounds
    pairs = parameters.pairs_by_column(bounds, "bounds", encoding.columns)
    if len(pairs) != encoding.columns.count:
        return bounds
    pairs = _for_ordered_columns(pairs, pairs[0] is bounds, "bounds", encoding)
    for column, pair in enumerate(pairs):
        if (
            encoding.of_columns[column].kind == "time"
            and pair is not None
            and parameters.is_sequence(pair)
        ):
            what = f"Each of the bounds for {encoding.columns.label(column)}"
            pairs[column] = [
                end if end is None else encoding.encode_value(end, column, what) for end in pair
            ]
    return pairs


def _periods(period: Any, encoding: TableEncoding) -> list[Any]:
    is_shared = not parameters.is_sequence(by_column(period, "period", encoding.columns, None))
    lengths = parameters.per_column(period, "period", encoding.columns)
    lengths = _for_ordered_columns(lengths, is_shared, "period", encoding)
    for column, length in enumerate(lengths):
        if encoding.of_columns[column].kind == "time" and isinstance(
            length, timedelta | np.timedelta64
        ):
            lengths[column] = float(days_of(np.array(np.timedelta64(length)), "period"))
    return lengths


def _for_ordered_columns(
    entries: list[Any], is_shared: bool, name: str, encoding: TableEncoding
) -> list[Any]:
    """One entry for all columns is for the continuous ones. A constant has no use for its own."""
    entries, kinds = list(entries), [each.kind for each in encoding.of_columns]
    shared_kind = "continuous" if "continuous" in kinds else "time"
    for column, own in enumerate(encoding.of_columns):
        is_constant = isinstance(own, CategoryEncoding) and len(own.levels) < 2
        if (is_shared and own.kind != shared_kind) or is_constant:
            entries[column] = None
        elif own.kind == "category" and entries[column] is not None:
            raise ValueError(
                f"{name} was given for {encoding.columns.label(column)}, which is a category. Give "
                "it only for numbers and times."
            )
    return entries
