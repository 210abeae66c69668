"""A fitted Bayes classifier."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from densest._engine.numbers import exp_in_place
from densest._fits.base import ClassifierFit
from densest._types import Floats, Ints
from densest._validation.labels import Labels


@dataclass(frozen=True, eq=False)
class BayesFit(ClassifierFit):
    classes: Labels
    priors: Floats
    densities: list[Any]  # fitted models with `score_samples`, which may be another library's
    loss: Floats | None
    constants: dict[int, float]  # the value of each column that the decision ignores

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
        log_joint, _ = self._log_joint(queries)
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

    def _log_densities(self, queries: Floats) -> Floats:
        """log p(x | class), as `(n_classes, m)`; -inf for a class whose prior is 0."""
        logs = np.full((len(self.classes), len(queries)), -np.inf)
        if len(queries) == 0:
            return logs
        for code in np.flatnonzero(self.priors):
            answer = np.asarray(self.densities[code].score_samples(queries))
            if answer.shape != (len(queries),) or np.isnan(answer).any():
                raise ValueError(
                    f"The density of class {self.classes.tolist()[code]!r} gave NaN or the wrong "
                    "shape; its score_samples must give one log-density for each row."
                )
            logs[code] = answer
        return logs

    def _log_joint(self, queries: Floats) -> tuple[Floats, Floats]:
        """log P(class) p(x | class) as the sum of an `(n_classes, m)` part and an `(m,)` part.

        Taking out the largest density first keeps the priors' digits beside a huge logarithm.
        """
        logs = self._log_densities(queries)
        largest = logs.max(axis=0)
        is_finite = np.isfinite(largest)
        logs -= np.where(is_finite, largest, 0)
        if not is_finite.all():
            # Among classes whose densities are all infinite, or all zero, the priors decide.
            logs[:, ~is_finite] = np.where(logs[:, ~is_finite] == largest[~is_finite], 0, -np.inf)
        with np.errstate(divide="ignore"):
            logs += np.log(self.priors)[:, None]
        return logs, largest
