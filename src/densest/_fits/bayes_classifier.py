"""A fitted Bayes classifier."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from densest._engine.numbers import exp_in_place
from densest._fits.base import ClassifierFit
from densest._types import Floats, Ints
from densest._validation.encoding import EncodedRows, TableEncoding
from densest._validation.labels import Labels

# A density of 0, as beyond a compact kernel's edge, is evidence of this log ratio and no more.
_LEAST_LOG_RATIO = -1e6


class Calibration(NamedTuple):
    slope: float
    knee: float


def evidence(log_ratios: Floats, slope: float, knee: float) -> Floats:
    """What stands for the log of each class's density over the largest in a calibrated posterior.

    Kernel estimates exaggerate large ratios most. So it grows with the log ratio up to about the
    knee, and with the logarithm of that beyond.
    """
    return slope * knee * np.arcsinh(np.maximum(log_ratios, _LEAST_LOG_RATIO) / knee)


@dataclass(frozen=True, eq=False)
class BayesFit(ClassifierFit):
    classes: Labels
    priors: Floats
    densities: list[Any]  # fitted models with `score_samples`, which may be another library's
    loss: Floats | None
    constants: dict[int, float]  # the value of each column that the decision ignores
    calibration: tuple[float, float] | None = None  # `evidence`'s slope and knee; None: Bayes' rule
    encoding: TableEncoding | None = None  # of a mixed table, which all the densities share

    def density(self, queries: Floats, log: bool) -> Floats:
        """Of the mixture of all classes."""
        joint, offsets = self._log_joint(queries)
        logs = offsets + np.log(np.exp(joint, out=joint).sum(axis=0))
        return logs if log else exp_in_place(logs)

    def posterior(self, queries: Floats, log: bool) -> Floats:
        if self.constants:
            # Any other value lowers every class alike, and would cost the differences their digits.
            queries = queries.copy()
            queries[:, list(self.constants)] = list(self.constants.values())
        log_joint, _ = self._log_joint(queries, self.calibration)
        if self.calibration is not None:  # the densest class may have a prior of 0
            log_joint -= log_joint.max(axis=0)
        joint = np.exp(log_joint)
        totals, posterior = joint.sum(axis=0), np.empty(joint.shape[::-1])
        if log:
            np.subtract(log_joint, np.log(totals), out=posterior.T)
        else:
            np.divide(joint, totals, out=posterior.T)
        return posterior

    def decide(self, queries: Floats) -> Ints:
        posterior = self.posterior(queries, False)
        if self.loss is None:
            return posterior.argmax(axis=1)
        # A cost that is paid whatever the decision would only cost the others their digits.
        regret = self.loss - self.loss.min(axis=1, keepdims=True)
        return np.einsum("mi,ij->mj", posterior, regret).argmin(axis=1)

    def _log_densities(self, queries: Floats, codes: Ints) -> Floats:
        """log p(x | class), as `(n_classes, m)`; -inf for a class that is not in `codes`."""
        logs = np.full((len(self.classes), len(queries)), -np.inf)
        if len(queries) == 0:
            return logs
        table = queries if self.encoding is None else EncodedRows(queries)
        for code in codes:
            answer = np.asarray(self.densities[code].score_samples(table))
            if answer.shape != (len(queries),) or np.isnan(answer).any():
                raise ValueError(
                    f"The density of class {self.classes.tolist()[code]!r} gave NaN or the wrong "
                    "shape; its score_samples must give one log-density for each row."
                )
            logs[code] = answer
        return logs

    def _log_joint(
        self, queries: Floats, calibration: tuple[float, float] | None = None
    ) -> tuple[Floats, Floats]:
        """log P(class) p(x | class) as the sum of an `(n_classes, m)` part and an `(m,)` part.

        Taking out the largest density first keeps the priors' digits beside a huge logarithm.
        """
        # A calibration compares all classes, so that the priors do not change the evidence.
        logs = self._log_densities(queries, np.flatnonzero((self.priors > 0) | bool(calibration)))
        largest = logs.max(axis=0)
        is_finite = np.isfinite(largest)
        logs -= np.where(is_finite, largest, 0)
        if not is_finite.all():
            # Among classes whose densities are all infinite, or all zero, the priors decide.
            logs[:, ~is_finite] = np.where(logs[:, ~is_finite] == largest[~is_finite], 0, -np.inf)
        if calibration is not None:
            logs = evidence(logs, *calibration)
        with np.errstate(divide="ignore"):
            logs += np.log(self.priors)[:, None]
        return logs, largest
