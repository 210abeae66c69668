"""Arithmetic on large matrices."""

import _thread
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from densest._engine.matrices import gram, interruptibly, log_determinant


@pytest.mark.parametrize("d", [5, 450])
def test_results_and_errors_are_numpys(d):
    rows = np.random.default_rng(0).standard_normal((d, 2 * d))
    matrix = gram(rows)
    assert_array_equal(matrix, matrix.T)
    assert_allclose(matrix, rows @ rows.T, atol=1e-10)
    assert log_determinant(matrix) == pytest.approx(np.log(np.linalg.eigvalsh(matrix)).sum())
    with pytest.raises(np.linalg.LinAlgError):
        interruptibly(np.linalg.cholesky, -matrix)


def test_ctrl_c_does_not_wait_for_a_decomposition():
    may_end, ended = threading.Event(), []

    def decompose(matrix):
        _thread.interrupt_main()
        ended.append(may_end.wait(30))

    with pytest.raises(KeyboardInterrupt):
        interruptibly(decompose, np.empty((500, 500)))
    assert not ended
    may_end.set()
