"""A mixture of Gaussians."""

import math
import warnings
from itertools import combinations
from typing import Any

import numpy as np

from densest._base.distribution import read_generator
from densest._base.estimator import public
from densest._base.scikit_learn import ConvergenceWarning, own_or_sklearn
from densest._selection.mixture.multistart import UNLIMITED, Settings
from densest._selection.mixture.search import fit_mixture, parameter_count
from densest._stats.components import Components, GaussianFamily
from densest._stats.modes import local_maxima
from densest._types import Data, Floats, Ints
from densest._validation import parameters
from densest._validation.arrays import Samples, read_weights

FORMS = ("full", "tied", "diag", "spherical")
STARTS_PER_COMPONENT = 8
REMOTE = 100  # a squared distance, in standard deviations, that is too far to start a climb at


@public
class GaussianMixture(GaussianFamily):
    """A mixture of Gaussians, fitted by EM from the best of many starts.

    No component is narrower than the data can resolve, so none collapses onto a repeated value.

    Parameters
    ----------
    n_components : int or "auto"
        "auto" chooses the count, up to 64, by BIC.
    covariance : {"full", "tied", "diag", "spherical"}
        A matrix for each component, one matrix for all, no correlations, or one variance for each
        component.
    n_init : int
        How often the whole search for a start is repeated; the likeliest result is kept.
    max_iter : int
        The most EM steps. Reaching it without converging gives a warning.
    tol : float
        EM ends when the mean log-likelihood gains less than this over two accelerated cycles.
        0 runs exactly `max_iter` plain steps, and gives no warning.
    random_state : None, int or NumPy Generator
        Seeds the starts. None is the seed 0, so a fit is repeatable.
    n_threads : int or None
        None uses every core that the process may use. The result does not depend on it.

    Attributes
    ----------
    weights_ : array of shape (k,)
    means_ : array of shape (k, d)
        Components are ordered by the first column of their means.
    covariances_ : array of shape (k, d, d)
    n_components_ : int
    converged_ : bool
    n_iter_ : int
        The EM steps that the kept start took on all the rows.
    """

    weights_: Floats
    means_: Floats
    covariances_: Floats
    n_components_: int
    converged_: bool
    n_iter_: int
    _log_weights: Floats  # a conditional density's weights can underflow
    _form: str

    def __init__(
        self,
        n_components: int | str = "auto",
        covariance: str = "full",
        *,
        n_init: int = 1,
        max_iter: int = 500,
        tol: float = 1e-6,
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance = covariance
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_threads = n_threads

    def predict(self, X: Data) -> Ints:
        """The index of the most probable component at each query."""
        return self._answer(X, self._labels)

    def predict_proba(self, X: Data) -> Floats:
        """The probability of each component at queries `(..., d)`, with shape `(..., k)`."""
        return self._answer(X, self._shares)

    def bic(self, X: Data, sample_weight: Data = None) -> float:
        """The Bayesian information criterion on `X`; lower is better.

        With `sample_weight`, the sample size is (Σw)² / Σw².
        """
        score = self.score(X, sample_weight=sample_weight)
        size = float(np.size(X) // self.n_features_in_)
        weights = read_weights(sample_weight, int(size))
        if weights is not None:
            size = float(weights.sum() ** 2 / np.square(weights).sum())
        n_parameters = parameter_count(self._form, self.n_components_, self.n_features_in_)
        return n_parameters * math.log(size) - 2 * size * score

    def _fit(self, samples: Samples) -> dict[str, Any]:
        count = None
        if isinstance(self.n_components, str):
            parameters.choice(self.n_components, "n_components (a count, or a rule)", ("auto",))
        else:
            count = parameters.integer(self.n_components, "n_components")
        form = parameters.choice(self.covariance, "covariance", FORMS)
        n_init = parameters.integer(self.n_init, "n_init")
        max_iter = parameters.integer(self.max_iter, "max_iter")
        tol = parameters.number(self.tol, "tol")
        if not 0 <= tol < math.inf:
            raise ValueError(f"tol must be finite and not negative, not {tol}.")
        generator = read_generator(0 if self.random_state is None else self.random_state)
        settings = Settings(form, min(max_iter, UNLIMITED), tol, generator, self._threads)
        components, n_iter, converged = fit_mixture(samples, count, n_init, settings)
        if tol > 0 and not converged:
            warnings.warn(
                f"GaussianMixture did not converge in max_iter={max_iter} steps. Raise max_iter "
                "or tol, or ask for fewer components.",
                own_or_sklearn(ConvergenceWarning),
                stacklevel=4,
            )
        return _state(components, form, n_iter, converged)

    @property
    def _components(self) -> Components:
        return Components(self._log_weights, self.means_, self.covariances_)

    def _state_of(self, components: Components) -> dict[str, Any]:
        return _state(components, self._form, self.n_iter_, self.converged_)

    def _labels(self, queries: Floats) -> Ints:
        return self._sum.labels(queries, self._threads)

    def _shares(self, queries: Floats) -> Floats:
        return self._sum.shares(queries, self._threads)

    def _modes(self) -> Floats:
        # There can be more modes than components: where two narrow ones cross, or amid several.
        means, factors = self.means_, self._factors
        k, d = means.shape
        steps = np.random.default_rng(0).standard_normal((k, STARTS_PER_COMPONENT, d))
        around = means[:, None] + np.einsum("kij,ksj->ksi", factors, steps)
        starts = [*means, *around.reshape(-1, d)]
        origins = [*range(k), *np.arange(k).repeat(STARTS_PER_COMPONENT)]
        centre = (self.weights_ @ means)[None]
        if self._log_density(centre)[0] > self._log_density(means).min() - REMOTE / 2:
            starts.append(centre[0])
            origins.append(self._labels(centre)[0])
        for first, second in combinations(range(k), 2):
            both = self.covariances_[first] + self.covariances_[second]
            scales = np.sqrt(both.diagonal())
            gap = (means[second] - means[first]) / scales
            pull = np.linalg.solve(both / np.outer(scales, scales), gap)
            if np.abs(gap).max() < REMOTE and gap @ pull < REMOTE:  # the peak of their product
                starts.append(means[first] + self.covariances_[first] @ (pull / scales))
                origins.append(first)
        return local_maxima(
            lambda points: self._sum.gradient(np.ascontiguousarray(points), self._threads),
            np.array(starts),
            factors[origins],
        )


def _state(components: Components, form: str, n_iter: int, converged: bool) -> dict[str, Any]:
    return {
        "weights_": np.exp(components.log_weights),
        "means_": components.means,
        "covariances_": components.covariances,
        "n_components_": len(components.means),
        "converged_": converged,
        "n_iter_": n_iter,
        "_log_weights": components.log_weights,
        "_form": form,
    }
