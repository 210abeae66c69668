"""Time densest beside its peers, and print Markdown tables."""

import argparse
import os
import warnings
from pathlib import Path

from ..suite.names import select

PICTURE = Path(__file__).parents[2] / "docs/images/time_against_error.png"


def read_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="groups or rows, such as: headline sums kde-d2 'knn-*', or all")
    add("--list", action="store_true", help="print the groups, rows and shapes")
    add("--shape", help="the data (default: overlapping; for the picture, clusters)")
    add("--ours-only", action="store_true", help="time no other library")
    add("--smoke", action="store_true", help="run at a tiny size; the figures mean nothing")
    add("--picture", nargs="?", type=Path, const=PICTURE, help="draw time against error instead")
    return parser, parser.parse_args()


def rows_named(groups, selector):
    rows = [row for group in groups.values() for row in group]
    if selector == "all":
        return rows
    names = select(selector, [row.name for row in rows])
    return groups.get(selector) or [row for row in rows if row.name in names]


def main():
    parser, arguments = read_arguments()
    if arguments.smoke:
        os.environ["DENSEST_BENCH_SMOKE"] = "1"
    else:
        # These hold the peers' BLAS back, and it reads them when NumPy is imported.
        for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OPENBLAS_NUM_THREADS"):
            os.environ.pop(variable, None)

    from ..suite.workloads.shapes import SHAPES
    from . import picture, report
    from .rows import EXTRA_GROUPS, GROUPS, SUMMARIES

    groups = GROUPS | EXTRA_GROUPS
    if arguments.list:
        for title, rows in (SUMMARIES | groups).items():
            print(f"{title}: {' '.join(dict.fromkeys(row.name for row in rows))}\n")
        print("shapes:", *SHAPES)
        return
    if arguments.shape not in (None, *SHAPES):
        parser.error(f"unknown shape {arguments.shape!r}; choose from {', '.join(SHAPES)}")
    chosen = set()
    for name in arguments.names or GROUPS:
        if name not in (*SUMMARIES, "serial"):
            chosen.update(rows_named(groups, name) or parser.error(f"no {name!r}; see --list"))

    # Twenty EM steps are not meant to converge.
    warnings.filterwarnings("ignore", ".*did not converge")
    report.print_machine()
    if arguments.picture:
        picture.draw(arguments.picture, arguments.shape or "clusters")
        return
    misses, shape = [], arguments.shape or "overlapping"
    for title, rows in SUMMARIES.items():
        if {title, "all"} & set(arguments.names):
            report.print_summary(title, rows, shape, arguments.ours_only)
    for title, rows in groups.items():
        if rows := [row for row in rows if row in chosen]:
            misses += report.print_group(title, rows, shape, arguments.ours_only)
    if {"serial", "all"} & set(arguments.names):
        misses += report.print_serial_shares(shape)
    if arguments.smoke:
        print("\nThese ran at a tiny size; the figures mean nothing.")
    elif chosen or misses:
        print(f"\nTargets missed: {', '.join(misses) or 'none'}.")


if __name__ == "__main__":
    main()
