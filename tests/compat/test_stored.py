"""Drop-in models that release 0.1.0 stored, with queries and its answers. Never made again."""

import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose


@pytest.mark.parametrize("name", ["gaussian_kde", "KernelDensity"])
def test_a_model_of_format_1_gives_its_answers(name):
    stored = (Path(__file__).parent / "format-1" / f"{name}.pickle").read_bytes()
    assert b"LastSum" in stored
    model, method, queries, expected = pickle.loads(stored)
    assert_allclose(getattr(model, method)(queries), expected, atol=2e-10)
    assert b"LastSum" not in pickle.dumps(model)
