"""The grid's approximation of a Gaussian on one axis, and a proved bound on its error.

With B the B-spline of order 8 on a grid of spacing δ, the Gaussian k(x - y) is replaced by
Σ B(x - i) c[i - j] B(y - j), for filter taps c. The same sum over an envelope ε instead of c bounds
the difference for points up to `reach` apart. docs/error-bounds.md has the proof.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from densest._compiled.constants import SPLINE_ORDER as ORDER
from densest._types import Floats

_NODES = 32  # of the Chebyshev interpolant over a cell; its remainder is below rounding
_ANGLES = (np.arange(_NODES) + 0.5) * math.pi / _NODES
_ROUNDING = 2.0**-53


@dataclass(frozen=True)
class Stencil:
    spacing: float  # in bandwidths
    reach: int  # in cells
    taps: Floats  # (2, ...): c and c + ε, from the middle outwards
    beyond_reach: float  # bounds the kernel and its approximation at greater distances
    rounding: float  # relative, of weights, taps and their sums on one axis


@cache
def spline_basis() -> Floats:
    """The weights of the 8 nodes as polynomials in the offset from a cell's middle, by power."""
    table = np.zeros((ORDER, ORDER))
    for node, power in np.ndindex(ORDER, ORDER):
        # B(t) = Σ (-1)^i C(8, i) (t - i)₊^7 / 7!, at t = offset + 7.5 - node; summed in integers.
        halves = sum(
            (-1) ** i * math.comb(ORDER, i) * (2 * (ORDER - node - i) - 1) ** (ORDER - 1 - power)
            for i in range(ORDER - node)
        )
        table[power, node] = (math.comb(ORDER - 1, power) * halves) / (
            2 ** (ORDER - 1 - power) * math.factorial(ORDER - 1)
        )
    return table


@cache
def design_stencil(spacing: float, reach: int, cell_mean: bool = False) -> Stencil:
    """The stencil that reaches `reach` bandwidths.

    With `cell_mean`, k is the Gaussian's mean over one cell, whose running sum is its integral.
    """
    cells = math.ceil(reach / spacing)
    # The two B-splines carry some of the variance, so the taps are narrower than the kernel.
    narrowing = 1 - ORDER * spacing**2 / 6
    n_taps = math.ceil(cells * narrowing) + ORDER - 1
    taps = _deconvolved(np.arange(float(n_taps)) * spacing, spacing, 2 * ORDER - cell_mean)
    assert (np.diff(taps, append=0) < 0).all(), "the bound beyond the reach needs falling taps"
    kernel = _kernel_on_cells(spacing, cells, cell_mean)
    distances = np.arange(cells + 1) * spacing
    error = _range_on_cells(_spline_on_cells(taps, cells) / kernel - 1)
    worst = np.abs(error).max(axis=0) + 8 * _ROUNDING * (16 + distances**2)

    # Any positive ε will do once it is scaled to cover the error; refining it only makes it tight.
    envelope, shortfall = taps, worst
    for _ in range(2):
        envelope = envelope * np.interp(
            np.arange(n_taps) / narrowing, np.arange(cells + 1), shortfall
        )
        covered = _range_on_cells(_spline_on_cells(envelope, cells) / kernel)[0]
        assert covered.min() > 0
        shortfall = worst / covered
    envelope *= shortfall.max()
    beyond = (1 + worst[-1]) * (1 + worst[0]) ** 2 * math.exp(-(((cells - 1) * spacing) ** 2) / 2)
    rounding = _ROUNDING * (n_taps + 4 * ORDER * math.exp(reach * spacing))
    return Stencil(spacing, cells, np.array([taps, taps + envelope]), beyond, rounding)


def _deconvolved(x: Floats, spacing: float, order: int) -> Floats:
    """The Gaussian with `order` box filters undone.

    The Fourier integral runs through its saddle point, so the tails keep their relative accuracy.
    """
    nodes, weights = np.polynomial.hermite_e.hermegauss(12)
    filters = np.sinc((nodes + 1j * x[:, None]) * spacing / (2 * math.pi)) ** -order
    return np.exp(-(x**2) / 2) * (filters.real * weights).sum(axis=1) / weights.sum()


def _kernel_on_cells(spacing: float, cells: int, cell_mean: bool) -> Floats:
    """k at the Chebyshev nodes of two cells that are 0 to `cells` apart."""
    offsets = np.cos(_ANGLES) / 2
    apart = np.arange(cells + 1)[:, None, None] + (offsets[:, None] - offsets)
    shifts, weights = np.polynomial.legendre.leggauss(12 if cell_mean else 1)
    terms = (
        weight / 2 * np.exp(-(((apart + shift / 2) * spacing) ** 2) / 2)
        for shift, weight in zip(shifts, weights, strict=True)
    )
    return sum(terms, np.zeros(()))


def _spline_on_cells(taps: Floats, cells: int) -> Floats:
    """The grid's kernel at the same places."""
    weights = np.polynomial.polynomial.polyval(np.cos(_ANGLES) / 2, spline_basis())
    nodes = np.arange(ORDER)
    apart = np.abs(np.arange(cells + 1)[:, None, None] + (nodes[:, None] - nodes))
    return weights.T @ np.pad(taps, (0, cells + ORDER))[apart] @ weights


def _range_on_cells(values: Floats) -> Floats:
    """A lower and an upper bound over each pair of cells, from the values at their nodes.

    In the nodes' angles the interpolant is Σ a cos(mθ) cos(nφ). Its slope is 0 at an extremum,
    and a node lies within half a step of that, so the curvature bounds what the nodes miss.
    """
    degrees = np.arange(_NODES)
    transform = np.cos(degrees[:, None] * _ANGLES) * np.where(degrees, 2, 1)[:, None] / _NODES
    coefficients = np.abs(transform @ values @ transform.T)
    curvature = (coefficients * (degrees[:, None] + degrees) ** 2).sum(axis=(1, 2))
    missed = curvature * (math.pi / (2 * _NODES)) ** 2 / 2
    return np.array([values.min(axis=(1, 2)) - missed, values.max(axis=(1, 2)) + missed])
