"""Decide, from the measurements of two commits, whether the second is worse."""

import math
from dataclasses import dataclass, field
from enum import StrEnum

FACTOR = 1.25  # a result that is worse by more than this fails
RISK = 0.02  # the chance that the median ratio of times lies beyond one end of its interval
MEMORY_SLACK = 4e6  # bytes; resident memory moves in pages of up to 2 MB
ROUNDING = 1e-12  # any change to the order of a sum moves errors below this
THREADED = 0.15  # a call is threaded if a second thread does this fraction of its work


class Verdict(StrEnum):
    PASSED = "passed"
    WORSE = "worse"
    UNDECIDED = "undecided"


@dataclass
class Measurements:
    """One workload at one commit. A list is empty where the measure does not apply."""

    seconds: list[float] = field(default_factory=list)
    extra_bytes: list[float] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    second_thread: list[float] = field(default_factory=list)  # its fraction of the CPU time


def judge(base, head):
    """The verdict on each measure that applies."""
    measures = (
        ("time", judge_time, base.seconds, head.seconds),
        ("memory", judge_memory, base.extra_bytes, head.extra_bytes),
        ("error", judge_error, base.errors, head.errors),
        ("threading", judge_threading, base.second_thread, head.second_thread),
    )
    return {name: rule(before, after) for name, rule, before, after in measures if before}


def judge_time(base, head):
    """Times pass only when the whole interval of their median ratio is within the factor."""
    low, high = median_interval(ratios(base, head))
    if high <= FACTOR:
        return Verdict.PASSED
    return Verdict.WORSE if low > FACTOR else Verdict.UNDECIDED


def judge_memory(base, head):
    return Verdict.PASSED if min(head) <= FACTOR * min(base) + MEMORY_SLACK else Verdict.WORSE


def judge_error(base, head):
    limit = FACTOR * max(*base, ROUNDING)
    return Verdict.PASSED if head and all(error <= limit for error in head) else Verdict.WORSE


def judge_threading(base, head):
    """Load can starve the second thread, so a loss is never certain: it stays undecided."""
    is_lost = max(base) >= THREADED and max(head) < max(base) / 3
    return Verdict.UNDECIDED if is_lost else Verdict.PASSED


def ratios(base, head):
    """Each time at HEAD over the time at BASE that was taken next to it."""
    return [after / before for before, after in zip(base, head, strict=True)]


def median_interval(values):
    """The sign test's confidence interval for the median. It is unbounded below six values."""
    ordered, n = sorted(values), len(values)
    interval, chance = (-math.inf, math.inf), 0.0
    for beyond in range(n // 2):
        chance += math.comb(n, beyond) / 2**n
        if chance > RISK:
            break
        interval = ordered[beyond], ordered[-1 - beyond]
    return interval
