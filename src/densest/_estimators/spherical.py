"""Kernel density estimation on the sphere."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from densest._base import methods
from densest._base.density import Density
from densest._base.estimator import fit_of, fitted
from densest._engine.numbers import box_of
from densest._fits.spherical import SphericalFit
from densest._selection.bandwidth.isotropic import isotropic_bandwidth
from densest._stats import sphere
from densest._stats.ambiguity import warn_if_ambiguous
from densest._stats.samples import Samples, read_samples
from densest._stats.sampling import Sampling
from densest._types import Data
from densest._validation import parameters, places
from densest._validation.containers import frame_names, is_frame, is_labelled
from densest._validation.names import labels_and_entries


class SphericalKDE(Density[SphericalFit]):
    """A kernel density estimate on a sphere, from rows of (latitude, longitude) in degrees.

    The kernel is von Mises-Fisher with κ = (radius / bandwidth)², and the density is per square
    of the unit of `radius`. Any longitude is accepted, and results lie in [-180, 180).

    Parameters
    ----------
    bandwidth : number or "auto"
        The kernel's standard deviation along the surface, in the unit of `radius`.
    radius : float
        The sphere's radius; by default the Earth's mean radius in kilometres.
    rtol : float
        The bound on the relative error of `pdf`, far tails included; 0 leaves rounding only.
    n_threads : int or None
        None uses the cores that the process may use.

    Attributes
    ----------
    bandwidth_ : float
        The bandwidth in use.
    n_features_in_ : int
        Always 2.
    feature_names_in_ : (2,) array
        The column names, if the data had any.
    """

    bandwidth_ = fitted[float]("bandwidth")

    def __init__(
        self,
        bandwidth: Any = "auto",
        *,
        radius: float = 6371.0088,
        rtol: float = 1e-6,
        n_threads: int | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.radius = radius
        self.rtol = rtol
        self.n_threads = n_threads

    score = methods.score
    loo_logpdf = methods.loo_logpdf
    grid = methods.grid
    levels = methods.levels
    coverage = methods.coverage
    sample = methods.sample
    modes = methods.modes

    def _make_fit(self, X: Data, sample_weight: Data, sampling: Sampling) -> SphericalFit:
        samples = _read_places(X, sample_weight, sampling)
        radius = parameters.positive(self.radius, "radius")
        rtol = parameters.fraction(self.rtol, "rtol")
        if isinstance(self.bandwidth, str):
            parameters.choice(self.bandwidth, "bandwidth rule", ("auto",))
            warn_if_ambiguous(samples)
            rows = samples.thinned()
            vectors = sphere.to_vectors(rows.points)
            bandwidth = radius * isotropic_bandwidth(vectors, rows.weights, dimension=2)
        else:
            bandwidth = parameters.positive(self.bandwidth, "bandwidth")
        if not 1e-150 <= bandwidth / radius <= 1e150:
            raise ValueError(
                f"bandwidth / radius is {bandwidth / radius}, but must lie between 1e-150 and "
                "1e150. Give both in the same unit."
            )
        return SphericalFit(
            samples.columns, samples, bandwidth, radius, rtol, n_effective=samples.effective_size
        )

    def _answer(self, X: Data, method: Callable[..., Any], *arguments: Any) -> Any:
        if is_frame(X) and len(names := frame_names(X)):
            places.check_first_name(names[0])
        elif is_labelled(X) and len(X) and fit_of(self).columns.names is None:
            places.check_first_name(labels_and_entries(X)[0][0])
        return super()._answer(X, method, *arguments)


def _read_places(X: Data, sample_weight: Data, sampling: Sampling) -> Samples:
    samples = read_samples(X, sample_weight, sampling)
    if samples.columns.count != 2:
        raise ValueError(f"X has {samples.columns.count} column(s), but {places.ORDER}.")
    if samples.columns.names is not None:
        places.check_first_name(samples.columns.names[0])
    places.check_latitudes(samples.per_input_row(samples.points, np.asarray))
    samples.points[:, 1] = sphere.wrap_longitudes(samples.points[:, 1])
    return replace(samples, box=box_of(samples.points))
