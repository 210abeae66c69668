"""The base of every fit, and what each group of public methods needs from one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from typing import Any, Protocol, Self

import numpy as np

from densest._engine.caching import cached
from densest._stats.levels import DensityRanks
from densest._stats.samples import Samples
from densest._types import Floats, Generator, Ints
from densest._validation.columns import Columns
from densest._validation.results import checked_exp


@dataclass(frozen=True, eq=False)
class Fit:
    """Its fields are the whole fitted state, and all that a pickle holds.

    Trees, grids and tables are `cached` on it, so they change time and never a result.
    """

    columns: Columns
    # The sample size that the choices used. None where it is not known, as in a conditional.
    n_effective: float | None = field(default=None, kw_only=True)

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


class DensityFit(Fit, ABC):
    @abstractmethod
    def density(self, queries: Floats, log: bool) -> Floats:
        """The density or its logarithm at finite `(m, d)` queries; m may be 0."""

    @abstractmethod
    def rank_densities(self) -> DensityRanks:
        """The distribution of the density over new data. `ranks` keeps it."""

    @cached
    def ranks(self) -> DensityRanks:
        return self.rank_densities()

    def levels(self, coverage: Floats) -> Floats:
        """The levels for `(m,)` probabilities strictly between 0 and 1."""
        remedy = "Pass log=True, and compare it with logpdf."
        return checked_exp(self.ranks.log_levels(coverage), "A level", remedy)

    def coverage(self, queries: Floats) -> Floats:
        return self.ranks.coverage(self.density(queries, True))

    @abstractmethod
    def extent(self) -> Floats:
        """`(2, d)`: finite lows, and highs above them, between which nearly all the mass lies."""

    def default_axis(self, column: int, count: int) -> Floats:
        """Increasing nodes that span a column's extent."""
        low, high = self.extent()[:, column]
        return np.linspace(low, high, count)


class ClassifierFit(Fit, ABC):
    classes: Any  # the sorted labels

    @abstractmethod
    def posterior(self, queries: Floats, log: bool) -> Floats:
        """The `(m, n_classes)` posterior, or its logarithm, at finite queries; m may be 0."""

    @abstractmethod
    def decide(self, queries: Floats) -> Ints:
        """The position in `classes` of each query's class."""

    def labels(self, queries: Floats) -> Any:
        return self.classes.take(self.decide(queries))


class HasDensity(Protocol):
    @property
    def columns(self) -> Columns: ...

    def density(self, queries: Floats, log: bool) -> Floats: ...


class HasSamples(HasDensity, Protocol):
    @property
    def samples(self) -> Samples: ...

    def left_out_logpdf(self) -> Floats:
        """The log-density at each of two or more samples, with that sample left out."""

    def of_rows(self, rows: Ints) -> Self:
        """The same smoothing on some of the samples."""


class HasDraws(HasDensity, Protocol):
    def draw(self, n: int, generator: Generator) -> Floats:
        """`(n, d)` draws; n may be 0."""


class HasCdf(HasDensity, Protocol):
    """These are called only on a fit of one column."""

    def support(self) -> tuple[float, float]: ...

    def tail(self, x: Floats, upper: bool) -> Floats:
        """A new array of the mass above, or else below, each x strictly inside the support."""

    def quantiles(self, probabilities: Floats) -> Floats:
        """The inverse of the lower tail, at probabilities strictly between 0 and 1."""

    def default_axis(self, column: int, count: int) -> Floats: ...


class HasIntervals(HasCdf, Protocol):
    @property
    def ranks(self) -> DensityRanks: ...

    def resolving_nodes(self) -> Floats:
        """Points, in any order, at which the density shows each of its peaks and dips."""


class HasModes(HasDensity, Protocol):
    def modes(self, min_share: float) -> Floats:
        """The local maxima `(k, d)` whose basins hold that share of the mass, in any order."""


class HasMarginals(HasDensity, Protocol):
    def marginal(self, kept: Ints) -> Self:
        """The density of the distinct columns `kept`, in that order."""


class IsSmooth(HasDensity, Protocol):
    def gradient(self, queries: Floats) -> Floats:
        """The `(m, d)` gradient of the log-density at finite queries; m may be 0."""

    def conditional(self, kept: Ints, given: Ints, values: Floats) -> Self:
        """The density of the columns `kept`, which increase, where `given` have the `values`."""
