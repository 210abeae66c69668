"""A fitted kernel density estimate."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from densest._engine.caching import cached
from densest._engine.kernels import KERNELS
from densest._engine.matrices import gram, interruptibly, marginal_covariance, product, variances_of
from densest._engine.numbers import box_of, exp_in_place
from densest._engine.sums.bandwidth import Bandwidth
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.planner import KernelSum
from densest._engine.sums.unbounded import unbounded_sum
from densest._fits.base import DensityFit
from densest._fits.generic import held_out_ranks, quantiles_by_inversion
from densest._fits.grid import resolvable_range
from densest._stats.covariance import SINGULAR, has_full_rank, whitening_of
from densest._stats.domain import Domain
from densest._stats.level_sets import nodes_around_kernels
from densest._stats.levels import DensityRanks
from densest._stats.samples import Samples
from densest._types import Flags, Floats, Generator, Ints
from densest._validation.results import checked_limits

# What few calls need is imported by those calls.
if TYPE_CHECKING:
    from densest._engine.sums.boundary.cdf import MixtureCdf
    from densest._stats.kernel_intervals import KernelTerms

# The standard deviations beyond which a kernel without an edge has under 1e-4 of its mass.
_VISIBLE_REACH = {"gaussian": 4.0, "exponential": 7.0}


@dataclass(frozen=True, eq=False)
class KDESettings:
    """What is chosen once for all samples."""

    covariance: Floats  # of the kernel, in kernel coordinates: (d, d), or (d,) for a diagonal
    kernel: str
    rtol: float
    domain: Domain
    adaptive: bool | str  # False, True or "tails"
    is_estimated: bool = False  # whether a rule took the covariance from the samples

    @cached
    def stds(self) -> Floats:
        return np.sqrt(variances_of(self.covariance))

    @cached
    def covariance_matrix(self) -> Floats:
        return np.diag(self.covariance) if self.covariance.ndim == 1 else self.covariance


@dataclass(frozen=True, eq=False)
class KDEFit(DensityFit):
    samples: Samples
    settings: KDESettings
    local_factors: Floats | None = None  # for each row of the input, dropped ones too

    @property
    def all_factors(self) -> Floats:
        factors = self.local_factors
        return np.ones(self.samples.n_input_rows) if factors is None else factors

    @cached
    def mixture(self) -> KernelMixture:
        samples, settings, factors = self.samples, self.settings, self.local_factors
        if factors is not None and samples.kept is not None:
            factors = factors[samples.kept]
        if factors is not None and factors.min() == factors.max() == 1:
            factors = None
        return KernelMixture(
            settings.domain.forward(samples.points),
            settings.domain.forward(samples.box),
            Bandwidth.from_covariance(settings.covariance),
            KERNELS[settings.kernel],
            samples.weights,
            factors,
        )

    def density(self, queries: Floats, log: bool) -> Floats:
        domain = self.settings.domain
        points, is_inside = domain.to_kernel_coordinates(queries)
        if domain.transformed:
            logs = self.kernel_density(points, True)
            logs += domain.log_jacobian(points)
            values = logs if log else exp_in_place(logs)
        else:
            values = self.kernel_density(points, log)
        return fill_outside(values, is_inside, -np.inf if log else 0.0)

    def kernel_density(self, points: Floats, log: bool) -> Floats:
        """The density of the kernel coordinates, at points inside the domain."""
        return self._sum.evaluate(points, log=log, log_scale=self.mixture.log_normaliser)

    def left_out_logpdf(self) -> Floats:
        points = self._folded_mixture.centres
        logs = self._sum.evaluate(
            points,
            log_scale=self.mixture.bandwidth.log_determinant,
            leave_out=np.arange(len(points)),
        )
        logs -= self.samples.log_remaining_weight()
        if self.settings.domain.transformed:
            logs += self.settings.domain.log_jacobian(points)
        return logs

    def of_rows(self, rows: Ints) -> Self:
        factors = None if self.mixture.factors is None else self.mixture.factors[rows]
        samples, settings = self.samples.of_rows(rows), self.settings
        if self._overfits_shape:
            # Transform the kernel as the samples' covariance changes, as a rule would.
            covariances = [
                each.transformed(settings.domain.forward).moments().covariance
                for each in (self.samples, samples)
            ]
            if all(map(has_full_rank, covariances)):
                # By its root, since a product of nearly singular covariances need not be one.
                whitened = product(whitening_of(covariances[0]), self.mixture.bandwidth.root)
                root = product(interruptibly(np.linalg.cholesky, covariances[1]), whitened)
                if has_full_rank(covariance := gram(root), SINGULAR):
                    settings = replace(settings, covariance=covariance)
        return replace(self, samples=samples, settings=settings, local_factors=factors)

    def rank_densities(self) -> DensityRanks:
        if not self._overfits_shape:
            return held_out_ranks(self)
        # With few rows for each column, a fold must be small or its kernel fits new rows worse.
        n, d = self.samples.effective_size, self.columns.count
        return held_out_ranks(self, n_folds=int(7 * d**1.5 / max(n * (n - d), 1) ** 0.5) + 1)

    def extent(self) -> Floats:
        return self._extent

    def default_axis(self, column: int, count: int) -> Floats:
        transform, ends = self.settings.domain.transforms[column], self._extent[:, column]
        mixture = self._folded_mixture
        found = resolvable_range(
            transform.forward(ends) if transform else ends,
            mixture.centres[:, column],
            mixture.weights,
            self.settings.stds[column],
            self.columns.count,
        )
        if found is not None:
            ends = transform.inverse(found).clip(*ends) if transform else found
        return (transform.even_nodes if transform else np.linspace)(ends[0], ends[1], count)

    def draw(self, n: int, generator: Generator) -> Floats:
        from densest._stats.draws import draw_from_mixture

        return self.settings.domain.to_data(draw_from_mixture(self.mixture, n, generator))

    def support(self) -> tuple[float, float]:
        mixture, domain = self.mixture, self.settings.domain
        low, high = domain.low[0], domain.high[0]
        if mixture.kernel.is_compact:
            low, high = domain.box_in_data(mixture.padded_box(mixture.kernel.radius(1)))[:, 0]
        return low, min(high, domain.closed_box[1, 0])

    def tail(self, x: Floats, upper: bool) -> Floats:
        domain = self.settings.domain
        if (transform := domain.transforms[0]) is None:
            return self._cdf.mass(x, upper)
        with np.errstate(all="ignore"):  # it is not used where that end is open
            from_end = transform.difference(x, (domain.high if upper else domain.low)[0])
        return self._cdf.mass(transform.forward(x), upper, from_end)

    def quantiles(self, probabilities: Floats) -> Floats:
        return quantiles_by_inversion(self, probabilities)

    def gradient(self, queries: Floats) -> Floats:
        self._require_gaussian("grad_logpdf")
        domain = self.settings.domain
        points, is_inside = domain.to_kernel_coordinates(queries)
        logs, gradients = self._sum.gradient(points)
        if logs.min(initial=0) == -np.inf:
            is_far = logs == -np.inf
            gradients[is_far] = self._gradient_beyond_overflow(points[is_far])
        domain.add_jacobian_gradient(gradients, points)
        for column, transform in domain.transformed.items():
            values = queries[:, column] if is_inside is None else queries[is_inside, column]
            gradients[:, column] = transform.slope_in_x(gradients[:, column], values)
        return fill_outside(gradients, is_inside, 0.0)

    def resolving_nodes(self) -> Floats:
        mixture, domain = self.mixture, self.settings.domain
        # The Jacobian of a logarithm moves a kernel's peak by its variance.
        shift = min(self.settings.stds[0], 40) if domain.transformed else 0
        return domain.to_data(nodes_around_kernels(mixture, 2 + shift)[:, None])[:, 0]

    def interval(self, queries: Floats, level: float) -> Floats:
        """`(m, 2)`: confidence limits for the mean of the estimate."""
        self._require_gaussian("interval")
        domain = self.settings.domain
        points, is_inside = domain.to_kernel_coordinates(queries)
        logs = self._terms.log_interval(points, self.kernel_density(points, True), level)
        logs += domain.log_jacobian(points)[:, None]
        return fill_outside(checked_limits(logs), is_inside, 0.0)

    def modes(self, min_share: float) -> Floats:
        from densest._stats.kernel_modes import modes_of

        self._require_gaussian("modes")
        domain = self.settings.domain
        return domain.to_data(modes_of(self.mixture, domain, min_share))

    def marginal(self, kept: Ints) -> Self:
        self._require_gaussian("marginal")
        settings = self._settings_of(kept, marginal_covariance(self.settings.covariance, kept))
        samples, domain = self.samples.of_columns(kept), settings.domain
        if len(kept) == 1 and domain.columns_outside(samples.box):  # the cdf needs them inside
            points = domain.to_data(domain.forward(samples.points))
            samples = replace(samples, points=points, box=box_of(points))
        factors = None if self.local_factors is None else self.local_factors.copy()
        return replace(
            self, columns=samples.columns, samples=samples, settings=settings, local_factors=factors
        )

    def conditional(self, kept: Ints, given: Ints, values: Floats) -> Self:
        from densest._engine.sums.boundary.conditional import ConditionalMixture

        self._require_gaussian("conditional")
        domain = self.settings.domain
        point, _ = domain.of_columns(given).to_kernel_coordinates(values[None])
        if not len(point):
            raise self._no_conditional_error(given, values)
        kernels = ConditionalMixture(self.mixture, domain.boundary, kept, given, point[0])
        if not len(kernels.rows):
            raise self._no_conditional_error(given, values)
        mixture = kernels.heaviest(np.arange(len(kernels.rows)))[0]
        settings = self._settings_of(kept, mixture.bandwidth.compact_covariance)
        transforms = settings.domain.transformed.items()
        if not all(each.is_representable(mixture.box[:, column]) for column, each in transforms):
            raise self._no_conditional_error(given, values)  # the centres are beyond float64
        points, columns = settings.domain.inverse(mixture.centres), self.columns.take(kept)
        samples = Samples(points, mixture.weights, box_of(points), columns)
        return type(self)(columns, samples, settings, mixture.factors)

    @cached
    def _overfits_shape(self) -> bool:
        """Whether so few rows gave the kernel's correlations that each is closer under it."""
        settings, d = self.settings, self.columns.count
        is_full = np.count_nonzero(settings.covariance) == d * d > 1
        return settings.is_estimated and is_full and self.samples.effective_size < 10 * d * d

    @cached
    def _sum(self) -> KernelSum:
        if self.settings.domain.is_plain:
            return unbounded_sum(self.mixture, self.settings.rtol)
        from densest._engine.sums.boundary.routes import bounded_sum

        return bounded_sum(self.mixture, self.settings.domain.boundary, self.settings.rtol)

    @cached
    def _terms(self) -> "KernelTerms":
        from densest._stats.kernel_intervals import KernelTerms

        samples, boundary = self.samples, self.settings.domain.boundary
        size, has_counts = samples.effective_size, samples.sampling.has_counts
        return KernelTerms(self.mixture, boundary, size, has_counts)

    @cached
    def _cdf(self) -> "MixtureCdf":
        from densest._engine.sums.boundary.cdf import MixtureCdf

        return MixtureCdf(self.mixture, self.settings.domain.boundary, self.settings.rtol)

    @cached
    def _folded_mixture(self) -> KernelMixture:
        """With its centres inside the domain; those of a conditional density may not be."""
        mixture, domain = self.mixture, self.settings.domain
        if not domain.columns_outside(self.samples.box):
            return mixture
        return mixture.with_centres(domain.boundary.fold(mixture.centres.copy()))

    @cached
    def _extent(self) -> Floats:
        mixture, domain = self._folded_mixture, self.settings.domain
        reach = _VISIBLE_REACH.get(self.settings.kernel)
        reach = reach or 1.01 * mixture.kernel.radius(self.columns.count)
        box = domain.box_in_data(mixture.padded_box(reach, least_weight=1e-6 / self.samples.n))
        return np.where(domain.period > 0, domain.closed_box, box)

    def _settings_of(self, kept: Ints, covariance: Floats) -> KDESettings:
        domain = self.settings.domain.of_columns(kept)
        return replace(self.settings, covariance=np.ascontiguousarray(covariance), domain=domain)

    def _gradient_beyond_overflow(self, points: Floats) -> Floats:
        """Where squared distances overflow, all centres act as one, with the widest kernel."""
        mixture, bandwidth = self.mixture, self.mixture.bandwidth
        with np.errstate(over="ignore", invalid="ignore"):
            is_one_point = bandwidth.whitened_extent(mixture.box[1] - mixture.box[0]).max() < 1e138
            offsets = bandwidth.whiten(points.clip(*mixture.box) - points)
            gradients = bandwidth.unwhiten_gradients(offsets) / mixture.largest_factor**2
        image_may_be_nearer = bandwidth.is_correlated(self.settings.domain.boundary.columns)
        if image_may_be_nearer or not is_one_point or np.isnan(gradients).any():
            raise ValueError(
                "X holds a point more than 1e154 bandwidths from the data, where the gradient is "
                "beyond float64. Drop the rows at which logpdf is -inf."
            )
        return gradients

    def _require_gaussian(self, call: str) -> None:
        if self.settings.kernel != "gaussian":
            raise ValueError(
                f"{call} needs kernel='gaussian', not {self.settings.kernel!r}: only that kernel "
                "is smooth everywhere and keeps its shape in fewer columns. Fit again with it; "
                "the same bandwidth smooths as much."
            )

    def _no_conditional_error(self, given: Ints, values: Floats) -> ValueError:
        pairs = zip(given, values, strict=True)
        where = ", ".join(f"{self.columns.label(column)} is {value}" for column, value in pairs)
        return ValueError(
            f"The density is 0 where {where}, so it has no conditional there. Give values that "
            "are inside the bounds, positive under log, and nearer to the data."
        )


def fill_outside(values: Floats, is_inside: Flags | None, fill: float) -> Floats:
    """Results for the queries that are inside the domain, as results for all queries."""
    if is_inside is None:
        return values
    result = np.full((len(is_inside), *values.shape[1:]), fill)
    result[is_inside] = values
    return result
