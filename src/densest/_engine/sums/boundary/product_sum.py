"""The sum over images pair by pair, for Gaussians that factorise over the columns with images."""

import math

import numpy as np

from densest._compiled import products
from densest._engine import costs
from densest._engine.kernels import Form
from densest._engine.sums.boundary.images import MAX_IMAGES
from densest._engine.sums.bumps import Bumps
from densest._engine.threads import threads_for
from densest._engine.tree import Once
from densest._stats.domain import HIGH, LOW, PERIOD, Domain
from densest._types import Floats, Ints

TASK_NS = 1e6


class ProductSum:
    """In each column, the images left out are at most `share` / d of a pair's factor."""

    def __init__(self, bumps: Bumps, domain: Domain, share: float) -> None:
        self._bumps, self._domain = bumps, domain
        (n, d), imaged, table = bumps.points.shape, domain.imaged, domain.table
        deviations = bumps.deviations() * bumps.largest_factor()
        families = np.where(table[PERIOD] > 0, 1, 2)  # of images, each evenly spaced
        with np.errstate(over="ignore"):
            reached = (10 * bumps.deviations() / np.ptp(bumps.box, axis=0).clip(1e-300)).clip(0, 1)
            # Beyond J cycles of length c, the images add at most 2 (1 + σ / c) exp(-(J c / σ)² / 2)
            # of the nearest one.
            ratios = deviations / (families * (table[HIGH] - table[LOW]))
            counts = np.ceil(ratios * np.sqrt(2 * np.log(2 * (1 + ratios) * d / share)))
            n_terms = (families * np.maximum(2 * counts, 1))[imaged].sum()
        self.can_serve = bool(
            bumps.kernel.form == Form.GAUSSIAN
            and np.count_nonzero(bumps.covariance[imaged]) == len(imaged)
            and n_terms <= MAX_IMAGES
        )
        self._cycles = counts.clip(0, MAX_IMAGES).astype(np.int64)
        self._query_ns = n * costs.product_pair_ns(d, n_terms)
        self._image_ns = costs.image_ns(n, d, reached.prod())
        self._to_keys = bumps.whitening / bumps.kernel.radius(d)
        self._columns: Once[Floats] = Once()

    def beats(self, images_per_query: float) -> bool:
        return self.can_serve and self._query_ns < images_per_query * self._image_ns

    def logs(
        self,
        queries: Floats,
        leave_out: Ints | None,
        n_threads: int | None,
        pulls: Floats | None = None,
    ) -> Floats:
        n, d = self._bumps.points.shape
        return self._bumps.kernel.log_peak(d) + products.log_sums(
            self._columns.get(self._lay_out, n_threads),
            n,
            self._domain.table,
            self._to_keys,
            self._cycles,
            queries,
            leave_out,
            pulls,
            1 + int(TASK_NS / self._query_ns),
            threads_for(len(queries) * self._query_ns, n_threads),
        )

    def gradient(self, queries: Floats, n_threads: int | None) -> tuple[Floats, Floats]:
        pulls = np.empty_like(queries)
        logs = self.logs(queries, None, n_threads, pulls)
        return logs, np.einsum("qj,jk->qk", pulls, -2 * math.log(2) * self._to_keys)

    def _lay_out(self, _: int | None) -> Floats:
        bumps = self._bumps
        n, d = bumps.points.shape
        columns = np.zeros((d + 2, 8 * (n // 8 + 1 | 1)))
        # A conditional's centres may be outside, and their images are those of the folded ones.
        columns[:d, :n], columns[-1] = self._domain.fold(bumps.points.copy()).T, 1
        if bumps.weights is not None:
            columns[d, :n] = np.log2(bumps.weights)
        if bumps.factors is not None:
            columns[d, :n] -= d * np.log2(bumps.factors)
            columns[-1, :n] = bumps.factors**-2.0
        return columns
