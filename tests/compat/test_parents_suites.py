"""SciPy's and scikit-learn's own tests, from the installed packages, run against our drop-ins."""

import importlib.util
import re
import subprocess
import sys

import pytest

# Names are replaced before the parent's tests import them. The count proves that they used ours.
RUNNER = """
import pkgutil, sys
import pytest
from densest.compat import _mutual_info, _sums

def counted(function):
    return lambda *args, **keywords: calls.append(1) or function(*args, **keywords)

calls, (replacements, *arguments) = [], sys.argv[1:]
_sums.KernelDensitySum.__call__ = counted(_sums.KernelDensitySum.__call__)
_mutual_info.of_pair = counted(_mutual_info.of_pair)
for pair in replacements.split():
    theirs, ours = pair.split("=")
    module, name = theirs.split(":")
    setattr(pkgutil.resolve_name(module), name, pkgutil.resolve_name(f"densest.compat.{ours}"))
status = pytest.main(arguments)
print(len(calls), "calls")
sys.exit(status)
"""
MUTUAL_INFO = """
sklearn.feature_selection:mutual_info_classif=mutual_info_classif
sklearn.feature_selection:mutual_info_regression=mutual_info_regression
sklearn.feature_selection._mutual_info:_compute_mi=_mutual_info.of_pair
"""


@pytest.mark.parametrize(
    ("tests", "replacements", "least_passed"),
    [
        ("scipy.stats.tests.test_kdeoth", "scipy.stats:gaussian_kde=gaussian_kde", 40),
        ("sklearn.neighbors.tests.test_kde", "sklearn.neighbors:KernelDensity=KernelDensity", 40),
        ("sklearn.feature_selection.tests.test_mutual_info", MUTUAL_INFO, 12),
    ],
    ids=["gaussian_kde", "KernelDensity", "mutual_info"],
)
def test_the_parents_tests_pass(tests, replacements, least_passed, tmp_path):
    path = importlib.util.find_spec(tests).origin
    settings = tmp_path / "pytest.ini"
    # SciPy itself skips the tests marked xslow unless asked; they take a minute.
    settings.write_text("[pytest]\nmarkers = xslow\naddopts = -q -m 'not xslow' --noconftest")
    arguments = [replacements, path, "-c", settings, "--basetemp", tmp_path / "files"]
    if replacements == MUTUAL_INFO:
        arguments += ["-p", "sklearn.conftest"]  # for its fixtures
    result = subprocess.run(
        [sys.executable, "-c", RUNNER, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) > least_passed
    assert int(re.search(r"(\d+) calls", result.stdout)[1]) > 5
