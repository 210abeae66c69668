"""What a contour plot needs of any density: its values on a grid, and coverage levels."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from densest._base.density import Density, SampleDensity
from densest._stats.repeats import repeated_rows
from densest._types import Data, Flags, Floats
from densest._validation import parameters
from densest._validation.arrays import Samples, as_floats, column_label

DEFAULT_POINTS = {1: 1024, 2: 256, 3: 64}
MAX_GRID_NODES = 1 << 27  # a gibibyte of densities
SLAB_NODES = 1 << 22
REPEAT_FOLDS = 20


class Grid(NamedTuple):
    """`density[i, j, ...]` is the density at `(axes[0][i], axes[1][j], ...)`."""

    axes: tuple[Floats, ...]
    density: Floats


class Contours(Density):
    """A subclass writes `_extent` and `_levels`."""

    def grid(self, points: Any = None, limits: Any = None) -> Grid:
        """The density on a grid, as the named tuple `(axes, density)` in `ij` order; d ≤ 3.

        `points` is the count of nodes on each axis, or one count for each: by default 1024, 256
        or 64 for d = 1, 2 or 3. A grid of more than 2²⁷ nodes is refused. `limits` is
        `(low, high)`, or one pair for each column; None leaves a limit to the model.
        """
        self._require_fitted()
        d = self.n_features_in_
        if d > 3:
            raise ValueError(
                f"grid needs at most 3 columns, but this {type(self).__name__} has {d}. "
                "Take a marginal, or fit fewer columns."
            )
        counts = _read_counts(points, d)
        ends = parameters.intervals(limits, "limits", d, self._names)
        axes = tuple(self._axis(column, counts[column], *ends[:, column]) for column in range(d))
        density = np.empty(counts)
        rows = max(1, SLAB_NODES // math.prod(counts[1:]))
        for start in range(0, counts[0], rows):
            mesh = np.meshgrid(axes[0][start : start + rows], *axes[1:], indexing="ij", copy=False)
            nodes = np.stack(mesh, axis=-1, out=np.empty((*mesh[0].shape, d)))
            values = self._density(nodes.reshape(-1, d), False)
            density[start : start + rows] = values.reshape(mesh[0].shape)
        return Grid(axes, density)

    def levels(self, coverage: Data) -> Floats:
        """For each share in `coverage`, the density at or above which that much new data falls.

        A level may be 0, where more than the remaining share falls on empty ground.
        """
        self._require_fitted()
        shares, _ = as_floats(coverage, "coverage")
        wrong = ~((shares > 0) & (shares <= 1))
        if wrong.any():
            raise ValueError(
                f"coverage holds {shares[wrong][0]}; give shares above 0 and up to 1, such as "
                "0.9 for 90%."
            )
        result = np.zeros(shares.shape)
        if (shares < 1).any():
            result[shares < 1] = self._levels(shares[shares < 1])
        return result[()]

    def _axis(self, column: int, count: int, low: float, high: float) -> Floats:
        if np.isinf(low) and np.isinf(high):
            return self._default_axis(column, count)
        if np.isinf(low) or np.isinf(high):
            low, high = np.where(np.isinf([low, high]), self._extent()[:, column], [low, high])
            if low >= high:
                raise ValueError(
                    f"limits for {column_label(column, self._names)} come to ({low}, {high}), "
                    "which is empty; give both ends."
                )
        return np.linspace(low, high, count)

    def _default_axis(self, column: int, count: int) -> Floats:
        """Increasing nodes that span a column's extent."""
        low, high = self._extent()[:, column]
        return np.linspace(low, high, count)

    def _extent(self) -> Floats:
        """`(2, d)`: finite lows, and highs above them, between which nearly all the mass lies."""
        raise NotImplementedError

    def _levels(self, coverage: Floats) -> Floats:
        """`levels` at `(m,)` shares strictly between 0 and 1."""
        raise NotImplementedError


class SampleContours(Contours, SampleDensity):
    """Levels from leave-one-out densities. List it before `Distribution` among the bases."""

    def _extent(self) -> Floats:
        low, high = self._samples.box
        margin = np.where(high > low, high / 10 - low / 10, np.maximum(1, np.abs(low) * 1e-6))
        return np.array([low - margin, high + margin])

    def _levels(self, coverage: Floats) -> Floats:
        samples = self._samples
        if len(samples.points) < 2:
            raise ValueError("levels needs at least 2 rows of positive weight; there is 1.")
        values = self._left_out_logpdf()
        groups = repeated_rows(samples.points, values + self._log_unit_cell())
        if groups is not None:
            # New data has no copies among the samples, so a row's copies must leave with it.
            folds = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % REPEAT_FOLDS
            for fold in range(folds.max() + 1):
                held = folds == fold
                values[held] = self._on_rows(~held)._density(samples.points[held], True)
        return coverage_levels(values, samples.weights, coverage)

    def _log_unit_cell(self) -> float:
        """The logarithm of the volume of a unit cube of the columns, in the density's measure."""
        return 0.0

    def _on_rows(self, rows: Flags, **changes: Any) -> Self:
        """This model, with its smoothing unchanged, on some of its points.

        A subclass with other state for each row extends it, and passes that as `changes`.
        """
        points, weights = self._samples.points[rows], self._samples.weights
        if weights is not None:
            weights = weights[rows] / weights[rows].max()
        samples = Samples(points, weights, np.array([points.min(0), points.max(0)]), self._names)
        state = {name: getattr(self, name) for name in self._fitted}
        model = type(self)(**self.get_params(deep=False))
        state |= {"_samples": samples, **changes}
        return model._set_fitted(self.n_features_in_, self._names, state)


def coverage_levels(log_density: Floats, weights: Floats | None, coverage: Floats) -> Floats:
    """The highest of the densities at or above which each share of their weight lies."""
    if weights is None:
        descending = np.sort(log_density)[::-1]
        covered = np.arange(1.0, len(descending) + 1)
    else:
        order = np.argsort(log_density)[::-1]
        descending, covered = log_density[order], np.cumsum(weights[order])
    with np.errstate(over="ignore"):
        return np.exp(descending[np.searchsorted(covered, coverage * covered[-1] * (1 - 1e-15))])


def _read_counts(points: Any, d: int) -> list[int]:
    if points is None:
        points = DEFAULT_POINTS[d]
    counts = list(points) if parameters.is_sequence(points) else [points] * d
    if len(counts) != d:
        raise ValueError(f"points must be one count, or one for each of {d} column(s): {points}.")
    counts = [parameters.integer(count, "points (the nodes on an axis)", 2) for count in counts]
    if math.prod(counts) > MAX_GRID_NODES:
        raise ValueError(
            f"A grid of {' × '.join(map(str, counts))} points passes the limit of "
            f"{MAX_GRID_NODES:,} nodes. Ask for fewer points, or call pdf on parts of it."
        )
    return counts
