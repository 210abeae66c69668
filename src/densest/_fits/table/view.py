"""The components of a blend that share one transform of each column."""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np

from densest._engine.caching import cached
from densest._engine.table_mixture import TableSum
from densest._stats.components import Components
from densest._stats.normalisers import Normaliser
from densest._types import Flags, Floats, Generator, Ints

EVERY_FOLD = -1  # the fold of a component that was fitted to no rows
_BATCH_VALUES = 2**20  # Ctrl-C is heard between batches


@dataclass(frozen=True, eq=False)
class View:
    """A component is a Gaussian over the normalised columns, and a probability for each slot."""

    normalisers: tuple[Normaliser, ...]  # one for each axis
    gaussians: Components  # the weights are fractions of the whole blend
    probabilities: Floats  # (k, slots)
    members: Ints  # (k,): the member of the blend that each component belongs to
    folds: Ints  # (k,): the fold that each was fitted without

    @cached
    def sum(self) -> TableSum:
        return table_sum(self.gaussians, self.probabilities)

    def take(self, is_kept: Flags, log_factors: Floats | float) -> "View":
        """Some of the components, after `log_factors` are added to the log-weights of all."""
        old = self.gaussians
        log_weights = old.log_weights + log_factors
        gaussians = Components(log_weights[is_kept], old.means[is_kept], old.covariances[is_kept])
        return View(
            self.normalisers,
            gaussians,
            self.probabilities[is_kept],
            self.members[is_kept],
            self.folds[is_kept],
        )

    def marginal(self, axes: Ints, slots: Ints) -> "View":
        return replace(
            self,
            normalisers=tuple(self.normalisers[axis] for axis in axes),
            gaussians=self.gaussians.marginal(axes),
            probabilities=self.probabilities[:, slots],
        )

    def conditional(self, axes: Ints, slots: Ints, images: Floats, log_weights: Floats) -> "View":
        """On `axes` and `slots`, given those `images` of one row that are not NaN."""
        kept, given = self.marginal(axes, slots), np.flatnonzero(~np.isnan(images))
        gaussians = kept.gaussians
        if len(given) and len(axes):
            gaussians, _ = self.gaussians.conditional(axes, given, images[given])
        return replace(kept, gaussians=replace(gaussians, log_weights=log_weights))

    def draw_values(self, components: Ints, generator: Generator) -> Floats:
        """A draw from each of these components, before the normalisers."""
        values = np.empty((len(components), len(self.normalisers)))
        for batch in np.array_split(values, 1 + values.size // _BATCH_VALUES):
            generator.standard_normal(out=batch)
        order = np.argsort(components, kind="stable")
        used, starts = np.unique(components[order], return_index=True)
        for component, rows in zip(used, np.split(order, starts[1:]), strict=False):
            values[rows] = values[rows] @ self._roots[component].T + self.gaussians.means[component]
        for axis, normaliser in enumerate(self.normalisers):
            values[:, axis] = normaliser.inverse(values[:, axis])
        return values

    @cached
    def _roots(self) -> Floats:
        return self.gaussians.roots()


def joined(views: list[View]) -> View:
    """All the components of views that have the same normalisers."""

    def of_all(path: str) -> Any:
        return np.concatenate(list(map(attrgetter(path), views)))

    gaussians = Components(
        *(of_all(f"gaussians.{name}") for name in ("log_weights", "means", "covariances"))
    )
    return View(
        views[0].normalisers, gaussians, of_all("probabilities"), of_all("members"), of_all("folds")
    )


def table_sum(gaussians: Components, probabilities: Floats) -> TableSum:
    log_peaks, whitenings = gaussians.log_peaks_and_whitenings()
    return TableSum(log_peaks, gaussians.means, whitenings, np.log(probabilities))


def normalised(values: Floats, normalisers: tuple[Normaliser, ...]) -> tuple[Floats, Floats]:
    """The images of `SplitRows.values`, and the log of the Jacobian of each row's present cells."""
    images, log_jacobians = np.empty(values.shape), np.zeros(len(values))
    for axis, normaliser in enumerate(normalisers):
        images[:, axis], log_slopes = normaliser.forward(values[:, axis])
        log_jacobians += np.where(np.isnan(log_slopes), 0, log_slopes)
    return images, log_jacobians
