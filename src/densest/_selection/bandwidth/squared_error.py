"""The bandwidth matrix with the least integrated squared error, in two or three columns.

At frequency ω a Gaussian kernel passes K = exp(-ωᵀHω / 2). The error is the integral of
(1 - K)² S + K² / n, where S is the density's power spectrum. The periodogram less its noise 1 / n
estimates S. It is used in full where it is clearly above the noise, as in Chiu (1991), and is
tapered elsewhere, as in smoothed cross-validation (Hall, Marron and Park, 1992).
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from densest._stats.duplicates import DistinctRows
from densest._types import Floats

_CELL = 0.5  # in units of the starting bandwidth
_REACH = 8.0  # in the same units; rows that are farther apart do not affect each other's error
_MOST_CELLS = {2: 128, 3: 40}  # on an axis
_MOST_CELLS_FOR_PEAKS = {2: 512, 3: 80}  # where the data spans very many bandwidths
_SIGNIFICANCE = 5.0  # times the noise, which the periodogram exceeds by chance once in e⁵
_LARGEST_CHANGE = 2.0  # of the bandwidth in any direction; beyond it the grid is too coarse
_STEPS = 8


class Optimum(NamedTuple):
    covariance: Floats
    wants_narrower: bool  # in some direction, it is as narrow as the start allowed


def least_squared_error(rows: DistinctRows, start: Floats, is_peaked: bool = False) -> Optimum:
    """The best covariance within a factor of `_LARGEST_CHANGE` of `start`."""
    d = len(start)
    # The grid lies along this root, which unlike Cholesky's follows the columns' order and signs.
    stds = np.sqrt(start.diagonal())
    variances, axes = np.linalg.eigh(start / stds / stds[:, None])
    frame = stds[:, None] * (axes * np.sqrt(variances)) @ axes.T
    whitened = np.einsum("ij,kj->ik", rows.points, np.linalg.inv(frame))
    most_cells = (_MOST_CELLS_FOR_PEAKS if is_peaked else _MOST_CELLS)[d]
    frequencies, signal, multiplicity = _power_spectrum(whitened, rows, most_cells)
    products = (frequencies[:, None] * frequencies).reshape(d * d, -1)
    is_significant = signal > _SIGNIFICANCE - 1
    root = np.eye(d)
    for _ in range(_STEPS):
        passed = np.exp(np.einsum("j,jf->f", (root @ root.T).ravel() / -2, products))
        spectrum = signal * np.where(is_significant, 1, passed**2)
        # At the minimum, the derivatives of squared bias and of variance in H are equal.
        bias, variance = (
            root.T @ np.einsum("f,jf->j", multiplicity * terms, products).reshape(d, d) @ root
            for terms in ((1 - passed) * passed * spectrum, passed**2)
        )
        ratios, axes = np.linalg.eigh(bias / (variance.trace() / d))
        logs = np.log(ratios.clip(0.05, 20))
        # The ratio goes as h^(d + 4) in the overall scale, and as about h³ in the shape.
        root = root @ axes * np.exp(-logs.mean() / (d + 4) - (logs - logs.mean()) / 4)
        axes, lengths, _ = np.linalg.svd(root)
        root = axes * lengths.clip(1 / _LARGEST_CHANGE, _LARGEST_CHANGE)
    root = frame @ root
    return Optimum(root @ root.T, bool(lengths.min() < 1 / _LARGEST_CHANGE))


def _power_spectrum(
    points: Floats, rows: DistinctRows, most_cells: int
) -> tuple[Floats, Floats, Floats]:
    """Frequencies `(d, f)`, the spectrum at them in units of the noise, and how often each counts.

    The points are binned linearly on a grid that wraps around, so their range does not matter.
    """
    d = points.shape[1]
    columns, span = _without_gaps(points)
    size = min(8 * math.ceil((span + _REACH) / _CELL / 8), most_cells)
    counts = _binned(columns / _CELL, rows.weights, size)
    power = np.abs(np.fft.rfftn(counts)) ** 2 / rows.squares.sum()
    cycles = np.array(
        np.meshgrid(*[np.fft.fftfreq(size)] * (d - 1), np.fft.rfftfreq(size), indexing="ij")
    ).reshape(d, -1)
    is_kept = np.einsum("jf,jf->f", cycles, cycles) < 0.4**2
    cycles = cycles[:, is_kept]
    # Linear binning damps the signal by sinc⁴, and the noise by a little less.
    noise = (1 - 2 / 3 * np.sin(np.pi * cycles) ** 2).prod(axis=0)
    signal = (power.ravel()[is_kept] - noise) / np.sinc(cycles).prod(axis=0) ** 4
    return cycles * (2 * np.pi / _CELL), signal, np.where(cycles[-1] > 0, 2.0, 1.0)


def _binned(columns: Floats, weights: Floats, size: int) -> Floats:
    """Linear binning of `(d, n)` coordinates, in cells, on a grid that wraps around."""
    d, below = len(columns), np.floor(columns)
    cells = np.ravel_multi_index(tuple(below.astype(np.int64)), (size,) * d, mode="wrap")
    parts = [weights]  # for each corner of a cell
    for above in columns - below:
        parts = [each * share for each in parts for share in (1 - above, above)]
    counts = np.zeros((size,) * d)
    for corner, part in zip(product((0, 1), repeat=d), parts, strict=True):
        counts += np.roll(
            np.bincount(cells, part, size**d).reshape(counts.shape), corner, tuple(range(d))
        )
    return counts


def _without_gaps(points: Floats) -> tuple[Floats, float]:
    """The columns `(d, n)` with long gaps shortened, and the widest span of their central 96%."""
    columns, n, span = np.empty(points.shape[::-1]), len(points), 0.0
    for column, values in zip(columns, points.T, strict=True):
        order = values.argsort()
        places = np.append(0.0, np.minimum(np.diff(values[order]), _REACH).cumsum())
        column[order] = places - (places[n // 2] + places[(n - 1) // 2]) / 2
        span = max(span, float(places[-1 - n // 50] - places[n // 50]))
    return columns, span
