"""The base class of the densities."""

import math
from abc import abstractmethod
from typing import Any, Self, TypeVar

import numpy as np

from densest._base.calls import CallScope
from densest._base.estimator import Estimator, fit_of
from densest._compiled import tables
from densest._fits.base import HasDensity
from densest._stats.sampling import Sampling, read_sampling
from densest._types import Data, Floats
from densest._validation.arrays import check_not_transposed
from densest._validation.containers import is_dask
from densest._validation.names import check_row_order
from densest._validation.results import checked_densities

FitType = TypeVar("FitType", bound=HasDensity, covariant=True)


class Density(Estimator[FitType]):
    """A subclass writes `_make_fit`, and lists the functions of `methods` that apply to it."""

    def fit(
        self,
        X: Data,
        y: object = None,
        sample_weight: Data = None,
        *,
        weight_kind: str | None = None,
        dependence: str | None = None,
    ) -> Self:
        """Fit to the samples `X`, of shape `(n, d)` or `(n,)`, and return the model.

        A `sample_weight` of zero drops its row. With `weight_kind="counts"`, a weight is a number
        of observations; by default weights are `"relative"`, so only their ratios matter. Give
        `dependence="serial"` where the rows are a chain or a track, or `"none"` to confirm that
        they are independent. `y` is ignored.
        """
        fit_unsupervised(self, X, sample_weight, weight_kind, dependence)
        return self

    def pdf(self, X: Data) -> Floats:
        """The density at queries of shape `(..., d)`, with shape `(...)`.

        It may underflow to 0. A density above the range of float64 is refused.
        """
        return checked_pdf(self, X, fit_of(self))

    def logpdf(self, X: Data) -> Floats:
        """The log-density, which stays finite where `pdf` underflows."""
        return self._answer(X, fit_of(self).density, True)

    def score_samples(self, X: Data) -> Floats:
        """scikit-learn's name for `logpdf`."""
        return self.logpdf(X)

    @abstractmethod
    def _make_fit(self, X: Data, sample_weight: Data, sampling: Sampling) -> FitType:
        """Check the data and the parameters, and build a fit, without changing `self`."""


def fit_unsupervised(
    model: Any, X: Data, sample_weight: Data, weight_kind: str | None, dependence: str | None
) -> None:
    """Check the arguments of a `fit` without labels, and store the result of `_make_fit`."""
    check_not_transposed(X)
    check_row_order(X, sample_weight, "sample_weight")
    with CallScope(model, "fit"):
        model._fit = model._make_fit(X, sample_weight, read_sampling(weight_kind, dependence))


def _is_finite(values: Floats) -> bool:
    return (
        math.isfinite(values.item())
        if values.size == 1
        else tables.all_finite(values.reshape(-1, 1))
    )


def checked_pdf(model: Estimator[Any], X: Data, fit: HasDensity) -> Floats:
    """The density at the queries, unless it overflows."""
    # In one column, overflow would take a spread that is itself beyond float64.
    may_overflow = fit.columns.count > 1
    if may_overflow and type(X) is not np.ndarray and is_dask(X):
        return model._answer(X, fit.density, True).map_blocks(checked_densities)
    values = model._answer(X, fit.density, False)
    if may_overflow and not _is_finite(values):
        checked_densities(model._answer(X, fit.density, True)[np.isinf(values)])
    return values
