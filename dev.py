#!/usr/bin/env python3
"""Set up and run the project's jobs: `python dev.py JOB [ARGUMENTS]`.

It needs only Python and a C compiler. A job first installs what it needs into `.venv`, and
builds what has changed. Arguments go to the job's program.
"""

import os
import shlex
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = BIN / "python"

# Between them, the tests in these folders call every entry point of every compiled module.
COMPILED_TESTS = [
    *("tests/compiled", "tests/engine", "tests/bandwidth", "tests/kde", "tests/knn"),
    *("tests/models", "tests/classifiers", "tests/pickles"),
]
# Prints the builds that this CPU can run, slowest first.
LIST_INSTRUCTION_SETS = "import densest; print(*densest._compiled.usable_instruction_sets())"


def quickstart():
    """Run examples/quickstart.py."""
    install_densest()
    run(PYTHON, "examples/quickstart.py")


def test(*arguments):
    """Run the tests."""
    install_densest("test")
    run(PYTHON, "-m", "pytest", *arguments)


def lint():
    """Run ruff, cython-lint, mypy and import-linter."""
    install("lint", "test")
    run(BIN / "ruff", "check")
    run(BIN / "ruff", "format", "--check")
    sources = sorted((ROOT / "densest_c").rglob("*"))
    run(BIN / "cython-lint", *(path for path in sources if path.suffix in (".pyx", ".pxd", ".pxi")))
    run(PYTHON, "-m", "mypy")
    run(BIN / "lint-imports", PYTHONPATH="src")


def simd(*arguments):
    """Test the compiled modules under each other instruction set that this CPU has."""
    install_densest("test")
    for name in output(PYTHON, "-c", LIST_INSTRUCTION_SETS).split()[:-1]:
        print(f"Instruction set: {name}", flush=True)
        run(PYTHON, "-m", "pytest", *(arguments or COMPILED_TESTS), DENSEST_SIMD=name)


def sanitize(*arguments):
    """Test the compiled modules with bounds checks, ASan and UBSan (Linux, GCC)."""
    install_densest("test")
    native = output(PYTHON, "-c", LIST_INSTRUCTION_SETS).split()[-1]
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
        *(arguments or COMPILED_TESTS),
        PYTHONPATH=str(site),
        LD_PRELOAD=" ".join(libraries),
        ASAN_OPTIONS="detect_leaks=0:allocator_may_return_null=1",
        UBSAN_OPTIONS="print_stacktrace=1",
    )


def compare(*arguments):
    """Time densest beside its peers."""
    install_densest("peers", "quality")
    run(PYTHON, "-m", "benchmarks.compare", *arguments)


def quality(*arguments):
    """[SECTIONS] [--peers] [--plots]: score the default densities on real and known data."""
    install_densest("quality")
    run(PYTHON, "-m", "benchmarks.quality", *arguments)


def smoke():
    """Check the asv suite, and run every benchmark once at a tiny size."""
    install_densest("test", "peers", "quality", "bench")
    os.environ["DENSEST_BENCH_SMOKE"] = "1"
    asv("machine", "--yes")
    asv("check", "--python=same")
    asv("run", "--python=same", "--quick", "--dry-run", "--show-stderr")
    run(PYTHON, "-m", "benchmarks.compare", "--smoke", "all")
    run(PYTHON, "-m", "benchmarks.compare", "--smoke", "--picture=build/smoke.png")
    run(PYTHON, "-m", "benchmarks.quality")
    run(PYTHON, "-m", "benchmarks.quality", "--plots")
    for script in sorted((ROOT / "benchmarks").glob("[a-z]*.py")):
        run(PYTHON, "-m", f"benchmarks.{script.stem}")


def gate(*arguments):
    """BASE HEAD [NAMES] [--full]: fail if time, memory, error or threading is worse at HEAD."""
    install("build", "gate")
    run(PYTHON, "-m", "benchmarks.gate", *arguments)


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
    """[CHECKS] [-- PYTEST ARGUMENTS]: build the archive and the wheels, and try them."""
    install("release", "build")
    run(PYTHON, "-m", "tools.release", *checks)


def install(*groups):
    if not (VENV / "pyvenv.cfg").exists():
        venv.create(VENV, with_pip=True)
    pip_install("pip>=25.1")  # the first to know dependency groups
    pip_install(*(f"--group={group}" for group in groups))


def install_densest(*groups):
    install("build", *groups)
    # As in the wheel, unless this Python is free-threaded and so has no limited API.
    is_limited = not sysconfig.get_config_var("Py_GIL_DISABLED")
    build("dev", f"-Csetup-args=-Dpython.allow_limited_api={str(is_limited).lower()}")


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
    checks = (quickstart, test, lint, simd, sanitize)
    jobs = (*checks, compare, quality, smoke, gate, history, wheel, release)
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
