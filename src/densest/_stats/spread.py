"""The refusal of data whose spread a rule or a model cannot measure."""

import sys

from densest._stats.covariance import first_collinear_column
from densest._stats.samples import Summary
from densest._types import Floats
from densest._validation.columns import Columns

# A `problem` starts a message, and has {} where the column's label goes. An `alternative` ends it
# with what would work, such as "give the bandwidth as a number".


def check_no_constant_column(summary: Summary, problem: str, alternative: str) -> None:
    is_constant = summary.constant_columns()
    if is_constant.any():
        label = summary.columns.label(int(is_constant.argmax()))
        remedy = "Add rows" if summary.n == 1 else "Drop the column"
        raise ValueError(
            f"{problem.format(label)} over {summary.n} sample(s). {remedy}, or {alternative}."
        )


def check_more_rows_than_columns(summary: Summary, subject: str, alternative: str) -> None:
    if summary.n <= summary.columns.count:
        raise ValueError(
            f"{subject} needs more rows than columns, but X has {summary.n} sample(s) of positive "
            f"weight in {summary.columns.count} column(s). If its rows are the variables, "
            f"transpose it (X.T); otherwise add rows, or {alternative}."
        )


def check_not_collinear(
    covariance: Floats, columns: Columns, problem: str, alternative: str
) -> None:
    index = first_collinear_column(covariance)
    if index is not None:
        raise ValueError(
            f"{problem.format(columns.label(index))} with the columns before it. Drop it, or "
            f"{alternative}."
        )


def check_variances(variances: Floats, columns: Columns, what: str, margin: float = 1.0) -> None:
    """Refuse variances that are not `margin` times inside the range of float64.

    `what` is their root in the user's terms, such as "The spread of".
    """
    for index, variance in enumerate(variances.tolist()):
        if not sys.float_info.min * margin <= variance <= sys.float_info.max / margin:
            raise ValueError(
                f"{what} {columns.label(index)} of X is too {'small' if variance < 1 else 'large'} "
                "for float64 to hold its square. Rescale the column, or drop its extreme values."
            )
