"""The sum over images pair by pair, for Gaussians that factorise over the columns with images."""

import math

import numpy as np

from densest._compiled import product_sum as compiled
from densest._engine import costs
from densest._engine.caching import cached
from densest._engine.sums.boundary.boundary import Boundary
from densest._engine.sums.boundary.images import MAX_IMAGES
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.route import Answer, Quantity, Request, Route
from densest._engine.threads import threads_for
from densest._types import Floats


class ProductRoute(Route):
    """A pair's term is a product over the columns of sums over their images.

    That costs n × m pairs, however many images the columns have together. In each column, the
    omitted images are at most `omitted_tolerance` / d of a pair's factor.
    """

    name = "product"

    def __init__(
        self, mixture: KernelMixture, boundary: Boundary, omitted_tolerance: float
    ) -> None:
        super().__init__(mixture, omitted_tolerance)
        self._boundary, self._omitted_tolerance = boundary, omitted_tolerance

    def supports(self, quantity: Quantity) -> bool:
        return quantity != Quantity.CDF and self._factorises

    @cached
    def _factorises(self) -> bool:
        """Whether the kernel is a product over the columns, of sums with few enough terms."""
        return (
            self.mixture.is_gaussian
            and not self.mixture.bandwidth.is_correlated(self._boundary.columns)
            and self._n_terms <= MAX_IMAGES
        )

    def pays(self, request: Request) -> bool:
        return True  # it gets only the queries that the image route left to it

    @property
    def cost_in_images(self) -> float:
        """The number of a query's images that take as long to sum one by one."""
        return self._query_ns / self._image_ns

    def answer(self, request: Request) -> Answer:
        queries = request.queries
        offsets = np.empty_like(queries) if request.quantity == Quantity.GRADIENT else None
        logs = self.mixture.log_peak + self._compiled.log_sums(
            queries,
            request.leave_out,
            offsets,
            1 + int(costs.PRODUCT_TASK_NS / self._query_ns),
            threads_for(len(queries) * self._query_ns),
        )
        if offsets is None:
            return Answer(request.values_from(logs))
        offsets *= -2 * math.log(2) / self.mixture.kernel.radius(self.d)
        return Answer(logs, gradients=self.mixture.bandwidth.unwhiten_gradients(offsets))

    @property
    def _families(self) -> Floats:
        """Each column's images form one evenly spaced family if it is periodic, and else two."""
        return np.where(self._boundary.is_periodic, 1.0, 2.0)

    @cached
    def _cycles(self) -> Floats:
        """For each column, how many members of a family are summed on each side of the nearest.

        Those beyond J cycles of length c add at most 2 (1 + σ / c) exp(-(J c / σ)² / 2) of it.
        """
        stds = self.mixture.bandwidth.stds * self.mixture.largest_factor
        with np.errstate(over="ignore"):
            ratios = stds / (self._families * self._boundary.widths)
            exponents = np.log(2 * (1 + ratios) * self.d / self._omitted_tolerance)
            return np.ceil(ratios * np.sqrt(2 * exponents))

    @cached
    def _n_terms(self) -> float:
        with np.errstate(over="ignore"):
            terms = self._families * np.maximum(2 * self._cycles, 1)
            return float(terms[self._boundary.columns].sum())

    @cached
    def _query_ns(self) -> float:
        return self.n * costs.product_pair_ns(self.d, self._n_terms)

    @cached
    def _image_ns(self) -> float:
        with np.errstate(over="ignore"):
            extents = np.ptp(self.mixture.box, axis=0).clip(1e-300)
            in_reach = (10 * self.mixture.bandwidth.stds / extents).clip(0, 1)
        return float(costs.image_ns(self.n, self.d, in_reach.prod()))

    @cached
    def _compiled(self) -> compiled.ProductSum:
        mixture = self.mixture
        log2_weights = np.zeros(self.n) if mixture.weights is None else np.log2(mixture.weights)
        inverse_sq_scales = np.ones(self.n)
        if mixture.factors is not None:
            log2_weights -= self.d * np.log2(mixture.factors)
            inverse_sq_scales = mixture.factors**-2.0
        return compiled.ProductSum(
            # A conditional's centres may be outside, and their images are those of the folded ones.
            self._boundary.fold(mixture.centres.copy()),
            log2_weights,
            inverse_sq_scales,
            mixture.bandwidth.packed / mixture.kernel.radius(self.d),
            self._boundary.intervals,
            self._cycles.clip(0, MAX_IMAGES).astype(np.int64),
        )
