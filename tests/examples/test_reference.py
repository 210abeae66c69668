"""docs/reference.md is current and complete."""

import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import pytest

import densest as ds

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "make_reference.py"))
NAMES = [name for names in SCRIPT["SECTIONS"].values() for name in names]


def described(value):
    """The type and meaning of each name under a docstring's Parameters heading."""
    _, *sections = SCRIPT["HEADING"].split(inspect.getdoc(value))
    body = dict(zip(sections[::2], sections[1::2], strict=True)).get("Parameters", "")
    entries = re.findall(r"^(\w[\w, ]*) : (.*(?:\n .*)*)", body, re.MULTILINE)
    return {name: text for names, text in entries for name in names.split(", ")}


def test_the_page_is_current():
    written = SCRIPT["PAGE"].read_text(encoding="utf-8")
    assert written == SCRIPT["page"](), "Run: python docs/make_reference.py"


def test_every_public_name_is_on_it():
    assert set(ds.__all__) <= set(NAMES)


@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith("compat.")])
def test_every_parameter_is_described(name):
    value = pkgutil.resolve_name(f"densest.{name}")
    parameters = inspect.signature(value).parameters
    entries = described(value)
    assert list(entries) == list(parameters)
    assert all(entries.values())
