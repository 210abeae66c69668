"""Build the source archive and the wheel from the last commit, and try them. It publishes nothing.

Run it as `python dev.py release [CHECKS]`; docs/releasing.md lists what each check needs.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from itertools import chain
from pathlib import Path

from dev import COMPILED_TESTS, LIST_INSTRUCTION_SETS

ROOT = Path(__file__).resolve().parents[1]
DIST = ROOT / "dist"
TOOLS = ROOT / "build/release-tools"
PYTHONS = ("3.11", "3.12", "3.13")
PLATFORM = "manylinux_2_28_x86_64"
CONDA_PACKAGES = ("sysroot_linux-64=2.28", "libgomp", "actionlint", "shellcheck")

CROSS_FILE = """
[binaries]
c = 'aarch64-linux-gnu-gcc'
strip = 'aarch64-linux-gnu-strip'
cython = 'cython'
python = '{python}'
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
"""
BESIDE_SKLEARN = """
import {}, {}
import numpy as np, densest, sklearn.cluster
X = np.random.default_rng(0).normal(size=(50_000, 2))
expected = densest.KNNDensity(10, n_threads=1).fit(X).radius(X)
for _ in range(3):
    sklearn.cluster.KMeans(4, n_init=1).fit(X)
    assert (densest.KNNDensity(10, n_threads=2).fit(X).radius(X) == expected).all()
"""


def wheel(scratch):
    """The archive and, from it, the wheel, linked against glibc 2.28."""
    shutil.rmtree(DIST, ignore_errors=True)
    run(sys.executable, "-m", "build", "--sdist", f"--outdir={DIST}", ROOT)
    libraries = tools() / "lib"
    sysroot = f"--sysroot={TOOLS}/x86_64-conda-linux-gnu/sysroot"
    unrepaired = build_wheel(
        scratch,
        CFLAGS=sysroot,
        # -B puts these folders before the compiler's own, which hold the host's libraries.
        LDFLAGS=f"{sysroot} -B{libraries} -B{TOOLS}/x86_64-conda-linux-gnu/sysroot/usr/lib64",
    )
    run(
        *("auditwheel", "repair", f"--plat={PLATFORM}", "--only-plat", f"--wheel-dir={DIST}"),
        *("--strip", unrepaired),
        LD_LIBRARY_PATH=libraries,
    )
    built = only(DIST, f"*-abi3-{PLATFORM}.whl")
    run("abi3audit", "--strict", built)
    names = "\n".join(zipfile.ZipFile(built).namelist())
    for part in ("/baseline/", "/avx2/", "/avx512/", ".libs/libgomp", "libgomp-runtime-exception"):
        if part not in names:
            raise FileNotFoundError(f"{built.name} lacks {part}")


def pythons(scratch):
    """The one wheel passes the tests on each Python, with no compiler and no checkout."""
    for version in PYTHONS:
        python = environment(scratch, "--only-binary=:all:", only(DIST, "*.whl"), version=version)
        run_tests(python, scratch)
        if version == PYTHONS[0]:
            run_other_instruction_sets(python, scratch)
        for order in (("densest", "sklearn"), ("sklearn", "densest")):
            run(python, "-c", BESIDE_SKLEARN.format(*order), cwd=scratch)


def lowest(scratch):
    """The wheel passes the tests with the lowest version of each dependency and extra."""
    run_tests(environment(scratch, only(DIST, "*.whl"), *lowest_versions()), scratch)


def lowest_versions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = chain(project["dependencies"], *project["optional-dependencies"].values())
    return [requirement.replace(">=", "==") for requirement in declared]


def archive(scratch):
    """pip installs the archive, and the quickstart runs."""
    pip_quickstart(scratch, only(DIST, "*.tar.gz"))


def git(scratch):
    """pip installs from a git URL, and the quickstart runs."""
    pip_quickstart(scratch, f"git+{ROOT.as_uri()}")


def clang(scratch):
    """Clang with libomp passes the tests."""
    try_build(scratch, "libomp", CC="clang")


def serial(scratch):
    """The build without OpenMP passes the tests."""
    try_build(scratch, "none", "-Dopenmp=false", "-Dinstruction_sets=baseline")


def aarch64(scratch):
    """A cross-compile for Arm passes the compiled modules' tests under QEMU."""
    prefix = scratch / "arm"
    conda_create(prefix, "--platform=linux-aarch64", "--no-pyc", f"python={PYTHONS[0]}")
    # Under its own name, so that the tests' subprocesses are emulated too.
    python = prefix / "bin/emulated-python"
    python.write_text(
        f'#!/bin/sh\nexec qemu-aarch64 -L /usr/aarch64-linux-gnu -0 "$0" {prefix}/bin/python "$@"\n'
    )
    python.chmod(0o755)
    cross_file = scratch / "aarch64.ini"
    cross_file.write_text(CROSS_FILE.format(python=python))
    built = build_wheel(
        scratch, f"-Csetup-args=--cross-file={cross_file}", _PYTHON_HOST_PLATFORM="linux-aarch64"
    )
    run(
        *("uv", "pip", "install", "--quiet", f"--python-version={PYTHONS[0]}"),
        *("--python-platform=aarch64-manylinux_2_28", "--group=test", built),
        f"--target={prefix}/lib/python{PYTHONS[0]}/site-packages",
    )
    # QEMU keeps a limit on memory from the program that it runs, so no allocation would fail.
    run_tests(python, scratch, *COMPILED_TESTS, "-k", "not memory_cap")


