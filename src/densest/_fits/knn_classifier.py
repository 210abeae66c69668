"""A fitted k-nearest-neighbour classifier."""

from dataclasses import dataclass

from densest._engine.caching import cached
from densest._engine.neighbours.votes import NeighbourVotes
from densest._fits.base import ClassifierFit
from densest._stats.samples import Samples
from densest._types import Floats, Ints
from densest._validation.labels import Labels


@dataclass(frozen=True, eq=False)
class KNNClassifierFit(ClassifierFit):
    classes: Labels
    samples: Samples
    codes: Ints  # each sample's position in `classes`
    used_columns: list[int] | None  # those that `samples` holds, if any was left out
    k: int
    metric: str
    scales: Floats | None
    by_distance: bool
    smoothing: float = 0.0  # the fraction of the posterior that is spread evenly over the classes

    @cached
    def search(self) -> NeighbourVotes:
        points, weights, n_classes = self.samples.points, self.samples.weights, len(self.classes)
        return NeighbourVotes(
            points, self.metric, self.scales, weights, self.codes, n_classes, self.by_distance
        )

    def decide(self, queries: Floats) -> Ints:
        return self.search.winners(self._used_part(queries), self.k)

    def posterior(self, queries: Floats, log: bool) -> Floats:
        return self.search.posterior(self._used_part(queries), self.k, self.smoothing, log)

    def _used_part(self, queries: Floats) -> Floats:
        return queries if self.used_columns is None else queries.take(self.used_columns, axis=1)
