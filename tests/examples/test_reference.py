"""docs/reference.md is current and complete."""

import inspect
import pkgutil
import runpy
from pathlib import Path

import pytest

import densest as ds

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "make_reference.py"))
NAMES = [name for names in SCRIPT["SECTIONS"].values() for name in names]


def test_the_page_is_current():
    written = SCRIPT["PAGE"].read_text(encoding="utf-8")
    assert written == SCRIPT["page"](), "Run: python docs/make_reference.py"


def test_every_public_name_is_on_it():
    assert set(ds.__all__) <= set(NAMES)


@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith("compat.")])
def test_every_parameter_is_described(name):
    value = pkgutil.resolve_name(f"densest.{name}")
    missing = [each for each in inspect.signature(value).parameters if each not in value.__doc__]
    assert not missing
