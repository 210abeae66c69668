"""The kernels of a Bayes classifier's classes, where the "auto" rule of each alone will not do.

A class cannot choose for itself with too few rows or a constant column. And with many columns, the
ratio of two densities depends more on their kernels than on their samples. Then all classes get one
kernel, chosen from all the data by how well it predicts labels that are left out.
"""

from typing import NamedTuple

import numpy as np

from densest._engine.caching import cached
from densest._engine.kernels import GAUSSIAN, Kernel
from densest._engine.sums.boundary.images import nears_image_limit
from densest._fits.bayes_classifier import Calibration
from densest._selection.bandwidth.reference import scott_factor
from densest._selection.classifier.calibration import choose_calibration
from densest._selection.classifier.left_out import LeftOutRows
from densest._selection.classifier.pooled_covariance import PooledShapes
from densest._selection.kde import choose_covariance
from densest._stats.domain import Domain
from densest._stats.samples import Samples
from densest._types import Floats, Ints

# The classes' own bandwidths decide about as well as any on up to this many columns, if each column
# has more than this many values. The search for a shared kernel is then not worth its time.
FEW_COLUMNS = 3
FEW_VALUES = 10
OCTAVES = (0, -1, 1, -2, -3, -4)  # of bandwidth, from Scott's; of equal scores, the first wins


class Smoothing(NamedTuple):
    """The user's changes to the kernels that are chosen here."""

    kernel: Kernel = GAUSSIAN
    adjust: float = 1.0


UNCHANGED = Smoothing()


class ClassKernels(NamedTuple):
    covariances: list[Floats] | None  # None where each class can be left to its own rule
    calibration: Calibration | None = None


def choose_class_kernels(
    samples: Samples, codes: Ints, rows: list[Ints], domain: Domain, supervised: Smoothing | None
) -> ClassKernels:
    """`rows` lists each class's rows, and `domain` holds the bounds.

    Unless `supervised`, a shared kernel is tried only if some class cannot choose for itself, and
    there is no calibration.
    """
    is_constant = samples.constant_columns()
    varying = np.flatnonzero(~is_constant)
    stds = np.minimum(constant_column_stds(samples), domain.boundary.widths / 10)
    covariances = [np.diag(stds**2) for _ in rows]
    if not len(varying):
        return ClassKernels(covariances)
    if is_constant.any():
        samples, domain = samples.of_columns(varying), domain.of_columns(varying)
    classes = [samples.of_rows(members) for members in rows]
    can_choose = [_can_choose(each) for each in classes]
    if supervised is None and all(can_choose) and not is_constant.any():
        return ClassKernels(None)

    own = [
        choose_covariance("auto", 1.0, False, each, domain) if can else None
        for each, can in zip(classes, can_choose, strict=True)
    ]
    chosen, calibration = [each for each in own if each is not None], None
    if supervised is not None or not all(can_choose):
        search = _KernelSearch(samples, codes, domain, own)
        best, logs = search.best()
        chosen = search.covariances(best)
        if supervised is not None:
            if supervised != UNCHANGED:
                logs = search.log_densities(best, supervised)
            calibration = choose_calibration(search.left_out, logs)
    for covariance, block in zip(covariances, chosen, strict=True):
        covariance[np.ix_(varying, varying)] = block
    return ClassKernels(covariances, calibration)


def constant_column_stds(samples: Samples) -> Floats:
    """The width that every class gives a column if it is constant: far more than its rounding."""
    return np.clip(1e-9 * np.abs(samples.box[1]), 1, 1e150)


def _can_choose(samples: Samples) -> bool:
    has_enough_rows = samples.effective_size >= 2 * samples.columns.count + 3
    return has_enough_rows and not samples.constant_columns().any()


def _is_narrow_and_continuous(points: Floats) -> bool:
    return points.shape[1] <= FEW_COLUMNS and all(len(np.unique(x)) > FEW_VALUES for x in points.T)


class _Candidate(NamedTuple):
    own: list[Floats | None]  # each class's kernel, or None for the shared one
    shape: int = 0  # the shared kernel's position among the `PooledShapes`
    octaves: int = 0


class _KernelSearch:
    """`own` holds the classes' own kernels, with None where a class needs the shared one."""

    def __init__(
        self, samples: Samples, codes: Ints, domain: Domain, own: list[Floats | None]
    ) -> None:
        self._samples, self._boundary, self._own = samples, domain.boundary, own
        self._scott = scott_factor(samples.effective_size, samples.columns.count) ** 2
        self.left_out = LeftOutRows(samples, codes)

    def best(self) -> tuple[_Candidate, Floats]:
        """The kernels with the least leave-one-out Brier score, and their `log_densities`."""
        has_own = [each is not None for each in self._own]
        if all(has_own) and _is_narrow_and_continuous(self.left_out.samples.points):
            return _Candidate(self._own), self.log_densities(_Candidate(self._own))
        # A shape flatters the rows that it was fitted to. That hardly moves its best width.
        tried = [
            min(
                (_Candidate([None] * len(has_own), shape, octaves) for octaves in OCTAVES),
                key=lambda each: self._score(self.left_out.log_densities(self.covariances(each))),
            )
            for shape in range(len(self._shapes.candidates()))
        ]
        scored = [(each, self.log_densities(each)) for each in tried]
        best = min(scored, key=lambda pair: self._score(pair[1]))
        if not any(has_own):
            return best
        own = best[0]._replace(own=self._own)
        return min([(own, self.log_densities(own)), best], key=lambda pair: self._score(pair[1]))

    def covariances(self, candidate: _Candidate, without_fold: int = -1) -> list[Floats]:
        own = [each for each in candidate.own if each is not None]
        if len(own) == len(candidate.own):
            return own
        shape = self._shapes.candidates(without_fold)[candidate.shape]
        shared = shape * (self._scott * 4.0**candidate.octaves)
        if nears_image_limit(shared, self._samples.points, self._boundary):
            shared = np.diag(shared.diagonal())
        return [shared if each is None else each for each in candidate.own]

    def log_densities(self, candidate: _Candidate, smoothing: Smoothing = UNCHANGED) -> Floats:
        """At the validation rows, under kernels whose shape has not seen those rows' labels."""
        rows = self.left_out.rows
        has_shared = any(each is None for each in candidate.own)
        folds = self._shapes.folds[rows] if has_shared else np.zeros_like(rows)
        logs = np.empty((len(candidate.own), len(rows)))
        for fold in np.unique(folds).tolist():
            part, covariances = np.flatnonzero(folds == fold), self.covariances(candidate, fold)
            logs[:, part] = self.left_out.log_densities(covariances, *smoothing, part)
        return logs

    @cached
    def _shapes(self) -> PooledShapes:
        return PooledShapes(self.left_out.samples, self.left_out.codes)

    def _score(self, log_densities: Floats) -> float:
        # Rounded, so that the sums' errors do not choose between kernels that separate alike.
        return round(self.left_out.brier_score(log_densities), 5)
