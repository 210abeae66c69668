"""Time densest beside its peers, and print Markdown tables."""

import argparse
import os
import warnings
from fnmatch import fnmatchcase
from pathlib import Path

PICTURE = Path(__file__).parents[2] / "docs/images/time_against_error.png"


def read_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="groups or rows, such as: A B2 A5 'gaussian-d2-*', or all")
    add("--list", action="store_true", help="print the groups, rows and shapes")
    add("--shape", default="clusters", help="the shape of the data (default: clusters)")
    add("--ours-only", action="store_true", help="time no other library")
    add("--smoke", action="store_true", help="run at a tiny size; the figures mean nothing")
    add("--picture", nargs="?", type=Path, const=PICTURE, help="draw time against error instead")
    return parser, parser.parse_args()


def select(groups, name):
    """The rows that a name picks: a group's, or those that it matches up to a hyphen."""
    if name == "all":
        return [row for rows in groups.values() for row in rows]
    return groups.get(name) or [
        row
        for row in select(groups, "all")
        if fnmatchcase(row.name, name) or fnmatchcase(row.name, f"{name}-*")
    ]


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
    from .rows import EXTRA_GROUPS, GROUPS

    groups = GROUPS | EXTRA_GROUPS
    if arguments.list:
        for title, rows in groups.items():
            print(f"{title}: {' '.join(row.name for row in rows)}\n")
        print("shapes:", *SHAPES)
        return
    if arguments.shape not in SHAPES:
        parser.error(f"unknown shape {arguments.shape!r}; choose from {', '.join(SHAPES)}")
    chosen = set()
    for name in arguments.names or GROUPS:
        chosen.update(select(groups, name) or parser.error(f"no row or group {name!r}; see --list"))

    # Twenty EM steps are not meant to converge.
    warnings.filterwarnings("ignore", ".*did not converge")
    report.print_machine(arguments.shape)
    if arguments.picture:
        picture.draw(arguments.picture, arguments.shape)
        return
    misses = []
    for title, rows in groups.items():
        if rows := [row for row in rows if row in chosen]:
            misses += report.print_group(title, rows, arguments.shape, arguments.ours_only)
    if arguments.smoke:
        print(f"\nRan {len(chosen)} rows at a tiny size; the figures mean nothing.")
    else:
        print(f"\nTargets missed: {', '.join(misses) or 'none'}.")


if __name__ == "__main__":
    main()
