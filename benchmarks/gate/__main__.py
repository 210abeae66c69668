"""Fail if CPU time, peak memory, error or threading is worse at HEAD than at BASE."""

import argparse
import statistics
import subprocess
import sys

from ..suite.names import select
from .builds import installed
from .rounds import WorkerError, measure
from .verdicts import Verdict, judge, median_interval, ratios

LINE = "{:26} {:>11} {:>20} {:>12} {:>21} {:>11}  {}"
HEADER = ("Workload", "Time ratio", "Its interval (pairs)", "Memory (MB)", "Error", "2nd thread")
FAILURES = {
    ("time", Verdict.UNDECIDED): "time is too noisy to judge, or too near the limit",
    ("threading", Verdict.UNDECIDED): "the second thread has lost most of its work",
}


def read_arguments():
    parser = argparse.ArgumentParser(prog="python dev.py gate", description=__doc__)
    add = parser.add_argument
    add("base", nargs="?", default="main", metavar="BASE", help="a commit (default: main)")
    add("head", nargs="?", default="HEAD", metavar="HEAD", help="a commit (default: HEAD)")
    add("names", nargs="*", help="workloads or patterns (default: the quick profile)")
    add("--full", action="store_true", help="every tracked workload, and bandwidth quality")
    return parser, parser.parse_intermixed_args()


def cells(base, head):
    def both(field, form, summary):
        before, after = getattr(base, field), getattr(head, field)
        return f"{summary(before):{form}} to {summary(after):{form}}" if before else ""

    times = ["", ""]
    if pairs := ratios(base.seconds, head.seconds):
        low, high = median_interval(pairs)
        times = [f"{statistics.median(pairs):.2f}", f"{low:.2f} to {high:.2f} ({len(pairs):2})"]
    return [
        *times,
        both("extra_bytes", ".0f", lambda sizes: min(sizes) / 1e6),
        both("errors", ".2e", max),
        both("second_thread", ".0%", lambda fractions: max(0, *fractions)),
    ]


def check(name, folders):
    """Print the workload's line, and return the reasons why it fails."""
    try:
        base, head = measure(name, *folders)
    except WorkerError as error:
        figures, reasons = [""] * 5, [str(error)]
    else:
        figures = cells(base, head)
        reasons = [
            FAILURES.get((quantity, verdict), f"{quantity} is worse")
            for quantity, verdict in judge(base, head).items()
            if verdict != Verdict.PASSED
        ]
    print(LINE.format(name, *figures, "FAILED" if reasons else "passed"), flush=True)
    return reasons


def main():
    parser, arguments = read_arguments()
    try:
        folders = installed(arguments.base), installed(arguments.head)
    except subprocess.CalledProcessError:
        sys.exit("The gate fails: a commit could not be found or built.")
    # The workloads import densest, which need not be installed here.
    sys.path.insert(0, str(folders[1]))
    from .profiles import EVERY, FULL, QUICK

    names = []
    for selector in arguments.names:
        names += select(selector, EVERY) or parser.error(f"no workload {selector!r}")
    names = dict.fromkeys(names or (FULL if arguments.full else QUICK))

    print(LINE.format(*HEADER, "Verdict"))
    failures = [f"{name}: {reason}" for name in names for reason in check(name, folders)]
    if failures:
        sys.exit("\n  ".join(["\nThe gate fails.", *failures]))
    print("\nThe gate passes.")


if __name__ == "__main__":
    main()
