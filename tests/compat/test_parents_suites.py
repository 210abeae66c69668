"""SciPy's and scikit-learn's own tests, from the installed packages, run against our classes."""

import importlib.util
import re
import subprocess
import sys

import pytest

# The class is replaced before the parent's tests import it. The count proves that they used ours.
RUNNER = """
import importlib, sys
import pytest
from densest import compat
from densest.compat._sums import KernelDensitySum

package, name, *arguments = sys.argv[1:]
setattr(importlib.import_module(package), name, getattr(compat, name))
calls, evaluate = [], KernelDensitySum.__call__
KernelDensitySum.__call__ = lambda *args: calls.append(1) or evaluate(*args)
status = pytest.main(arguments)
print(len(calls), "sums")
sys.exit(status)
"""


@pytest.mark.parametrize(
    ("package", "name", "tests"),
    [
        ("scipy.stats", "gaussian_kde", "test_kdeoth"),
        ("sklearn.neighbors", "KernelDensity", "test_kde"),
    ],
)
def test_the_parents_tests_pass(package, name, tests, tmp_path):
    path = importlib.util.find_spec(f"{package}.tests.{tests}").origin
    settings = tmp_path / "pytest.ini"
    # SciPy itself skips the tests marked xslow unless asked; they take a minute.
    settings.write_text("[pytest]\nmarkers = xslow\naddopts = -q -m 'not xslow' --noconftest")
    arguments = [package, name, path, "-c", settings, "--basetemp", tmp_path / "files"]
    result = subprocess.run(
        [sys.executable, "-c", RUNNER, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) > 40
    assert int(re.search(r"(\d+) sums", result.stdout)[1]) > 5
