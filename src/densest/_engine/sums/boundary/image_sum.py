"""A kernel sum added up over the mirrored and shifted images of each query."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from densest._compiled import images as compiled
from densest._engine import costs
from densest._engine.kernels import Form
from densest._engine.numbers import exp_in_place
from densest._engine.sums.boundary.conditional import ConditionalMixture
from densest._engine.sums.boundary.images import (
    MAX_IMAGES,
    ImageFinder,
    Images,
    too_many_images_error,
)
from densest._engine.sums.boundary.product_sum import ProductSum
from densest._engine.sums.bumps import Bumps
from densest._engine.sums.planner import KernelSum
from densest._stats.domain import HIGH, LOW, Domain
from densest._types import Floats, Ints

ROUNDING = 1e-15


class ImageSum:
    """`evaluate` and `gradient` of `KernelSum`, for queries inside a domain that has images.

    A third of `rtol` goes to the engine's relative error, a third to its floors at the images,
    and a tenth to the images left out.
    """

    def __init__(self, bumps: Bumps, domain: Domain, rtol: float) -> None:
        self.bumps, self.domain, self.rtol = bumps, domain, rtol
        self.plain = bumps.kernel_sum(rtol / 3)
        self.left_out_share = max(rtol / 10, ROUNDING)
        self.lattice = ImageFinder(bumps, domain, self.left_out_share)

    @cached_property
    def product(self) -> ProductSum:
        return ProductSum(self.bumps, self.domain, self.left_out_share)

    def evaluate(
        self,
        queries: Floats,
        *,
        log: bool = True,
        log_scale: float = 0.0,
        leave_out: Ints | None = None,
        n_threads: int | None = None,
    ) -> Floats:
        totals = self.plain.evaluate(
            queries, log=log, log_scale=log_scale, leave_out=leave_out, n_threads=n_threads
        )
        for slab in self._slabs(queries, totals, log, log_scale):
            if isinstance(slab, slice):
                skips = None if leave_out is None else leave_out[slab]
                logs = log_scale + self.product.logs(queries[slab], skips, n_threads)
                totals[slab] = logs if log else exp_in_place(logs)
                continue
            if len(slab.points):
                terms = self.plain.evaluate(
                    slab.points,
                    log=log,
                    log_scale=log_scale,
                    leave_out=None if leave_out is None else leave_out[slab.owners],
                    log_floor=slab.log_floors,
                    n_threads=n_threads,
                )
                compiled.add(totals, slab.owners, terms, log)
            if slab.is_stuck:
                left_out = -1 if leave_out is None else leave_out[slab.stop]
                total = log_scale + self._far_log_sum(queries[slab.stop], left_out, n_threads)
                totals[slab.stop] = total if log else np.exp(total)
        return totals

    def gradient(self, queries: Floats, n_threads: int | None = None) -> tuple[Floats, Floats]:
        totals, slopes = self.plain.gradient(queries, n_threads)
        for slab in self._slabs(queries, totals, True, 0.0):
            if isinstance(slab, slice):
                totals[slab], slopes[slab] = self.product.gradient(queries[slab], n_threads)
            elif slab.is_stuck:
                raise too_many_images_error()
            elif len(slab.points):
                terms, image_slopes = self.plain.gradient(slab.points, n_threads)
                firsts = np.flatnonzero(np.diff(slab.owners, prepend=-1))
                rows = slab.owners[firsts]
                own = totals[rows]
                compiled.add(totals, slab.owners, terms, True)
                mirrored = _weighted(terms, totals[slab.owners], image_slopes * slab.signs)
                slopes[rows] = _weighted(own, totals[rows], slopes[rows])
                slopes[rows] += np.add.reduceat(mirrored, firsts)
        return totals, slopes

    def _slabs(
        self, queries: Floats, totals: Floats, log: bool, log_scale: float
    ) -> Iterator[Images | slice]:
        """The queries in turn: their images, or their rows if those are so many that pairs win."""
        start = run = 0
        while start < len(queries):
            images = self.lattice.find(queries, totals, log, log_scale, start)
            rows = images.stop + images.is_stuck - start
            each = (len(images.points) + images.is_stuck * MAX_IMAGES) / rows
            if each > costs.FEW_IMAGES and self.product.beats(each):
                # Listing them was a waste, so the longer this goes on, the less often we look.
                rows = run = max(rows, 4 * run)
                yield slice(start, start + rows)
            elif images.is_stuck and self.product.can_serve:
                run = 0
                yield images._replace(is_stuck=False)
                yield slice(images.stop, images.stop + 1)
            else:
                run = 0
                yield images
            start += rows

    def _far_log_sum(self, query: Floats, left_out: int, n_threads: int | None) -> float:
        """The sum at a query that is so far out in an open column that the lattice's bound,
        which does not see that distance, asks for too many images. Cutting the bumps there first
        takes the distance out.
        """
        is_closed = self.domain.table[HIGH] - self.domain.table[LOW] < np.inf
        if self.bumps.kernel.form != Form.GAUSSIAN or is_closed.all() or not is_closed.any():
            raise too_many_images_error()
        kept, fixed = np.flatnonzero(is_closed), np.flatnonzero(~is_closed)
        cuts = ConditionalMixture(self.bumps, self.domain, kept, fixed, query[fixed])
        total, among = -math.inf, np.flatnonzero(cuts.rows != left_out)
        # No cut of weight 1 adds more than this: e^40 covers the images and the factors of each.
        log_most = math.log(len(among) + 1) + 40 * len(kept)
        while len(among) and cuts.log_weights[among].max() - total > math.log(ROUNDING) - log_most:
            bumps, log_unit, among = cuts.heaviest(among)
            part = ImageSum(bumps, cuts.domain, self.rtol)
            term = part.evaluate(query[None, kept].copy(), n_threads=n_threads)[0]
            total = np.logaddexp(total, log_unit + term)
        return total


def sum_over(bumps: Bumps, domain: Domain, rtol: float) -> KernelSum | ImageSum:
    """The kernel sum of the bumps, over images if the domain has any."""
    return ImageSum(bumps, domain, rtol) if len(domain.imaged) else bumps.kernel_sum(rtol)


def _weighted(log_terms: Floats, log_totals: Floats, slopes: Floats) -> Floats:
    """Each slope times its term's share of the total; a term of 0 has no say."""
    with np.errstate(invalid="ignore"):
        shares = np.exp(log_terms - log_totals)[:, None]
        return np.where(shares > 0, shares * slopes, 0.0)
