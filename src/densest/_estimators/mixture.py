"""A mixture of Gaussians."""

from typing import Any

from densest._base import methods
from densest._base.density import Density
from densest._base.estimator import fit_of, fitted
from densest._base.scoring import answers_to_score, mean_log_likelihood
from densest._fits.gaussians import MixtureFit
from densest._selection.mixture.multistart import UNLIMITED, EMSettings
from densest._selection.mixture.search import bic, fit_mixture
from densest._stats.ambiguity import warn_if_ambiguous
from densest._stats.samples import read_samples
from densest._stats.sampling import Sampling
from densest._stats.weights import effective_size
from densest._types import Data, Floats, Ints
from densest._validation import parameters
from densest._validation.arrays import read_queries
from densest._validation.errors import ConvergenceWarning, own_or_sklearn, warn

FORMS = ("auto", "full", "tied", "diag", "tied_diag", "spherical")


class GaussianMixture(Density[MixtureFit]):
    """A mixture of Gaussians, fitted by EM from the best of many starts.

    No component is narrower than the data can resolve, so none collapses onto a repeated value.

    Parameters
    ----------
    n_components : int or "auto"
        "auto" chooses the count, up to 64, by BIC.
    covariance : {"auto", "full", "tied", "diag", "tied_diag", "spherical"}
        "full" gives each component a matrix, and "tied" one matrix to all. "diag" and "tied_diag"
        are the same without correlations, and "spherical" gives each component one variance.
        "auto" chooses among the first four by BIC, together with the count. With a given count it
        is "full".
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
    covariance_type_ : str
        The form of covariance that was used.
    n_components_ : int
    converged_ : bool
    n_iter_ : int
        The EM steps that the kept start took on all the rows.
    """

    weights_ = fitted[Floats]("weights")
    means_ = fitted[Floats]("components.means")
    covariances_ = fitted[Floats]("components.covariances")
    n_components_ = fitted[int]("n_components")
    covariance_type_ = fitted[str]("form")
    converged_ = fitted[bool]("converged")
    n_iter_ = fitted[int]("n_iter")

    def __init__(
        self,
        n_components: int | str = "auto",
        covariance: str = "auto",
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

    score = methods.score
    grid = methods.grid
    levels = methods.levels
    coverage = methods.coverage
    sample = methods.sample
    cdf = methods.cdf
    sf = methods.sf
    ppf = methods.ppf
    hdi = methods.hdi
    modes = methods.modes
    grad_logpdf = methods.grad_logpdf
    marginal = methods.marginal
    conditional = methods.conditional

    def predict(self, X: Data) -> Ints:
        """The index of the most probable component at each query."""
        return self._answer(X, fit_of(self).likeliest_component)

    def predict_proba(self, X: Data) -> Floats:
        """The probability of each component at queries `(..., d)`, with shape `(..., k)`."""
        return self._answer(X, fit_of(self).responsibilities)

    def bic(self, X: Data, sample_weight: Data = None) -> float:
        """The Bayesian information criterion on `X`; lower is better.

        With `sample_weight`, the sample size is (Σw)² / Σw². A `weight_kind` or `dependence` that
        `fit` was given holds here too.
        """
        fit = fit_of(self)
        logs = answers_to_score(
            self, lambda X: self._answer(X, fit.density, True), X, sample_weight
        )
        score, weights = mean_log_likelihood(logs, sample_weight)
        size = effective_size(weights, logs.size)
        if fit.sampling.has_counts or fit.sampling.is_serial:
            rows, _ = read_queries(X, fit.columns, type(self).__name__, check_finite=False)
            size = read_samples(rows, sample_weight, fit.sampling, copy=False).effective_size
        return bic(fit.form, fit.n_components, fit.columns.count, size, score)

    def _make_fit(self, X: Data, sample_weight: Data, sampling: Sampling) -> MixtureFit:
        samples = read_samples(X, sample_weight, sampling)
        count = None
        if isinstance(self.n_components, str):
            parameters.choice(self.n_components, "n_components (a count, or a rule)", ("auto",))
        else:
            count = parameters.integer(self.n_components, "n_components")
        form = parameters.choice(self.covariance, "covariance", FORMS)
        n_init = parameters.integer(self.n_init, "n_init")
        max_iter = parameters.integer(self.max_iter, "max_iter")
        tol = parameters.not_negative(self.tol, "tol")
        generator = parameters.generator(0 if self.random_state is None else self.random_state)
        settings = EMSettings(form, min(max_iter, UNLIMITED), tol, generator)
        if count is None:
            warn_if_ambiguous(samples)
        fit = fit_mixture(samples, count, n_init, settings)
        if tol > 0 and not fit.converged:
            warn(
                f"GaussianMixture did not converge in max_iter={max_iter} steps. Raise max_iter "
                "or tol, or ask for fewer components.",
                own_or_sklearn(ConvergenceWarning),
            )
        return fit
