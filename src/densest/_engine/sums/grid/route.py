"""A model's own grid: its patches, made when a call first needs them."""

import math

import numpy as np

from densest._engine.numbers import exp_in_place
from densest._engine.sums.grid.layout import Layout
from densest._engine.sums.grid.local_grid import GridRegion, LocalGrid
from densest._engine.sums.grid.stencil import design
from densest._engine.sums.mixture import Request, Terms
from densest._engine.tree import Once
from densest._types import Floats


class GridRoute:
    """Its methods give NaN for the queries that they refuse, and the number of those."""

    def __init__(self, terms: Terms, box: Floats | None, n_threads: int | None) -> None:
        self._terms = terms
        self._log_peak = terms.kernel.log_peak(terms.samples.shape[1])
        self._layout = Layout(terms, box, n_threads)
        self._patches: Once[list[LocalGrid]] = Once()
        self._cumulative: Once[list[LocalGrid]] = Once()

    def pays_for(self, m: int) -> bool:
        return self._layout.pays_for(m)

    def evaluate(self, request: Request) -> tuple[Floats, int]:
        queries, log, log_scale, leave_out, log_floor, n_threads = request
        if not log and abs(log_scale) >= 500:  # the scale alone is out of range
            logs, n_refused = self.evaluate(request._replace(log=True))
            return exp_in_place(logs), n_refused
        own = None if leave_out is None else self._terms.own_terms(queries, leave_out)
        patches = self._patches.get(self._build, n_threads)
        return _first_to_accept(
            patches, queries, log, self._log_peak, log_scale, own, log_floor, n_threads
        )

    def below(self, queries: Floats, n_threads: int | None) -> tuple[Floats, int]:
        patches = self._cumulative.get(self._build_cumulative, n_threads)
        return _first_to_accept(patches, queries, False, self._log_peak, 0.0, None, None, n_threads)

    def _build(self, n_threads: int | None) -> list[LocalGrid]:
        terms = self._terms
        return [
            LocalGrid(
                terms.samples, terms.weights, terms.whitening, block, terms.tolerance, n_threads
            )
            for block in self._layout.blocks
        ]

    def _build_cumulative(self, n_threads: int | None) -> list[LocalGrid]:
        terms, patches, scale = self._terms, [], self._terms.whitening[0, 0]
        for centre, box, stencil in self._layout.blocks:
            reach = math.floor(stencil.reach * stencil.spacing + 1e-9)
            # A sample beyond an end adds all or nothing, and does so too when moved to that end.
            ends = centre + box / scale
            samples = np.clip(terms.samples, *ends)
            is_moved = [[terms.samples.min() < ends[0, 0]], [terms.samples.max() > ends[1, 0]]]
            box, outwards = (ends - centre) * scale, np.array([[-1.0], [1.0]]) * (reach + 1)
            served = box + np.where(is_moved, -outwards, outwards)
            block = GridRegion(centre, box + 2 * outwards, design(stencil.spacing, reach, True))
            patches.append(
                LocalGrid(
                    samples,
                    terms.weights,
                    terms.whitening,
                    block,
                    terms.tolerance,
                    n_threads,
                    integrated=served,
                )
            )
        return patches


def _first_to_accept(
    patches: list[LocalGrid],
    queries: Floats,
    log: bool,
    log_unit: float,
    log_scale: float,
    own: Floats | None,
    log_floor: Floats | None,
    n_threads: int | None,
) -> tuple[Floats, int]:
    values, n_refused = patches[0].evaluate(
        queries, log, log_unit, log_scale, own, log_floor, n_threads
    )
    for patch in patches[1:]:
        if n_refused:
            more, _ = patch.evaluate(queries, log, log_unit, log_scale, own, log_floor, n_threads)
            n_refused = int(np.isnan(np.fmin(values, more, out=values)).sum())
    return values, n_refused