def workflows(scratch):
    """actionlint accepts the workflows."""
    programs = tools() / "bin"
    run(programs / "actionlint", f"-shellcheck={programs / 'shellcheck'}")


def build_wheel(scratch, *options, **variables):
    command = (sys.executable, "-m", "build", "--wheel", f"--outdir={scratch}")
    run(*command, *options, unpack(scratch), **variables)
    return only(scratch, "*.whl")


def try_build(scratch, openmp, *options, **variables):
    settings = [f"-Csetup-args={option}" for option in options]
    python = environment(scratch, *settings, unpack(scratch), **variables)
    check = f"import densest; assert densest._compiled.runtime.openmp == {openmp!r}"
    run(python, "-c", check, cwd=scratch)
    run_tests(python, scratch)
    run_other_instruction_sets(python, scratch)


def pip_quickstart(scratch, source):
    run(sys.executable, "-m", "venv", scratch / "venv")
    python = scratch / "venv/bin/python"
    run(python, "-m", "pip", "install", "--quiet", source)
    run(python, ROOT / "examples/quickstart.py", cwd=scratch)


def environment(scratch, *requirements, version=PYTHONS[0], **variables):
    """A new environment with the requirements and the tests' packages; returns its Python."""
    folder = scratch / f"python{version}"
    run("uv", "venv", "--quiet", "--no-python-downloads", f"--python={version}", folder)
    python = folder / "bin/python"
    install = ("uv", "pip", "install", "--quiet", f"--python={python}", "--group=test")
    run(*install, "--refresh-package=densest", *requirements, **variables)
    return python


def run_tests(python, scratch, *arguments, **variables):
    """The archive's tests, with its sources removed so that only the installed package is seen."""
    project = unpack(scratch)
    shutil.rmtree(project / "src")
    run(python, "-c", "import densest; densest.show_config()", cwd=project, **variables)
    run(python, "-m", "pytest", "-q", *arguments, cwd=project, **variables)


def run_other_instruction_sets(python, scratch):
    names = subprocess.check_output([python, "-c", LIST_INSTRUCTION_SETS], cwd=scratch, text=True)
    for name in names.split()[:-1]:
        run_tests(python, scratch, *COMPILED_TESTS, DENSEST_SIMD=name)


def unpack(scratch):
    with tarfile.open(only(DIST, "*.tar.gz")) as sources:
        sources.extractall(scratch / "sources", filter="data")
    return only(scratch / "sources", "*")


def tools():
    if not TOOLS.exists():
        conda_create(TOOLS, *CONDA_PACKAGES)
    return TOOLS


def conda_create(prefix, *arguments):
    run("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *arguments)


def only(folder, pattern):
    found = list(folder.glob(pattern))
    if len(found) != 1:
        raise FileNotFoundError(f"{folder} must hold one {pattern}; run `python dev.py wheel`")
    return found[0]


def run(*command, cwd=ROOT, **variables):
    subprocess.run(command, cwd=cwd, env=os.environ | variables, check=True)


def main(names):
    checks = (wheel, pythons, lowest, archive, git, clang, serial, aarch64, workflows)
    checks = {check.__name__: check for check in checks}
    if not set(names) <= set(checks):
        sys.exit("\n".join(f"{name:10} {check.__doc__}" for name, check in checks.items()))
    failures = {}
    for name in names or checks:
        print(f"\n=== {name}: {checks[name].__doc__}", flush=True)
        try:
            with tempfile.TemporaryDirectory() as scratch:
                checks[name](Path(scratch))
        except (subprocess.CalledProcessError, FileNotFoundError) as error:
            failures[name] = error
    print()
    for name in names or checks:
        print(f"{name:10}", f"FAILED: {failures[name]}" if name in failures else "passed")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main(sys.argv[1:])
