"""One Gaussian, by maximum likelihood or under a prior."""

import math
from typing import Any, Self

import numpy as np

from densest._base.estimator import derived, public
from densest._compiled import moments
from densest._estimators.priors import (
    LEAST_SHARE,
    Estimate,
    NormalInverseWishart,
    NormalPrior,
    weak_estimate,
)
from densest._stats.components import Components, GaussianFamily, check_spread
from densest._stats.student import Student
from densest._types import Floats, Ints
from densest._validation import parameters
from densest._validation.arrays import Samples

FORMS = ("full", "diag", "spherical")
_PRIOR_REMEDY = ", or give a NormalInverseWishart prior"


@public
class Gaussian(GaussianFamily):
    """A Gaussian density: maximum likelihood, MAP, or the Bayesian posterior predictive.

    Parameters
    ----------
    covariance : {"full", "diag", "spherical"}
        Any covariance matrix, no correlations, or one variance for all columns.
    ddof : float
        The covariance divides by n - ddof: 0 is maximum likelihood, and 1 is unbiased. With
        weights, n is (Σw)² / Σw².
    prior : None, "weak", NormalPrior or NormalInverseWishart
        With a prior the fit is the MAP estimate. "weak" is a unit-free prior made from the data,
        for few rows or collinear columns.
    predictive : bool
        With a prior, give the posterior predictive density instead. Unless the data's covariance
        is known, that is Student's t.
    n_threads : int or None
        None uses every core that the process may use.

    Attributes
    ----------
    mean_ : array of shape (d,)
    covariance_ : array of shape (d, d)
        The covariance of the fitted density; infinite for Student's t with `dof_ <= 2`.
    dof_ : float
        The degrees of freedom of Student's t; infinite for a Gaussian.
    scale_ : array of shape (d, d)
        The shape matrix of Student's t; for a Gaussian, the covariance.
    """

    mean_: Floats
    covariance_: Floats
    dof_: float
    scale_: Floats

    def __init__(
        self,
        covariance: str = "full",
        *,
        ddof: float = 0,
        prior: str | NormalPrior | NormalInverseWishart | None = None,
        predictive: bool = False,
        n_threads: int | None = None,
    ) -> None:
        self.covariance = covariance
        self.ddof = ddof
        self.prior = prior
        self.predictive = predictive
        self.n_threads = n_threads

    def _fit(self, samples: Samples) -> dict[str, Any]:
        form = parameters.choice(self.covariance, "covariance", FORMS)
        predictive = parameters.flag(self.predictive, "predictive")
        ddof = parameters.number(self.ddof, "ddof")
        if not 0 <= ddof < math.inf:
            raise ValueError(f"ddof must be finite and not negative, not {self.ddof}.")
        if self.prior is None:
            if predictive:
                raise ValueError("predictive=True needs a prior; give one, such as prior='weak'.")
            return _state(_likeliest(samples, form, ddof, self._threads))
        if ddof:
            raise ValueError("ddof has no meaning under a prior; leave it at 0, or drop the prior.")
        return _state(_under_prior(samples, form, self.prior, predictive, self._threads))

    @property
    def _components(self) -> Components:
        return Components(np.zeros(1), self.mean_[None], self.scale_[None])

    def _state_of(self, components: Components) -> dict[str, Any]:
        return _state(Estimate(components.means[0], components.covariances[0], self.dof_))

    @derived
    def _student(self) -> Student:
        return Student(self._components, self.dof_)

    def _log_density(self, queries: Floats) -> Floats:
        engine = self._sum if self.dof_ == math.inf else self._student
        return engine.log_density(queries, self._threads)

    def _gradient(self, queries: Floats) -> Floats:
        if self.dof_ == math.inf:
            return super()._gradient(queries)
        return self._student.gradient(queries, self._threads)

    def _draw(self, n: int, generator: np.random.Generator) -> Floats:
        if self.dof_ == math.inf:
            return super()._draw(n, generator)
        return self._student.draw(n, generator)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return super()._tail(x, upper) if self.dof_ == math.inf else self._student.tail(x, upper)

    def _quantiles(self, shares: Floats) -> Floats:
        from scipy.special import ndtri

        if self.dof_ == math.inf:
            return self.mean_ + math.sqrt(self.scale_[0, 0]) * ndtri(shares)
        return super()._quantiles(shares)

    def _extent(self) -> Floats:
        return super()._extent() if self.dof_ == math.inf else self._student.extent()

    def _levels(self, coverage: Floats) -> Floats:
        if self.dof_ == math.inf:
            return super()._levels(coverage)
        return self._student.levels(coverage)

    def _modes(self) -> Floats:
        return self.mean_[None]

    def _conditional(self, kept: Ints, fixed: Ints, values: Floats) -> Self:
        (_, means, scales), squares = self._components.conditional(kept, fixed, values)
        dof = self.dof_ + len(fixed)
        widening = 1.0 if dof == math.inf else (self.dof_ + squares[0]) / dof
        return self._fitted_on(kept, _state(Estimate(means[0], scales[0] * widening, dof)))


