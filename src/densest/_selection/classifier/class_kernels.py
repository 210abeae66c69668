"""The kernels of a Bayes classifier's classes, where the "auto" rule of each alone will not do.

A class cannot choose for itself with too few rows or a constant column. And with many columns,
the ratio of two densities depends more on their kernels than on their samples. Then the classes
share one kernel, chosen from all the data by how well it predicts labels that are left out.
"""

import math

import numpy as np

from densest._base.classifier import systematic_sample, weight_by_code
from densest._compiled import moments
from densest._engine.kernels import KERNELS
from densest._engine.sums.planner import KernelSum
from densest._selection.classifier.pooled_covariance import shared_shapes
from densest._selection.smoothing import read_covariance
from densest._stats.domain import HIGH, LOW, Domain
from densest._types import Floats, Ints
from densest._validation.arrays import Samples, read_samples

# Up to this many columns, the classes' own bandwidths decide about as well as any.
FEW_COLUMNS = 3
# The search for a shared kernel sums over at most this many rows, and predicts at most this many.
SEARCH_ROWS = 10_000
VALIDATION_ROWS = 1000
# A column with this many values is fine enough that equal rows can be taken as copies.
MANY_VALUES = 50
# Where m columns have two bounds, a kernel's deviation is at most this / m of their distance.
# A wider one has too many mirror images to sum.
WIDEST_IN_BOUNDS = 1.5


def class_covariances(
    samples: Samples,
    codes: Ints,
    rows: list[Ints],
    domain: Domain,
    may_share: bool,
    n_threads: int | None,
) -> list[Floats] | None:
    """Each class's kernel covariance, or None where each can be left to its own rule.

    `rows` lists each class's rows, and `domain` holds the bounds. Without `may_share`, a shared
    kernel is tried only if some class cannot choose for itself.
    """
    is_constant = samples.constant_columns()
    varying = np.flatnonzero(~is_constant).tolist()
    # A constant column gets the same kernel in every class, far wider than its rounding.
    deviations = np.clip(1e-9 * np.abs(samples.box[1]), 1, 1e150)
    widths = domain.table[HIGH] - domain.table[LOW]
    widest = widths * (WIDEST_IN_BOUNDS / max(np.isfinite(widths).sum(), 1))
    covariances = [np.diag(np.minimum(deviations, widest) ** 2) for _ in rows]
    if not varying:
        return covariances
    if is_constant.any():
        samples, domain = samples.of_columns(varying), domain.of_columns(np.array(varying))
    members = [_rows(samples, indices) for indices in rows]
    can_choose = [_can_choose(member) for member in members]
    is_contest = not all(can_choose) or (may_share and len(varying) > FEW_COLUMNS)
    if not is_contest and not is_constant.any():
        return None
    shared = None
    if is_contest:
        shared = _shared_covariance(samples, codes, widest[varying], n_threads)
    chosen = [
        read_covariance("auto", 1.0, member, domain, n_threads, None)
        if can or shared is None
        else shared
        for member, can in zip(members, can_choose, strict=True)
    ]
    if shared is not None and any(can_choose):
        trial = LeaveOneOutScorer(samples, codes, n_threads)
        if trial.prefers([shared] * len(rows), chosen):
            chosen = [shared] * len(rows)
    for covariance, block in zip(covariances, chosen, strict=True):
        covariance[np.ix_(varying, varying)] = block
    return covariances


def _can_choose(member: Samples) -> bool:
    d = member.points.shape[1]
    return member.effective_size >= 2 * d + 3 and not member.constant_columns().any()


def _rows(samples: Samples, rows: Ints, weights: Floats | None = None) -> Samples:
    if weights is None and samples.weights is not None:
        weights = samples.weights[rows]
    part = read_samples(samples.points.take(rows, axis=0), weights)
    part.names = samples.names
    return part


