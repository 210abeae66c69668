"""Polars has no build for free-threaded Python, so there the tests that use it are skipped.

Many test files put Polars' frames into lists of cases. A placeholder lets those files be imported,
so that their other cases still run.
"""

import os
import sys
import sysconfig
from importlib.util import find_spec

import pytest


class MissingPolars:
    """Stands for Polars and all that it makes. A test that calls or reads one is skipped."""

    def skip_running_test(self, *arguments, **keywords):
        if "PYTEST_CURRENT_TEST" in os.environ:
            pytest.skip("Polars has no build for this Python")
        return self

    __call__ = __array__ = __len__ = skip_running_test

    def __getattr__(self, name):
        if name.startswith("_"):
            self.skip_running_test()
            raise AttributeError(name)
        return self

    def __instancecheck__(self, value):
        return False


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with pytest.MonkeyPatch.context() as monkeypatch:
        if sysconfig.get_config_var("Py_GIL_DISABLED") and not find_spec("polars"):
            for name in ("polars", "polars.testing"):
                monkeypatch.setitem(sys.modules, name, MissingPolars())
        return (yield)
