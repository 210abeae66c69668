"""The gate's verdicts, on made-up measurements. Nothing here is timed."""

import math
from contextlib import nullcontext
from itertools import cycle
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks.gate import __main__ as gate
from benchmarks.gate import rounds, verdicts, worker
from benchmarks.gate.verdicts import Measurements, Verdict, judge

PASSED, WORSE, UNDECIDED = Verdict


def verdict(**measure):
    ((field, (base, head)),) = measure.items()
    (result,) = judge(Measurements(**{field: base}), Measurements(**{field: head})).values()
    return result


@pytest.mark.parametrize(
    ("ratios", "expected"),
    [
        ([1.0] * 6, PASSED),
        ([0.3] * 6, PASSED),
        ([1.5] * 6, WORSE),
        ([1.0] * 5, UNDECIDED),
        ([1.0] * 5 + [2.0], UNDECIDED),
        ([1.0] * 8 + [2.0], PASSED),
        ([1.5] * 8 + [0.7], WORSE),
        ([0.9, 3.0] * 15, UNDECIDED),
    ],
)
def test_times_pass_only_when_they_are_shown_to_be_within_the_factor(ratios, expected):
    # The load changes tenfold from pair to pair, and cancels within each.
    base = np.geomspace(1, 10, len(ratios))
    assert verdict(seconds=(list(base), list(base * ratios))) == expected


@pytest.mark.parametrize("n", range(6, 31))
def test_the_interval_is_the_narrowest_within_the_risk(n):
    low, high = verdicts.median_interval(range(n))
    assert low == n - 1 - high
    assert binom.cdf(low, n, 0.5) <= verdicts.RISK < binom.cdf(low + 1, n, 0.5)


@pytest.mark.parametrize(
    ("measure", "base", "head", "expected"),
    [
        ("extra_bytes", [100e6], [150e6, 110e6], PASSED),
        ("extra_bytes", [100e6], [150e6, 150e6], WORSE),
        ("extra_bytes", [0], [2e6], PASSED),
        ("errors", [1e-8], [1.1e-8], PASSED),
        ("errors", [1e-8], [2e-8], WORSE),
        ("errors", [0], [1e-13], PASSED),
        ("errors", [1e-8], [math.nan], WORSE),
        ("errors", [1e-8], [], WORSE),
        ("second_thread", [0.5, 0.4], [0.0, 0.3], PASSED),
        ("second_thread", [0.5, 0.4], [0.0, 0.1], UNDECIDED),
        ("second_thread", [0.01], [0.0], PASSED),
    ],
)
def test_memory_error_and_threading(measure, base, head, expected):
    assert verdict(**{measure: (base, head)}) == expected


@pytest.mark.parametrize(
    ("head_seconds", "pairs", "reason"),
    [
        ([1.0], 6, None),
        ([1.5], 6, "time is worse"),
        ([2.0] + [1.0] * 99, 9, None),
        ([0.9, 3.0], rounds.PAIRS * rounds.MOST_ROUNDS, "too noisy"),
    ],
)
def test_an_undecided_time_is_measured_again_and_never_passes(
    monkeypatch, capsys, head_seconds, pairs, reason
):
    def made_up_worker(name, seconds, label):
        ask = lambda field: next(seconds) if field == "seconds" else None  # noqa: E731
        return nullcontext(SimpleNamespace(ask=ask))

    monkeypatch.setattr(rounds, "Worker", made_up_worker)
    reasons = gate.check("made-up", (cycle([1.0]), cycle(head_seconds)))
    assert f"({pairs:2})" in capsys.readouterr().out
    assert [reason in text for text in reasons] == ([True] if reason else [])


def test_a_worker_has_every_measure():
    measures = worker.measures_of("one-query")
    assert measures.keys() == vars(Measurements()).keys()
    assert 0 < measures["errors"]() <= 1e-6


def test_a_workload_that_cannot_run_fails(tmp_path):
    (tmp_path / "densest.py").write_text("raise ImportError")
    assert gate.check("one-query", (tmp_path, tmp_path)) == ["it does not run at BASE"]
