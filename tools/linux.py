"""Release checks for Linux on x86-64: the wheel, and builds from source."""

import sys
from itertools import chain

from tools.workspace import (
    DIST,
    OLDEST_PYTHON,
    PYPROJECT,
    ROOT,
    check_contents,
    conda_environment,
    only,
    run,
)

PYTHONS = (OLDEST_PYTHON, "3.12", "3.13", "3.14", "3.15")
FREE_THREADED_PYTHON = "3.14"
PLATFORM = "manylinux_2_28_x86_64"

BESIDE_SKLEARN = """
import {}, {}
import numpy as np, densest, sklearn.cluster
X = np.random.default_rng(0).normal(size=(50_000, 2))
expected = densest.KNNDensity(10, n_threads=1).fit(X).radius(X)
for _ in range(3):
    sklearn.cluster.KMeans(4, n_init=1).fit(X)
    assert (densest.KNNDensity(10, n_threads=2).fit(X).radius(X) == expected).all()
"""


def wheel(workspace):
    """The archive gives a wheel that is linked against glibc 2.28."""
    for old in DIST.glob("*.whl"):
        old.unlink()
    # The last package holds the link libgomp.so.1. Without it, auditwheel takes the host's library.
    packages = ("sysroot_linux-64=2.28", "libgomp", "_openmp_mutex=*=*_gnu")
    prefix = conda_environment("manylinux", *packages)
    libraries, sysroot = prefix / "lib", prefix / "x86_64-conda-linux-gnu/sysroot"
    unrepaired = workspace.build_wheel(
        CFLAGS=f"--sysroot={sysroot}",
        # -B puts these folders before the compiler's own, which hold the host's libraries.
        LDFLAGS=f"--sysroot={sysroot} -B{libraries} -B{sysroot}/usr/lib64",
    )
    run(
        *("auditwheel", "repair", f"--plat={PLATFORM}", "--only-plat", f"--wheel-dir={DIST}"),
        *("--strip", unrepaired),
        LD_LIBRARY_PATH=libraries,
    )
    built = only(DIST, f"*-abi3-{PLATFORM}.whl")
    run("abi3audit", "--strict", built)
    check_contents(built, ".libs/libgomp", "libgomp-runtime-exception")


def pythons(workspace):
    """The one wheel passes the tests on each Python, with no compiler and no checkout."""
    for version in PYTHONS:
        python = environment(workspace, "--only-binary=:all:", only(DIST, "*.whl"), version=version)
        workspace.run_tests(python)
        if version == OLDEST_PYTHON:
            workspace.run_other_instruction_sets(python)
        for order in (("densest", "sklearn"), ("sklearn", "densest")):
            run(python, "-c", BESIDE_SKLEARN.format(*order), cwd=workspace.folder)


def lowest(workspace):
    """The wheel passes the tests with the lowest version of each dependency and extra."""
    workspace.run_tests(environment(workspace, only(DIST, "*.whl"), *lowest_versions()))


def lowest_versions():
    project = PYPROJECT["project"]
    declared = chain(project["dependencies"], *project["optional-dependencies"].values())
    return [requirement.replace(">=", "==") for requirement in declared]


def archive(workspace):
    """pip installs the archive, and the quickstart runs."""
    pip_quickstart(workspace, only(DIST, "*.tar.gz"))


def git(workspace):
    """pip installs from a git URL, and the quickstart runs."""
    pip_quickstart(workspace, f"git+{ROOT.as_uri()}")


def nogil(workspace):
    """pip builds densest for free-threaded Python, where it passes the tests without the GIL."""
    prefix = conda_environment("nogil", f"python-freethreading={FREE_THREADED_PYTHON}")
    python = pip_quickstart(workspace, workspace.unpack(), prefix / "bin/python")
    # Polars has no build for it.
    packages = [name for name in PYPROJECT["dependency-groups"]["test"] if name != "polars"]
    run("uv", "pip", "install", "--quiet", f"--python={python}", *packages)
    workspace.run_tests(python)


def clang(workspace):
    """Clang with libomp passes the tests."""
    try_build(workspace, "libomp", CC="clang")


def serial(workspace):
    """The build without OpenMP passes the tests."""
    try_build(workspace, "none", "-Dopenmp=false", "-Dinstruction_sets=baseline")


def try_build(workspace, openmp, *options, **variables):
    settings = workspace.build_settings(*options)
    python = environment(workspace, *settings, workspace.unpack(), **variables)
    check = f"import densest; assert densest._compiled.runtime.openmp == {openmp!r}"
    run(python, "-c", check, cwd=workspace.folder)
    workspace.run_tests(python)
    workspace.run_other_instruction_sets(python)


def pip_quickstart(workspace, source, base_python=sys.executable):
    run(base_python, "-m", "venv", workspace.folder / "venv")
    python = workspace.folder / "venv/bin/python"
    run(python, "-m", "pip", "install", "--quiet", *workspace.build_settings(), source)
    run(python, ROOT / "examples/quickstart.py", cwd=workspace.folder)
    return python


def environment(workspace, *requirements, version=OLDEST_PYTHON, **variables):
    """A new environment with the requirements and the tests' packages; returns its Python."""
    with_gil = f"python_abi={version}=*_cp{version.replace('.', '')}"
    base = conda_environment(f"python{version}", f"python={version}", with_gil)
    folder = workspace.folder / f"python{version}"
    run("uv", "venv", "--quiet", f"--python={base / 'bin/python'}", folder)
    python = folder / "bin/python"
    install = ("uv", "pip", "install", "--quiet", f"--python={python}", "--group=test")
    run(*install, "--refresh-package=densest", *requirements, **variables)
    return python
