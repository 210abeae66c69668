"""Outliers, as the rows of low density."""

from typing import Any, Self

from densest._base.density import fit_unsupervised
from densest._base.estimator import Estimator, fit_of, fitted
from densest._estimators.auto_density import AutoDensity
from densest._estimators.outlier_training import train_auto_density, train_other_density
from densest._fits.outliers.fit import OutlierFit
from densest._stats.sampling import Sampling
from densest._types import Data, Floats, Ints
from densest._validation import parameters
from densest._validation.containers import is_dask, is_frame
from densest._validation.mixed import read_mixed_table
from densest._validation.names import with_labels_of


class OutlierDetector(Estimator[OutlierFit]):
    """Flag the rows whose density is lower than that of nearly all normal rows.

    The density is fitted to all rows, and also without each of 5 or 10 folds of them. A
    p-value is a row's rank among those held-out rows. A training row, or a copy of one, is
    judged without itself and its copies, unless it has so many that it is a common row.

    Parameters
    ----------
    density : an object with `fit` and `score_samples`, or None
        It is copied. None is `AutoDensity()`, which takes text, times and missing cells.
    false_alarm : float
        The share of new normal rows that `predict` flags.
    random_state : None, int or NumPy Generator
        For the folds and the default density. None is the seed 0, so a fit is repeatable.
    n_threads : int or None
        None uses every core that the process may use.

    Attributes
    ----------
    training_p_values_ : array of shape (n,)
        Each training row's p-value, without that row and its copies; NaN for a weight of zero.
    offset_ : float
        The score below which a row is flagged.
    density_ : object
        The density that was fitted to all rows.
    """

    _estimator_type = "outlier_detector"

    training_p_values_ = fitted[Floats]("training_p_values")
    offset_ = fitted[float]("offset")
    density_ = fitted[Any]("density")

    def __init__(
        self,
        density: Any = None,
        *,
        false_alarm: float = 0.01,
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.density = density
        self.false_alarm = false_alarm
        self.random_state = random_state
        self.n_threads = n_threads

    def fit(
        self,
        X: Data,
        y: object = None,
        sample_weight: Data = None,
        *,
        weight_kind: str | None = None,
        dependence: str | None = None,
    ) -> Self:
        """Fit to rows that are mostly normal, with the arguments of a density's `fit`."""
        fit_unsupervised(self, X, sample_weight, weight_kind, dependence)
        return self

    def fit_predict(self, X: Data, y: object = None, **keywords: Any) -> Ints:
        """`fit`, with any of its keywords, and then `predict` on the same rows."""
        return self.fit(X, y, **keywords).predict(X)

    def predict(self, X: Data) -> Ints:
        """-1 where the p-value is below `false_alarm`, and otherwise 1."""
        return self._answer(X, fit_of(self).labels)

    def p_values(self, X: Data) -> Floats:
        """The share of normal rows that are as unusual as each query, or more so.

        Below 1 / (n + 1) it is extrapolated, on the safe side. A row with missing cells is
        compared with rows that lack the same ones.
        """
        return self._answer(X, fit_of(self).p_values)

    def score_samples(self, X: Data) -> Floats:
        """Lower for a more unusual row. For a new, complete row it is mostly the log-density."""
        return self._answer(X, fit_of(self).scores)

    def decision_function(self, X: Data) -> Floats:
        """`score_samples` less `offset_`, which is negative at an outlier."""
        return self._answer(X, fit_of(self).margins)

    def explain(self, X: Data) -> Any:
        """How surprising each cell is, given the rest of its row: `(m, d)`, a frame for a frame.

        It is in nats beyond the median of the cell's column, so units do not matter. An ordinary
        cell is near 0, and a missing one is 0. A row as a dict or a Series keeps its labels.
        """
        surprises = self._answer(X, fit_of(self).surprises)
        if is_dask(X) or not is_frame(X):
            return with_labels_of(X, surprises, fit_of(self).columns)
        table = read_mixed_table(X)
        return table.form.write_floats(surprises, table.index)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        is_mixed = self.density is None or isinstance(self.density, AutoDensity)
        tags.input_tags.allow_nan = tags.input_tags.string = is_mixed
        return tags

    def _nested_estimator(self, name: str) -> Any:
        if name == "density" and self.density is None:
            self.density = AutoDensity()
        return super()._nested_estimator(name)

    def _make_fit(self, X: Data, sample_weight: Data, sampling: Sampling) -> OutlierFit:
        false_alarm = parameters.number(self.false_alarm, "false_alarm")
        if not 0 < false_alarm < 1:
            raise ValueError(
                f"false_alarm must be between 0 and 1, such as 0.01 for 1%, not {false_alarm}."
            )
        generator = parameters.generator(0 if self.random_state is None else self.random_state)
        density = self.density
        if density is None:
            density = AutoDensity(random_state=self.random_state)
        train = train_auto_density if isinstance(density, AutoDensity) else train_other_density
        trained = train(density, X, sample_weight, sampling, generator)
        size = getattr(trained.density, "n_effective_", trained.held_out.size)
        return OutlierFit(*trained, false_alarm, n_effective=size)
