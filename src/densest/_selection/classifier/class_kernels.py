"""The kernels of a Bayes classifier's classes, where the "auto" rule of each alone will not do.

A class cannot choose for itself with too few rows or a constant column. And with many columns, the
ratio of two densities depends more on their kernels than on their samples. Then all classes get one
kernel, chosen from all the data by how well it predicts labels that are left out.
"""

import numpy as np

from densest._engine.sums.boundary.boundary import Boundary
from densest._engine.sums.boundary.images import nears_image_limit
from densest._selection.bandwidth.reference import scott_factor
from densest._selection.classifier.brier import LeaveOneOutScorer
from densest._selection.classifier.pooled_covariance import candidate_covariances
from densest._selection.kde import choose_covariance
from densest._stats.domain import Domain
from densest._stats.duplicates import group_equal_rows
from densest._stats.repeats import may_have_repeats
from densest._stats.samples import Samples
from densest._stats.subsample import systematic_sample
from densest._stats.weights import weight_by_group
from densest._types import Floats, Ints

# Up to this many columns, the classes' own bandwidths decide about as well as any.
FEW_COLUMNS = 3
SEARCH_ROWS = 10_000  # the search for a shared kernel sums over at most this many rows


def class_covariances(
    samples: Samples, codes: Ints, rows: list[Ints], domain: Domain, may_share: bool
) -> list[Floats] | None:
    """Each class's kernel covariance, or None where each can be left to its own rule.

    `rows` lists each class's rows, and `domain` holds the bounds. Without `may_share`, a shared
    kernel is tried only if some class cannot choose for itself.
    """
    is_constant = samples.constant_columns()
    varying = np.flatnonzero(~is_constant)
    # A constant column gets the same kernel in every class, far wider than its rounding.
    stds = np.minimum(np.clip(1e-9 * np.abs(samples.box[1]), 1, 1e150), domain.boundary.widths / 10)
    covariances = [np.diag(stds**2) for _ in rows]
    if not len(varying):
        return covariances
    if is_constant.any():
        samples, domain = samples.of_columns(varying), domain.of_columns(varying)
    classes = [samples.of_rows(members) for members in rows]
    can_choose = [_can_choose(each) for each in classes]
    tries_shared = not all(can_choose) or (may_share and len(varying) > FEW_COLUMNS)
    if not tries_shared and not is_constant.any():
        return None

    shared = _shared_covariance(samples, codes, domain.boundary) if tries_shared else None
    chosen = [
        choose_covariance("auto", 1.0, False, each, domain) if can or shared is None else shared
        for each, can in zip(classes, can_choose, strict=True)
    ]
    if shared is not None and any(can_choose):
        all_shared = [shared] * len(rows)
        if LeaveOneOutScorer(samples, codes).prefers(all_shared, chosen):
            chosen = all_shared
    for covariance, block in zip(covariances, chosen, strict=True):
        covariance[np.ix_(varying, varying)] = block
    return covariances


def _can_choose(samples: Samples) -> bool:
    has_enough_rows = samples.effective_size >= 2 * samples.columns.count + 3
    return has_enough_rows and not samples.constant_columns().any()


def _shared_covariance(samples: Samples, codes: Ints, boundary: Boundary) -> Floats:
    """The shape and scale with the least leave-one-out Brier score."""
    shapes, d, shrink = candidate_covariances(samples, codes), samples.columns.count, 1.0
    if samples.n > SEARCH_ROWS:
        full_size, (rows, weights) = (
            samples.effective_size,
            systematic_sample(samples, codes, SEARCH_ROWS),
        )
        samples, codes = Samples.of(samples.points[rows], weights, samples.columns), codes[rows]
        shrink = scott_factor(max(full_size / samples.effective_size, 1), d) ** 2
    scorer = LeaveOneOutScorer(*_merge_repeats(samples, codes))
    scott = scott_factor(samples.effective_size, d) ** 2

    def covariance_at(shape: Floats, octaves: float) -> Floats:
        covariance = shape * (scott * 4**octaves)
        if nears_image_limit(covariance, samples.points, boundary):
            return np.diag(covariance.diagonal())
        return covariance

    def loss(shape: Floats, octaves: float) -> float:
        # Well-separated classes score 0 under any narrow kernel. So each octave away from Scott's
        # rule costs a twentieth of one wrong decision.
        scores = scorer.scores([covariance_at(shape, octaves)] * scorer.n_classes)
        return float(np.sum(scorer.weights * scores)) + abs(octaves) * 0.1 / len(scores)

    tried = []
    for index, shape in enumerate(shapes):
        losses = {float(octaves): loss(shape, octaves) for octaves in range(-4, 3)}
        best = min(losses, key=losses.__getitem__)
        losses |= {octaves: loss(shape, octaves) for octaves in (best - 0.5, best + 0.5)}
        # Rounded, so that the last bits do not choose between shapes that are the same.
        tried += [(round(value, 9), index, octaves) for octaves, value in losses.items()]
    _, index, best = min(tried)
    return covariance_at(shapes[index], best) * shrink


def _merge_repeats(samples: Samples, codes: Ints) -> tuple[Samples, Ints]:
    """Repeats, as from resampling, would make leave-one-out favour the narrowest kernel."""
    if not may_have_repeats(samples.points):
        return samples, codes
    labels, rows = group_equal_rows(np.column_stack([samples.points, codes]))
    weights = weight_by_group(labels, samples.weights)
    return Samples.of(samples.points[rows], weights, samples.columns), codes[rows]
