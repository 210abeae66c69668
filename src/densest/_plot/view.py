"""What a picture shows: its options, its range, and the points that stand for a model."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from densest._fits.base import DensityFit, Fit
from densest._fits.knn_classifier import KNNClassifierFit
from densest._stats.samples import Samples
from densest._stats.subsample import draw_rows
from densest._types import Floats, Ints

DEFAULT_COVERAGE = [0.9, 0.5]
TYPICAL_POINTS = 20_000
MOST_DOTS = 2000
CURVE_NODES = 1000


@dataclass(frozen=True)
class View:
    """The checked options of `plot`."""

    columns: list[int]
    labels: list[str]
    limits: Floats  # (2, len(columns)); infinite where the model decides
    coverage: list[float] | None  # largest first
    color: Any
    label: str | None
    fill: bool
    show_samples: bool

    def part(self, positions: list[int], **changes: Any) -> Self:
        """The view of some of these columns."""
        part = replace(
            self,
            columns=[self.columns[position] for position in positions],
            labels=[self.labels[position] for position in positions],
            limits=self.limits[:, positions],
        )
        return replace(part, **changes)

    def within(self, automatic: Floats) -> Floats:
        """The `(2, k)` range to draw: the limits that were given, and `automatic` for the rest."""
        box = np.where(np.isinf(self.limits), automatic, self.limits)
        for label, (low, high) in zip(self.labels, box.T, strict=True):
            if not low < high:
                raise ValueError(f"limits for {label} come to ({low}, {high}); give both ends.")
        return box


def used_columns(fit: Fit) -> list[int]:
    """The columns that a fit knows of: a k-NN classifier may have left out constant ones."""
    if isinstance(fit, KNNClassifierFit) and fit.used_columns is not None:
        return list(fit.used_columns)
    return list(range(fit.columns.count))


def chosen_rows(samples: Samples, most: int) -> Ints:
    """Up to `most` rows that are spread as the weighted samples are."""
    generator = np.random.default_rng(0)
    if samples.weights is None:
        return generator.choice(samples.n, min(samples.n, most), replace=False)
    return draw_rows(
        samples.n, samples.weights, min(most, round(samples.effective_size)), generator
    )


def dots(fit: Fit, view: View, most: int = MOST_DOTS) -> Floats:
    """The samples to draw, in the view's columns."""
    samples = getattr(fit, "samples", None)
    if samples is None or not view.show_samples:
        return np.empty((0, len(view.columns)))
    return samples.points[chosen_rows(samples, most)][:, view.columns]


def typical_points(fit: Any) -> Floats:
    """Draws from a density, or its samples if it has no draws."""
    if hasattr(fit, "draw"):
        return fit.draw(TYPICAL_POINTS, np.random.default_rng(0))
    return fit.samples.points[chosen_rows(fit.samples, TYPICAL_POINTS)]


def density_at(fit: DensityFit, points: Floats) -> Floats:
    """At points of shape `(..., d)`."""
    queries = np.ascontiguousarray(points).reshape(-1, fit.columns.count)
    return fit.density(queries, False).reshape(points.shape[:-1])


def padded_range(points: Floats, margin: float) -> Floats:
    """The `(2, d)` box of points, widened by a share of its size."""
    low, high = points.min(axis=0), points.max(axis=0)
    pad = np.where(high > low, (high - low) * margin, np.maximum(0.5, np.abs(low) * 1e-6))
    return np.array([low - pad, high + pad])


def bulk_range(points: Floats, margin: float) -> Floats:
    """The same for all but the far tails, which would squeeze the rest into a line."""
    low, high = np.quantile(points, [0.05, 0.95], axis=0)
    reach = np.where(high > low, 2 * (high - low), np.inf)
    near = np.where((points >= low - reach) & (points <= high + reach), points, np.nan)
    return padded_range(np.nanquantile(near, [0.0005, 0.9995], axis=0), margin)


def nodes(ends: Floats, count: int, typical: Floats) -> Floats:
    """Even nodes, and more where the mass is, so that a narrow peak is not stepped over."""
    low, high = ends
    even = np.linspace(low, high, count)
    inside = typical[(typical > low) & (typical < high)]
    if inside.size == 0:
        return even
    dense = np.quantile(inside, np.linspace(0, 1, count))
    is_finer = np.diff(dense) < (even[1] - even[0]) / 2
    return np.unique(np.concatenate([even, dense[1:][is_finer], dense[:-1][is_finer]]))


def mesh(x: Floats, y: Floats) -> Floats:
    """Points of shape `(len(y), len(x), 2)`, as matplotlib lays out a field."""
    return np.stack(np.meshgrid(x, y), axis=-1)
