"""Build the source archive and the wheels from the last commit, and try them. It publishes nothing.

Run it as `python dev.py release [CHECKS] [-- PYTEST ARGUMENTS]`; docs/releasing.md lists what each
check needs.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tools import arm, linux, windows
from tools.workspace import DIST, ROOT, CheckFailed, Workspace, conda_environment, run


def workflows(workspace):
    """actionlint accepts the workflows, and cibuildwheel its settings for each platform."""
    programs = conda_environment("linters", "actionlint", "shellcheck") / "bin"
    run(programs / "actionlint", f"-shellcheck={programs / 'shellcheck'}")
    for platform, cpu in (("linux", "x86_64,aarch64"), ("macos", "arm64"), ("windows", "AMD64")):
        run("cibuildwheel", "--print-build-identifiers", f"--platform={platform}", f"--archs={cpu}")


CHECKS = {
    check.__name__: check
    for check in (
        *(linux.wheel, linux.pythons, linux.lowest, linux.archive, linux.git, linux.nogil),
        *(linux.clang, linux.serial, windows.windows, arm.macos, arm.aarch64, workflows),
    )
}


def build_archive():
    for old in DIST.glob("*.tar.gz"):
        old.unlink()
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", f"--outdir={DIST}", ROOT)


def outcome_of(check, pytest_arguments):
    print(f"\n=== {check.__name__}: {check.__doc__}", flush=True)
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        # So that ccache knows the same file in another temporary folder.
        os.environ.update(CCACHE_BASEDIR=folder, CCACHE_NOHASHDIR="1")
        try:
            check(Workspace(Path(folder), pytest_arguments))
        except (subprocess.CalledProcessError, FileNotFoundError, CheckFailed) as error:
            return f"FAILED: {error}"
    return f"passed in {time.monotonic() - start:.0f} s"


def main(*arguments):
    split = arguments.index("--") if "--" in arguments else len(arguments)
    names, pytest_arguments = arguments[:split], arguments[split + 1 :]
    if not set(names) <= set(CHECKS):
        sys.exit("\n".join(f"{name:10} {check.__doc__}" for name, check in CHECKS.items()))
    build_archive()
    outcomes = {name: outcome_of(CHECKS[name], pytest_arguments) for name in names or CHECKS}
    print("", *(f"{name:10} {outcome}" for name, outcome in outcomes.items()), sep="\n")
    sys.exit(any(outcome.startswith("FAILED") for outcome in outcomes.values()))


if __name__ == "__main__":
    main(*sys.argv[1:])
