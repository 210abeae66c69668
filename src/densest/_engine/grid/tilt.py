"""Grids for crowds of queries that the model's own grid refused, such as those in the tails.

For any shift t, exp(-|q - x|²/2) is exp(-|q - t - x|²/2) times a factor in x and a factor in q.
Moving a crowd onto the samples that dominate its sums, and folding the first factor into their
weights, turns a tail into the bulk of another sum.
"""

import math

import numpy as np

from densest._engine import costs
from densest._engine.grid.layout import Fineness, fineness
from densest._engine.grid.patch import Block, Patch
from densest._engine.grid.stencil import design
from densest._engine.terms import EPSILON, Terms
from densest._engine.tree_sum import TreeSum
from densest._types import Floats, Ints

_KEY = math.sqrt(2 * math.log(2))  # the tree's unit of length, in standard deviations


def tilted_logs(
    terms: Terms,
    tree: TreeSum,
    queries: Floats,
    own: Floats | None,
    log_floor: Floats | None,
    n_threads: int | None,
) -> Floats:
    """log(S - own), or NaN for the queries that are left to the tree."""
    n, d = terms.samples.shape
    logs = np.full(len(queries), np.nan)
    fine = fineness(terms.tolerance, d, n, costs.LEVELS[d][0])
    crowds = tree.index.grow(
        queries, costs.LEAST_CROWD, n_threads, costs.crowd_width(d, fine.valid) / _KEY
    )
    starts, stops, boxes, _ = crowds.leaves()
    is_crowd = (stops - starts > costs.LEAST_CROWD) & (
        np.abs(boxes).max(axis=(1, 2)) < tree.largest_key
    )
    if not is_crowd.any():
        return logs
    starts, stops, boxes = starts[is_crowd], stops[is_crowd], boxes[is_crowd] * _KEY
    middles = boxes.mean(axis=1)
    to_data = np.linalg.inv(terms.whitening)
    probes, slopes = tree.gradient(
        np.einsum("qk,jk->qj", middles, to_data) + tree.centre, n_threads
    )
    shifts = -np.einsum("qk,kj->qj", slopes, to_data)
    # The tilted sum at a crowd's middle, in units of the heaviest sample's peak.
    log_sums = probes - tree.log_unit + (shifts**2).sum(axis=1) / 2
    direct_ns = (stops - starts) * costs.crowd_query_ns(
        d, log_sums - math.log(tree.masses[0] / n), n
    )

    leaves = tree.index.tree.leaves()
    for crowd in np.flatnonzero(direct_ns > costs.CROWD_NS[d]):
        shift, half = shifts[crowd], boxes[crowd, 1] - middles[crowd]
        patch = _tilted_patch(
            terms,
            tree,
            leaves,
            middles[crowd] - shift,
            shift,
            half,
            log_sums[crowd],
            fine,
            n_threads,
        )
        if patch is None:
            continue
        rows = crowds.order[starts[crowd] : stops[crowd]]
        moved = (
            np.ascontiguousarray(crowds.keys()[:, starts[crowd] : stops[crowd]].T) * _KEY
            - middles[crowd]
        )
        log_units = (tree.log_unit + log_sums[crowd] - shift @ shift / 2) - np.einsum(
            "qj,j->q", moved, shift
        )
        with np.errstate(over="ignore", divide="ignore"):
            tilted_own = (
                None
                if own is None
                else np.exp(np.log(own[rows]) + terms.kernel.log_peak(d) - log_units)
            )
        floors = None if log_floor is None else log_floor[rows] - log_units
        logs[rows] = (
            patch.evaluate(moved, True, 0.0, 0.0, tilted_own, floors, n_threads)[0] + log_units
        )
    return logs


def _tilted_patch(
    terms: Terms,
    tree: TreeSum,
    leaves: tuple[Ints, Ints, Floats, Ints],
    mean: Floats,
    shift: Floats,
    half: Floats,
    log_sum: float,
    fine: Fineness,
    n_threads: int | None,
) -> Patch | None:
    """A patch of the samples relative to `mean`, for queries within `half` of it."""
    starts, stops, boxes, nodes = leaves
    # Each leaf's largest tilted term at any of the queries, column by column.
    exponents = np.log(tree.masses[nodes]) - log_sum
    for axis, (pull, room) in enumerate(zip(shift, half, strict=True)):
        low, high = (
            np.clip(boxes[:, side, axis], -1e100, 1e100) * _KEY - mean[axis] for side in (0, 1)
        )
        best = np.clip(pull + math.copysign(room, pull), low, high)
        exponents += pull * best - np.maximum(np.abs(best) - room, 0) ** 2 / 2
    # By Jensen's inequality, no query's sum is below exp(-|half|² / 2).
    matters = exponents > math.log(terms.tolerance / (16 * len(nodes))) - half @ half / 2
    positions = tree.index.positions_in(starts[matters], stops[matters])
    samples = np.ascontiguousarray(tree.index.tree.keys()[:, positions].T) * _KEY - mean
    log_weights = np.einsum("nj,j->n", samples, shift) - log_sum
    if tree.depths is not None:
        log_weights -= tree.depths[positions] * math.log(2)
    # The keys' rounding is multiplied by the shift. Weights far above the sum would drown it.
    moved = 8 * EPSILON * np.abs(shift).sum() * (np.abs(mean) + np.abs(shift) + fine.reach).max()
    if not len(samples) or moved > terms.tolerance / 16 or log_weights.max() > 600:
        return None
    reach = half + fine.reach + 2 * fine.spacing
    low = np.clip(boxes[matters, 0].min(axis=0) * _KEY - mean, -reach, -half)
    high = np.clip(boxes[matters, 1].max(axis=0) * _KEY - mean, half, reach)
    box = np.array([low - fine.spacing, high + fine.spacing])
    block = Block(np.zeros_like(mean), box, design(fine.spacing, fine.reach))
    omitted = 1.01 * float(np.exp(exponents[~matters]).sum())
    identity = np.eye(len(mean))
    return Patch(
        samples, np.exp(log_weights), identity, block, terms.tolerance * 3 / 4, n_threads, omitted
    )
