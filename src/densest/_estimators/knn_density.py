"""The k-nearest-neighbour density."""

from densest._base import methods
from densest._base.calls import CallScope
from densest._base.density import Density
from densest._base.estimator import fit_of, fitted
from densest._fits.knn_density import KNNFit
from densest._selection.neighbours import choose_density_settings
from densest._stats.ambiguity import warn_if_ambiguous
from densest._stats.samples import read_samples
from densest._stats.sampling import Sampling
from densest._types import Data, Floats, Ints
from densest._validation.arrays import read_queries


class KNNDensity(Density[KNNFit]):
    """p = k_N / (N V): the ball around a query grows until it holds k samples.

    It does not integrate to 1, so it has no `sample`, `cdf` or `score`. Each of t samples that
    are tied on the ball's surface counts (t + 1) / 2t. Where the k nearest are all copies of one
    point, at distance s from the nearest different sample, the radius is at least s / 2, V is at
    least s^d, and the whole ball counts; so rounded data gives histogram-like values.

    Parameters
    ----------
    k : int or "auto"
        The number of neighbours; "auto" is round(√N). With weights the ball still holds k rows,
        and k_N / N becomes their share of the weight.
    metric : {"euclidean", "chebyshev", "manhattan"}
        The ball's shape; "chebyshev" gives the hypercube.
    scale : None, "std" or one number for each column
        What each column is divided by before distances are taken. Densities and volumes stay in
        the data's units.
    n_threads : int or None
        None uses every core that the process may use.

    Attributes
    ----------
    k_ : int
        The number of neighbours in use.
    """

    k_ = fitted[int]("settings.k")

    def __init__(
        self,
        k: int | str = "auto",
        *,
        metric: str = "euclidean",
        scale: Data = None,
        n_threads: int | None = None,
    ) -> None:
        self.k = k
        self.metric = metric
        self.scale = scale
        self.n_threads = n_threads

    loo_logpdf = methods.loo_logpdf
    grid = methods.grid
    levels = methods.levels
    coverage = methods.coverage

    def radius(self, X: Data) -> Floats:
        """The ball's radius at each query, in the metric and after `scale`."""
        return self._answer(X, fit_of(self).radius)

    def volume(self, X: Data) -> Floats:
        """The ball's volume V at each query, in the data's units."""
        return self._answer(X, fit_of(self).volume)

    def count(self, X: Data) -> Ints:
        """The number of rows in the closed ball: k, or more where distances are tied."""
        return self._answer(X, fit_of(self).count)

    def kneighbors(self, X: Data = None) -> tuple[Floats, Ints]:
        """The distances to the k nearest samples and their rows, by distance and then by row.

        Both are `(m, k)`. Without `X`, they are those of each training row, itself left out.
        """
        fit = fit_of(self)
        with CallScope(self, "kneighbors"):
            if X is None:
                return fit.neighbours_of_samples()
            queries, shape = read_queries(X, fit.columns, type(self).__name__)
            distances, rows = fit.neighbours(queries)
        shape = (*(shape or (1,)), fit.settings.k)
        return distances.reshape(shape), rows.reshape(shape)

    def _make_fit(self, X: Data, sample_weight: Data, sampling: Sampling) -> KNNFit:
        samples = read_samples(X, sample_weight, sampling)
        settings = choose_density_settings(self.k, self.metric, self.scale, samples)
        if isinstance(self.k, str):
            warn_if_ambiguous(samples)
        return KNNFit(samples.columns, samples, settings, n_effective=samples.effective_size)
