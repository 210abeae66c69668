#!/usr/bin/env python3
"""Set up and run the project's jobs: `python dev.py JOB [ARGUMENTS]`.

It needs only Python and a C compiler. A job first installs what it needs into `.venv`, and
builds what has changed. Arguments go to the job's program.
"""

import os
import re
import shlex
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = BIN / "python"

# One workload for each route and model: the gate's quick profile.
QUICK = "A1-d2|A3-d2|A5-d2|A6|B1|B2|B4-default|B5|B6-counts|B7|B8|B9-query|C1-d2|C2-d2|C3|auto-d1"
# A result that is worse by this factor fails the gate.
GATE_FACTOR = 1.25
GATE_RUNS = 3


def quickstart():
    """Run examples/quickstart.py."""
    install_densest()
    run(PYTHON, "examples/quickstart.py")


def test(*arguments):
    """Run the tests."""
    install_densest("test")
    run(PYTHON, "-m", "pytest", *arguments)


def lint():
    """Run ruff, cython-lint and mypy."""
    install("lint", "test")
    run(BIN / "ruff", "check")
    run(BIN / "ruff", "format", "--check")
    run(BIN / "cython-lint", *(ROOT / "densest_c").rglob("*.p[yx][xd]"))
    run(PYTHON, "-m", "mypy")


def sanitize(*arguments):
    """Run the engine's tests with bounds checks, ASan and UBSan (Linux, GCC)."""
    install_densest("test")
    native = output(PYTHON, "-c", "import densest; print(densest._compiled.instruction_set)")
    site = ROOT / "build/sanitize/site"
    options = ["-Dsanitize=true", f"-Dinstruction_sets={native}", "-Doptimization=1"]
    settings = [f"-Csetup-args={option}" for option in options]
    build("sanitize", "--no-deps", "--upgrade", f"--target={site}", *settings)
    # ASan must load before Python does, and with it the C++ library whose exceptions it hooks.
    libraries = [output("gcc", f"-print-file-name={name}.so") for name in ("libasan", "libstdc++")]
    run(
        *(PYTHON, "-m", "pytest", "--capture=sys"),
        # A failed bounds check in a nogil loop cannot raise; it is reported as unraisable.
        *("-W", "error::pytest.PytestUnraisableExceptionWarning"),
        *(arguments or ["tests/engine"]),
        PYTHONPATH=str(site),
        LD_PRELOAD=" ".join(libraries),
        ASAN_OPTIONS="detect_leaks=0:allocator_may_return_null=1",
        UBSAN_OPTIONS="print_stacktrace=1",
    )


def compare(*arguments):
    """Time densest beside its peers."""
    install_densest("peers")
    run(PYTHON, "-m", "benchmarks.compare", *arguments)


def smoke():
    """Check the asv suite, and run every benchmark once at a tiny size."""
    install_densest("test", "peers", "bench")
    os.environ["DENSEST_BENCH_SMOKE"] = "1"
    asv("machine", "--yes")
    asv("check", "--python=same")
    asv("run", "--python=same", "--quick", "--dry-run", "--show-stderr")
    run(PYTHON, "-m", "benchmarks.compare", "--smoke", "all")
    run(PYTHON, "-m", "benchmarks.compare", "--smoke", "--picture=build/smoke.png")
    for script in sorted((ROOT / "benchmarks").glob("[a-z]*.py")):
        run(PYTHON, "-m", f"benchmarks.{script.stem}")


def gate(base="main", head="HEAD", *arguments):
    """BASE HEAD [--full]: fail if time, peak memory or error is worse at HEAD."""
    install("bench")
    asv("machine", "--yes")
    if not arguments:
        arguments = ("--bench", rf"\('({QUICK})'\)|timeraw_import")
    # asv has its own clone, in which HEAD and local branches may mean something else.
    commits = [output("git", "rev-parse", f"{name}^{{commit}}") for name in (base, head)]
    command = [BIN / "asv", "continuous", f"--factor={GATE_FACTOR}", "--interleave-rounds"]
    arguments = [argument for argument in arguments if argument != "--full"]
    # On a shared machine some time is always off by chance, so a regression must repeat.
    for _ in range(GATE_RUNS):
        print("Measuring; this takes a few minutes.", flush=True)
        result = subprocess.run(
            [*command, "--show-stderr", *arguments, *commits],
            cwd=ROOT / "benchmarks",
            stdout=subprocess.PIPE,
            text=True,
        )
        print(result.stdout)
        worse = re.findall(r"^\| [+!] .*\| (\S+) +\|$", result.stdout, re.MULTILINE)
        if result.returncode == 0 or not worse:
            break
        arguments = ["--bench", "|".join(map(re.escape, worse))]
    result.check_returncode()


def history(*arguments):
    """[RANGE]: measure commits (default: the tip of main), and build asv's pages."""
    install("bench")
    asv("machine", "--yes")
    try:
        asv("run", *(arguments or ["main^!"]))
    finally:  # An old commit may lack what a newer benchmark calls.
        asv("publish")
    print(f"Open the pages with: cd benchmarks && {BIN / 'asv'} preview")


def wheel():
    """Build the source archive and a manylinux wheel in dist/ (Linux x86-64, micromamba)."""
    release("wheel")


def release(*checks):
    """[CHECKS]: build the archive and wheel, and try them and the other builds."""
    install("release", "build")
    run(PYTHON, "tools/release.py", *checks)


def install(*groups):
    if not (VENV / "pyvenv.cfg").exists():
        venv.create(VENV, with_pip=True)
    pip_install("pip>=25.1")  # the first to know dependency groups
    pip_install(*(f"--group={group}" for group in groups))


def install_densest(*groups):
    install("build", *groups)
    build("dev")


def build(folder, *options):
    print("Building densest; the first build takes a few minutes.", flush=True)
    pip_install("--no-build-isolation", f"-Cbuild-dir=build/{folder}", *options, ".")


def pip_install(*arguments):
    run(PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *arguments)


def asv(*arguments):
    run(BIN / "asv", *arguments, cwd=ROOT / "benchmarks")


def run(*command, cwd=ROOT, **variables):
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(command, cwd=cwd, env=os.environ | {"PATH": path} | variables, check=True)


def output(*command):
    return subprocess.check_output(command, cwd=ROOT, text=True).strip()


def main(name=None, *arguments):
    jobs = (quickstart, test, lint, sanitize, compare, smoke, gate, history, wheel, release)
    job = next((job for job in jobs if job.__name__ == name), None)
    if job is None:
        print(__doc__, *(f"  {job.__name__:11} {job.__doc__}" for job in jobs), sep="\n")
        sys.exit(0 if name in (None, "-h", "--help") else 2)
    if sys.version_info < (3, 11):  # noqa: UP036  (this script runs before anything is installed)
        sys.exit(f"densest needs Python 3.11 or later; this is {sys.version.split()[0]}.")
    try:
        job(*arguments)
    except subprocess.CalledProcessError as error:
        sys.exit(f"Failed with status {error.returncode}: {shlex.join(map(str, error.cmd))}")


if __name__ == "__main__":
    main(*sys.argv[1:])
