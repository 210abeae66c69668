"""The method of images: an unbounded sum, added up over each query's reflections and shifts."""

import numpy as np

from densest._compiled import images as compiled
from densest._compiled.records import ImageBatch
from densest._engine import costs
from densest._engine.sums.boundary.boundary import Boundary
from densest._engine.sums.boundary.images import BATCH_VALUES, MAX_IMAGES, ImageFinder
from densest._engine.sums.boundary.product_sum import ProductRoute
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.route import NO_ROWS, Answer, Quantity, Request, Route, weighted_gradients
from densest._engine.sums.unbounded import unbounded_sum


class ImageRoute(Route):
    """Leaves unresolved the queries with too many images, or so many that `product` is quicker.

    Three errors add up to less than `rtol` of a query's total:

    - rtol/3, because each sum, at the query or at an image, has that relative error.
    - rtol/3, because the sum at each of N images may instead be off by rtol/3 of its *floor*: the
      sum at the query over N. So an image that adds next to nothing takes next to no work.
    - rtol/10, for the distant images that are left out.
    """

    name = "images"

    def __init__(self, mixture: KernelMixture, boundary: Boundary, rtol: float) -> None:
        super().__init__(mixture, rtol)
        omitted_tolerance = max(rtol / 10, 1e-15)
        self._unbounded = unbounded_sum(mixture, rtol / 3)
        self._finder = ImageFinder(mixture, boundary, omitted_tolerance)
        self.product = ProductRoute(mixture, boundary, omitted_tolerance)

    def supports(self, quantity: Quantity) -> bool:
        return quantity != Quantity.CDF

    def pays(self, request: Request) -> bool:
        return True  # the cost shows only as the images are listed

    def answer(self, request: Request) -> Answer:
        queries, m = request.queries, len(request.queries)
        answer = self._unbounded.answer(request)
        unresolved, start, n_skipped = [NO_ROWS], 0, 0
        limit = self._image_limit(request.quantity)
        while start < m:
            batch = self._finder.find(
                queries, answer.values, request.log, request.log_scale, start, limit
            )
            over_limit = np.array([batch.stop]) if batch.hit_limit else NO_ROWS
            n_rows = batch.stop - start + len(over_limit)
            n_images = len(batch.points) + limit * len(over_limit)
            if self._product_is_quicker(request.quantity, n_images / n_rows):
                # Listing them was wasted, so the longer this goes on, the more rows are skipped.
                n_rows = n_skipped = max(n_rows, 4 * n_skipped)
                unresolved.append(np.arange(start, min(start + n_rows, m)))
            else:
                n_skipped = 0
                if len(batch.points):
                    self._add_images(answer, request, batch)
                unresolved.append(over_limit)
            start += n_rows
        return answer._replace(unresolved=np.concatenate(unresolved))

    def _image_limit(self, quantity: Quantity) -> int:
        """The most images to list for a query. In many columns, `MAX_IMAGES` take gigabytes."""
        in_one_batch = BATCH_VALUES // self.d
        if in_one_batch >= MAX_IMAGES or not self.product.supports(quantity):
            return MAX_IMAGES
        return int(min(in_one_batch + self.product.cost_in_images, MAX_IMAGES))

    def _product_is_quicker(self, quantity: Quantity, images_per_query: float) -> bool:
        return (
            images_per_query > costs.FEW_IMAGES
            and self.product.supports(quantity)
            and images_per_query > self.product.cost_in_images
        )

    def _add_images(self, answer: Answer, request: Request, batch: ImageBatch) -> None:
        totals, gradients, query_rows = answer.values, answer.gradients, batch.query_rows
        if gradients is None:
            leave_out = None if request.leave_out is None else request.leave_out[query_rows]
            at_images = request._replace(
                queries=batch.points, leave_out=leave_out, log_floor=batch.log_floors
            )
            compiled.add_terms(
                totals, query_rows, self._unbounded.answer(at_images).values, request.log
            )
            return
        # The gradient of a sum's logarithm is the mean of its terms' gradients, weighted by them.
        logs, image_gradients = self._unbounded.gradient(batch.points)
        firsts = np.flatnonzero(np.diff(query_rows, prepend=-1))
        rows = query_rows[firsts]
        earlier = totals[rows]
        compiled.add_terms(totals, query_rows, logs, True)
        gradients[rows] = weighted_gradients(earlier, totals[rows], gradients[rows])
        reflected = weighted_gradients(logs, totals[query_rows], image_gradients * batch.signs)
        gradients[rows] += np.add.reduceat(reflected, firsts)