def _shared_covariance(
    samples: Samples, codes: Ints, widest: Floats, n_threads: int | None
) -> Floats:
    """The shape and scale with the least leave-one-out Brier score, no wider than `widest`."""
    full_size, d = samples.effective_size, samples.points.shape[1]
    shapes = shared_shapes(samples, codes)
    shrink = 1.0
    if len(codes) > SEARCH_ROWS:
        rows, shares = systematic_sample(samples, codes, SEARCH_ROWS)
        samples, codes = _rows(samples, rows, shares), codes[rows]
        shrink = min(samples.effective_size / full_size, 1) ** (2 / (d + 4))
    trial = LeaveOneOutScorer(*_without_copies(samples, codes), n_threads)
    scott = samples.effective_size ** (-2 / (d + 4))

    def cost(shape: Floats, octaves: float) -> float:
        # Well-separated classes score 0 at any narrow kernel, so leaving Scott's rule has a price:
        # a twentieth of one mistake for each octave.
        scores = trial.scores([_narrowed(shape * (scott * 4**octaves), widest)] * trial.n_classes)
        return float(np.sum(trial.shares * scores)) + abs(octaves) * 0.1 / len(scores)

    tried = []
    for index, shape in enumerate(shapes):
        costs = {float(octaves): cost(shape, octaves) for octaves in range(-4, 3)}
        best = min(costs, key=costs.__getitem__)
        costs |= {octaves: cost(shape, octaves) for octaves in (best - 0.5, best + 0.5)}
        # Rounded, so that the last bits do not choose between shapes that are the same.
        tried += [(round(value, 9), index, octaves) for octaves, value in costs.items()]
    _, index, best = min(tried)
    return _narrowed(shapes[index] * (scott * 4**best * shrink), widest)


def _narrowed(covariance: Floats, widest: Floats) -> Floats:
    """The covariance with the same correlations, and no deviation above `widest`."""
    deviations = np.sqrt(covariance.diagonal())
    factors = np.minimum(deviations, widest) / deviations
    return covariance * np.outer(factors, factors)


def _without_copies(samples: Samples, codes: Ints) -> tuple[Samples, Ints]:
    """Merge the copies that resampling makes: a row's twin would vouch for any narrow kernel."""
    ordered = np.sort(samples.points, axis=0)
    n_values = 1 + int((ordered[1:] != ordered[:-1]).sum(axis=0).max())
    if not MANY_VALUES <= n_values < len(codes):
        return samples, codes
    table = np.column_stack([samples.points, codes])
    _, first, group = np.unique(table, axis=0, return_index=True, return_inverse=True)
    return _rows(samples, first, weight_by_code(group.ravel(), samples.weights)), codes[first]


class LeaveOneOutScorer:
    """Scores kernels by the posterior at training rows, each left out of its own class.

    It sums no mirror images: they raise all classes much alike, and multiply with each bound.
    """

    def __init__(self, samples: Samples, codes: Ints, n_threads: int | None) -> None:
        rows, self.shares = systematic_sample(samples, codes, VALIDATION_ROWS)
        self.queries, self.truth = samples.points[rows], codes[rows]
        self.n_classes = int(codes.max()) + 1
        self.n_threads = n_threads
        self.classes = {}
        for code in np.flatnonzero(np.bincount(codes)).tolist():
            members = np.flatnonzero(codes == code)
            weights = None if samples.weights is None else samples.weights[members]
            own_row = np.where(self.truth == code, members.searchsorted(rows), -1)
            self.classes[code] = (samples.points[members], weights, own_row)

    def scores(self, covariances: list[Floats]) -> Floats:
        """Each trial row's Brier score: the squared distance of its posterior from the truth."""
        joint = np.full((self.n_classes, len(self.truth)), -np.inf)
        for code, (points, weights, own_row) in self.classes.items():
            if code - 1 not in self.classes or covariances[code] is not covariances[code - 1]:
                whitening = moments.whitening(covariances[code], 0.0)
            assert whitening is not None
            sums = KernelSum(points, whitening, KERNELS["gaussian"], 1e-6, weights=weights)
            joint[code] = sums.evaluate(
                self.queries,
                log_scale=float(np.log(whitening.diagonal()).sum()),
                leave_out=own_row,
                n_threads=self.n_threads,
            )
        np.maximum(joint, -1e300, out=joint)
        posterior = np.exp(joint - joint.max(axis=0))
        posterior /= posterior.sum(axis=0)
        posterior[self.truth, np.arange(len(self.truth))] -= 1
        return np.square(posterior).sum(axis=0)

    def prefers(self, challenger: list[Floats], holder: list[Floats]) -> bool:
        """Whether `challenger` scores better than `holder` by more than a standard error."""
        gains = self.scores(holder) - self.scores(challenger)
        gain = float(np.sum(self.shares * gains))
        return gain > math.sqrt(np.sum(np.square(self.shares * (gains - gain))))
