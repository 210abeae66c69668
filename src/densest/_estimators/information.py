"""Entropy, mutual information and the Kullback-Leibler divergence of samples."""

from types import SimpleNamespace

import numpy as np

from densest._base.calls import CallScope
from densest._stats import information
from densest._stats.observations import Observations
from densest._stats.samples import Samples, read_samples
from densest._stats.spread import check_more_rows_than_columns, check_not_collinear
from densest._types import Data, Flags, Floats
from densest._validation import parameters
from densest._validation.comparison import read_side_by_side, read_stacked


def entropy(X: Data, *, k: int = 4, n_threads: int | None = None) -> float:
    """The differential entropy of the density that `X` was drawn from, in nats.

    Rounded values are spread over their step, and repeated rows are one observation with more
    weight. Multiplying a column by c adds log c.

    Parameters
    ----------
    X : array or frame of shape (n, d) or (n,)
        Numbers.
    k : int
        The number of neighbours. More give less noise and more bias.
    n_threads : int or None
        None uses every core.
    """
    k = parameters.integer(k, "k")
    with CallScope(SimpleNamespace(n_threads=n_threads)):
        samples = read_samples(X, copy=False)
        columns = samples.columns
        _check_rows(samples.n, k, "X")
        check_more_rows_than_columns(samples, "The entropy", "drop columns")
        _check_varies(samples, [f"{columns.label(j)} of X" for j in range(columns.count)])
        # Powers of two change no digit, and keep gaps and squares within float64.
        exponents = np.frexp(abs(samples.box).max(axis=0))[1]
        samples = samples.transformed(lambda values: np.ldexp(values, -exponents))
        observations = Observations(samples)
        weights = observations.weights[0]
        _check_observations(weights, k, "X")
        if (index := observations.unrounded_atom()) is not None:
            raise ValueError(
                f"The entropy is minus infinity, since many rows share one exact value in "
                f"{columns.label(index)} of X. Drop those rows, or round the column."
            )
        points = np.column_stack([observations.unrounded(j) for j in range(columns.count)])
        scores = information.normal_scores(points)
        for table, relation in ((samples.points, "collinear"), (scores, "collinear in its ranks")):
            problem = f"The entropy is minus infinity, since {{}} of X is {relation}"
            check_not_collinear(np.atleast_2d(np.cov(table.T)), columns, problem, "add rows")
        return information.entropy(points, scores, weights, k) + float(np.log(2) * exponents.sum())


def mutual_information(X: Data, Y: Data, *, k: int = 4, n_threads: int | None = None) -> float:
    """How much the columns of `X`, taken together, tell about those of `Y`, in nats.

    It is 0 for independent sides, and its estimate is then as often just below 0 as above.

    Parameters
    ----------
    X, Y : array, frame or Series of n rows
        Any number of columns of numbers, labels, dates or durations.
    k : int
        The number of neighbours. More give less noise and more bias.
    n_threads : int or None
        None uses every core.
    """
    k = parameters.integer(k, "k")
    with CallScope(SimpleNamespace(n_threads=n_threads)):
        table, width = read_side_by_side(X, Y)
        samples = Samples.of(table.values)
        _check_rows(samples.n, k, "X")
        _check_varies(samples, table.labels)
        observations = Observations(samples)
        weights = observations.weights[0]
        _check_observations(weights, k, "X")
        sides = slice(width), slice(width, None)
        is_label = [table.is_category[side] | _are_labels(observations, side) for side in sides]
        scores = observations.scores(np.concatenate(is_label))
        x, y = (np.ascontiguousarray(scores[:, side]) for side in sides)
        return information.mutual_information(x, y, k, weights)


def kl_divergence(P: Data, Q: Data, *, k: int = 4, n_threads: int | None = None) -> float:
    """The Kullback-Leibler divergence E[log p/q], over rows drawn as those of `P` were, in nats.

    It is 0 for tables of one distribution, and its estimate is then as often just below 0 as
    above. It is too low where `P` has rows in regions that `Q` hardly reaches.

    Parameters
    ----------
    P, Q : array, frame or Series
        The same columns of numbers, labels, dates or durations, and any numbers of rows. Frames'
        columns are matched by name.
    k : int
        The number of neighbours. More give less noise and more bias.
    n_threads : int or None
        None uses every core.
    """
    k = parameters.integer(k, "k")
    with CallScope(SimpleNamespace(n_threads=n_threads)):
        table, height = read_stacked(P, Q)
        samples = Samples.of(table.values)
        _check_rows(height, k, "P")
        _check_rows(samples.n - height, k, "Q")
        _check_varies(samples, table.labels)
        observations = Observations(samples, np.arange(samples.n) >= height)
        of_p, of_q = observations.weights
        _check_observations(of_p, k, "P")
        _check_observations(of_q, k, "Q")
        return information.divergence(observations.scores(table.is_category), of_p, of_q, k)


def _are_labels(observations: Observations, side: slice) -> Flags:
    """A side's only column may be class numbers, if its values are few beside their rows."""
    ranks = observations.ranks[side]
    return np.array([len(ranks) == 1 and (ranks.max() + 1) ** 2 <= ranks.size])


def _check_rows(count: int, k: int, argument: str, rows: str = "row(s)") -> None:
    if count <= k:
        raise ValueError(
            f"{argument} has {count} {rows}, but k={k} neighbours need at least {k + 1}. "
            "Add rows, or lower k."
        )


def _check_observations(weights: Floats, k: int, argument: str) -> None:
    _check_rows(int(np.count_nonzero(weights)), k, argument, "row(s) apart from repeats")


def _check_varies(samples: Samples, labels: list[str]) -> None:
    is_constant = samples.constant_columns()
    if is_constant.any():
        raise ValueError(
            f"Every row has the same value in {labels[is_constant.argmax()]}. Drop it."
        )
