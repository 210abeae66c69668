"""Stored models must open in every later release. The files here are never made again.

Each holds a fitted model, queries, and the answers that it gave under AVX-512.
"""

import os
import pickle
import pickletools
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import densest as ds

FILES = sorted(Path(__file__).parent.glob("format-*/*.pickle"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_gives_its_answers(path):
    model, parameters, calls = pickle.loads(path.read_bytes())
    # A stored model keeps its value of a default that has since changed, and so now shows it.
    assert re.sub("(, )?(covariance='full'|adaptive=False)", "", repr(model)) == parameters
    for method, arguments, expected in calls:
        np.testing.assert_allclose(getattr(model, method)(*arguments), expected, 3e-6, 3e-6)


def test_every_estimator_is_stored():
    stored = {type(pickle.loads(path.read_bytes())[0]).__name__ for path in FILES}
    assert stored == {name for name in ds.__all__ if hasattr(getattr(ds, name), "fit")}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_pickle_names_no_private_module(path):
    fresh = pickle.dumps(pickle.loads(path.read_bytes()))
    texts = [argument for _, argument, _ in pickletools.genops(fresh) if isinstance(argument, str)]
    assert not [text for text in texts if text.startswith("densest.")]


def test_the_baseline_build_opens_them():
    test = f"{__file__}::test_a_stored_model_gives_its_answers"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    subprocess.run(command, env=os.environ | {"DENSEST_SIMD": "baseline"}, check=True)
