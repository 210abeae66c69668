"""Random draws from a kernel mixture."""

import math

import numpy as np

from densest._engine.kernels import Form, Kernel
from densest._engine.sums.mixture import KernelMixture
from densest._stats.subsample import draw_rows
from densest._types import Floats, Generator

# (a, b) of the profile (1 - r^a)^b; for the cosine kernel, of one that lies just above it.
_BETA_PROFILES = {"triangular": (1, 1), "tricube": (3, 3), "cosine": (2, 1)}


def draw_from_mixture(mixture: KernelMixture, n: int, generator: Generator) -> Floats:
    """`(n, d)` draws, before any folding into a boundary."""
    size, d = mixture.centres.shape
    rows = draw_rows(size, mixture.weights, n, generator)
    noise = _draw_kernel(mixture.kernel, n, d, generator)
    if mixture.factors is not None:
        noise *= mixture.factors[rows, None]
    draws = mixture.bandwidth.unwhiten(noise)
    draws += mixture.centres.take(rows, axis=0)
    return draws


def _draw_kernel(kernel: Kernel, n: int, d: int, generator: Generator) -> Floats:
    """A uniform direction times a radius of density r^(d - 1) profile(r)."""
    noise = generator.standard_normal((n, d))
    if kernel.form == Form.GAUSSIAN:
        return noise
    lengths = np.maximum(np.sqrt(np.einsum("ij,ij->i", noise, noise)), 1e-300)
    noise *= (_draw_radii(kernel, n, d, generator) * kernel.radius(d) / lengths)[:, None]
    return noise


def _draw_radii(kernel: Kernel, n: int, d: int, generator: Generator) -> Floats:
    if kernel.form == Form.EXPONENTIAL:
        return generator.standard_gamma(d, n) / math.log(2)
    a, b = (2, kernel.power) if kernel.form == Form.QUADRATIC else _BETA_PROFILES[kernel.name]
    radii = generator.beta(d / a, b + 1, n) ** (1 / a)
    if kernel.name == "cosine" and n:  # rejection, which keeps at least π/4 of the draws
        is_rejected = generator.random(n) * (1 - radii**2) > np.cos(np.pi / 2 * radii)
        radii[is_rejected] = _draw_radii(kernel, int(is_rejected.sum()), d, generator)
    return radii
