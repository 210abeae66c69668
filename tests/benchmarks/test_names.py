"""Workloads can be chosen by name, pattern or code."""

import pytest

from benchmarks.gate.profiles import EVERY, QUICK
from benchmarks.suite.names import CODES, select


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("kde-d2", ["kde-d2"]),
        ("default-d?", ["default-d1", "default-d2", "default-d3"]),
        ("B2", ["kde-d2"]),
        ("B9", ["one-query", "small-scott"]),
        ("Z", []),
    ],
)
def test_a_selector_picks_its_workloads(selector, expected):
    assert select(selector, EVERY) == expected


def test_every_listed_name_is_a_workload():
    assert {*CODES.values(), *QUICK} <= set(EVERY)
