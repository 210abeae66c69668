"""The leave-one-out Brier score of a Bayes classifier's kernels."""

import math
from dataclasses import replace

import numpy as np

from densest._engine.numbers import box_of
from densest._engine.sums.bandwidth import Bandwidth
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.unbounded import unbounded_sum
from densest._stats.covariance import whitening_of
from densest._stats.samples import Samples
from densest._stats.subsample import systematic_sample
from densest._types import Floats, Ints

VALIDATION_ROWS = 1000


class LeaveOneOutScorer:
    """Scores kernels by the posterior at training rows, each left out of its own class.

    It ignores bounds: reflection raises the densities of all classes much alike.
    """

    def __init__(self, samples: Samples, codes: Ints) -> None:
        rows, self.weights = systematic_sample(samples, codes, VALIDATION_ROWS)
        self._queries, self._truth = samples.points[rows], codes[rows]
        self.n_classes = int(codes.max()) + 1
        identity = Bandwidth(np.eye(samples.columns.count))
        self._classes: dict[int, tuple[KernelMixture, Ints]] = {}
        for code in np.flatnonzero(np.bincount(codes)).tolist():
            members = np.flatnonzero(codes == code)
            points = samples.points[members]
            weights = None if samples.weights is None else samples.weights[members]
            leave_out = np.where(self._truth == code, members.searchsorted(rows), -1)
            mixture = KernelMixture(points, box_of(points), identity, weights=weights)
            self._classes[code] = mixture, leave_out

    def scores(self, covariances: list[Floats]) -> Floats:
        """Each row's Brier score: the squared distance of its posterior from the truth."""
        distinct = {id(covariance): covariance for covariance in covariances}
        bandwidths = {key: Bandwidth(whitening_of(each)) for key, each in distinct.items()}
        log_joint = np.full((self.n_classes, len(self._truth)), -np.inf)
        for code, (mixture, leave_out) in self._classes.items():
            bandwidth = bandwidths[id(covariances[code])]
            log_joint[code] = unbounded_sum(replace(mixture, bandwidth=bandwidth), 1e-6).evaluate(
                self._queries, log_scale=bandwidth.log_determinant, leave_out=leave_out
            )
        np.maximum(log_joint, -1e300, out=log_joint)
        posterior = np.exp(log_joint - log_joint.max(axis=0))
        posterior /= posterior.sum(axis=0)
        posterior[self._truth, np.arange(len(self._truth))] -= 1
        return np.square(posterior).sum(axis=0)

    def prefers(self, candidate: list[Floats], current: list[Floats]) -> bool:
        """Whether `candidate` scores better than `current` by more than a standard error."""
        gains = self.scores(current) - self.scores(candidate)
        gain = float(np.sum(self.weights * gains))
        return gain > math.sqrt(np.sum(np.square(self.weights * (gains - gain))))
