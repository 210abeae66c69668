"""The bandwidth matrix of a kernel, in the forms that the sums need."""

import math

import numpy as np

from densest._compiled import moments
from densest._engine.caching import cached
from densest._engine.matrices import (
    is_diagonal,
    marginal_covariance,
    precise_product,
    product,
    variances_of,
)
from densest._engine.numbers import EPSILON
from densest._types import Flags, Floats, Ints


class Bandwidth:
    """A kernel's covariance H, given by its whitening: the lower-triangular A with A H Aᵀ = I.

    A diagonal A or H may be given as a vector, and is kept as one. Only `whitening`, `covariance`
    and `root` then take d² memory, so code for any number of columns uses the other members.
    """

    def __init__(self, whitening: Floats) -> None:
        if whitening.ndim == 2 and is_diagonal(whitening):
            whitening = whitening.diagonal().copy()
        self.is_diagonal = whitening.ndim == 1
        self.diagonal = whitening if self.is_diagonal else whitening.diagonal()  # of A
        # A as the compiled loops take it: (d, d), or (1, d) for its diagonal.
        self.packed = whitening[None] if self.is_diagonal else whitening

    @classmethod
    def from_covariance(cls, covariance: Floats) -> "Bandwidth":
        """`covariance` is positive definite. It is kept, since A's inverse would be rounded."""
        if covariance.ndim == 2 and not is_diagonal(covariance):
            bandwidth = cls(_accurate_whitening(covariance))
            vars(bandwidth).update(covariance=covariance, stds=np.sqrt(covariance.diagonal()))
        else:
            variances = variances_of(covariance)
            stds = np.sqrt(variances)
            bandwidth = cls(1 / stds)
            vars(bandwidth).update(_variances=variances, stds=stds)
        return bandwidth

    @property
    def whitening(self) -> Floats:
        return (
            self.packed if self.packed.size == len(self.diagonal) ** 2 else np.diag(self.diagonal)
        )

    @cached
    def covariance(self) -> Floats:
        return np.diag(self._variances) if self.is_diagonal else product(self.root, self.root.T)

    @cached
    def stds(self) -> Floats:
        """The kernel's standard deviation in each column. Its square may be beyond float64."""
        return 1 / self.diagonal if self.is_diagonal else np.hypot.reduce(self.root, axis=1)

    @cached
    def root(self) -> Floats:
        """The lower-triangular L with L Lᵀ = H."""
        return np.diag(self.stds) if self.is_diagonal else moments.inverse(self.packed)

    @cached
    def correlated(self) -> Flags:
        """For each column, whether it is correlated with some other column."""
        if self.is_diagonal:
            return np.zeros(len(self.diagonal), bool)
        return np.count_nonzero(self.covariance, axis=0) > 1

    @property
    def log_determinant(self) -> float:
        """log det A."""
        return sum(map(math.log, self.diagonal.tolist()))

    @cached
    def rounding_gain(self) -> float:
        """How far the rounding of A x can exceed that of its result; 1 for a diagonal H."""
        return 1.0 if self.is_diagonal else moments.amplification(self.packed)

    def whiten(self, offsets: Floats) -> Floats:
        """A x for each row x."""
        return _times(offsets, self.diagonal if self.is_diagonal else self.packed.T)

    def unwhiten(self, whitened: Floats) -> Floats:
        """L z for each row z."""
        if self.is_diagonal:
            return _times(whitened, self.stds)
        return product(whitened, self.root.T, use_blas=True)

    def unwhiten_gradients(self, gradients: Floats) -> Floats:
        """Aᵀ g for each row g: a gradient by whitened coordinates, as one by the data's."""
        return _times(gradients, self.diagonal if self.is_diagonal else self.packed)

    def whitened_extent(self, widths: Floats) -> Floats:
        """The widths, once it is whitened, of the box around a box of these `widths`."""
        return _times(widths[None], np.abs(self.diagonal if self.is_diagonal else self.packed.T))[0]

    def widest_grid(self, tolerance: float) -> float:
        """In bandwidths. On a wider grid, the rounding of coordinates would use up `tolerance`."""
        d = len(self.diagonal)
        return tolerance / (100 * d * (d + 3) * EPSILON * self.rounding_gain)

    def is_correlated(self, columns: Ints) -> bool:
        """Whether any of these columns is correlated with any other column."""
        return not self.is_diagonal and bool(self.correlated[columns].any())

    def marginal(self, columns: Ints) -> "Bandwidth":
        return Bandwidth.from_covariance(marginal_covariance(self.compact_covariance, columns))

    def scaled(self, factor: float) -> "Bandwidth":
        """The bandwidth whose standard deviations are `factor` times these."""
        return Bandwidth((self.diagonal if self.is_diagonal else self.packed) / factor)

    @property
    def compact_covariance(self) -> Floats:
        """H, as a vector if it is diagonal."""
        return self._variances if self.is_diagonal else self.covariance

    @cached
    def _variances(self) -> Floats:
        return self.stds**2


def _times(rows: Floats, matrix: Floats) -> Floats:
    """`rows @ matrix`, where a vector stands for a diagonal matrix. Overflow gives no warning."""
    return (
        np.einsum("ij,j->ij", rows, matrix, order="C")
        if matrix.ndim == 1
        else product(rows, matrix)
    )


def _accurate_whitening(covariance: Floats) -> Floats:
    """Factorising loses the condition number times a rounding.

    So a nearly singular covariance gets one step of iterative refinement, in higher precision.
    """
    whitening = moments.whitening(covariance, 0.0)
    assert whitening is not None
    # A diagonal entry grows with how well the columns before it predict its column.
    entries = zip(whitening.diagonal().tolist(), covariance.diagonal().tolist(), strict=True)
    if all(entry * math.sqrt(variance) < 10 for entry, variance in entries):
        return whitening
    units = np.ldexp(1.0, np.frexp(np.sqrt(covariance.diagonal()))[1])  # these scale exactly
    unitless = whitening * units
    near_root = precise_product(unitless, covariance / units / units[:, None])
    correction = moments.whitening(product(near_root, unitless.T), 0.0)
    return whitening if correction is None else product(correction, whitening)