def _state(estimate: Estimate) -> dict[str, Any]:
    mean, scale, dof = estimate
    covariance = scale / (1 - 2 / dof) if dof > 2 else np.full_like(scale, math.inf)
    return {"mean_": mean, "covariance_": covariance, "dof_": dof, "scale_": scale}


def _constrained(covariance: Floats, form: str) -> Floats:
    if form == "full":
        return covariance
    variances = covariance.diagonal()
    return np.diag(variances if form == "diag" else np.full(len(variances), variances.mean()))


def _likeliest(samples: Samples, form: str, ddof: float, n_threads: int | None) -> Estimate:
    mean, covariance = samples.moments(n_threads)
    check_spread(samples, covariance.diagonal(), form, _PRIOR_REMEDY)
    n, d = samples.points.shape
    if form == "full" and n <= d:
        raise ValueError(
            f"A full covariance needs more rows than columns, but X has {n} samples of positive "
            f"weight in {d} columns. If its rows are the variables, transpose it (X.T); otherwise "
            "use prior='weak' or covariance='diag'."
        )
    if form == "full" and moments.whitening(covariance, LEAST_SHARE) is None:
        index = next(
            last
            for last in range(d)
            if moments.whitening(covariance[: last + 1, : last + 1].copy(), LEAST_SHARE) is None
        )
        raise ValueError(
            f"The covariance of X is singular: {samples.column(index)} is collinear with the "
            "columns before it. Drop it, or use prior='weak' or covariance='diag'."
        )
    if ddof:
        size = samples.effective_size
        if size - ddof < 1e-9:
            raise ValueError(
                f"ddof is {ddof:g}, but must be below the (effective) number of samples, {size:g}."
            )
        covariance *= size / (size - ddof)
    return Estimate(mean, _constrained(covariance, form))


def _under_prior(
    samples: Samples, form: str, prior: Any, predictive: bool, n_threads: int | None
) -> Estimate:
    if not isinstance(prior, str | NormalPrior | NormalInverseWishart):
        raise TypeError(
            f"prior must be None, 'weak', a NormalPrior or a NormalInverseWishart, not {prior!r}."
        )
    mean, covariance = samples.moments(n_threads)
    if isinstance(prior, str):
        parameters.choice(prior, "prior", ("weak",))
        check_spread(samples, covariance.diagonal(), form, _PRIOR_REMEDY)
    estimator = weak_estimate if isinstance(prior, str) else prior._estimate
    with np.errstate(over="ignore", invalid="ignore"):
        estimate = estimator(samples.effective_size, mean, covariance, predictive)
        scale = _constrained(estimate.scale, form)
    if not np.isfinite(estimate.mean).all() or moments.whitening(scale, 1e-15) is None:
        raise ValueError(
            "The posterior's covariance is singular or beyond float64. Rescale X, or give a prior "
            "whose mean and scale are nearer to those of the data."
        )
    if form != "full" and len(mean) > 1:
        if estimate.dof < math.inf:
            raise ValueError(
                f"The predictive density under this prior needs covariance='full', not {form!r}."
            )
        if isinstance(prior, NormalPrior) and not np.allclose(scale, estimate.scale, 1e-12, 0):
            raise ValueError(
                f"A NormalPrior fixes the covariance, and this one's is not {form!r}. "
                "Use covariance='full'."
            )
    return estimate._replace(scale=scale)
