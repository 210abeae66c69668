"""The release check for Windows: a wheel is cross-compiled with Clang, and tried under Wine."""

import json
import shutil
import sys

from tools.workspace import (
    LLVM,
    OLDEST_PYTHON,
    PYPROJECT,
    ROOT,
    TOOLS,
    check_contents,
    conda_environment,
    install_for,
    only,
    run,
)

# MinGW-w64's headers, with the C runtime that Python uses.
COMPILER = [LLVM / "clang", "--target=x86_64-w64-mingw32", "-fuse-ld=lld", "-D_UCRT"]
LINK_FLAGS = ["-lucrt", "-static-libgcc", "-L/usr/lib/gcc/x86_64-w64-mingw32/12-win32"]

# Rust libraries, such as Polars, import this function, which Wine 8 lacks.
PROCESS_PRNG = """
unsigned char SystemFunction036(void *buffer, unsigned long size);
__declspec(dllexport) int ProcessPrng(void *buffer, unsigned long long size) {
    return SystemFunction036(buffer, size);
}
"""

BEYOND_WINE = [
    # A program that hands work to Dask's or joblib's worker processes never gets a reply.
    "tests/distributed/test_cluster.py",
    "tests/distributed/test_lazy.py::test_the_model_travels_to_each_worker_once",
    "tests/distributed/test_lazy.py::test_workers_give_the_same_answer",
    "tests/shared/test_scikit_learn.py::test_grid_search_over_nested_parameters_in_two_processes",
    "tests/shared/test_scikit_learn.py::test_grid_search_scores_a_density_by_its_likelihood",
    # PyArrow cannot load the system's time zones.
    "tests/tables/test_mixed.py::test_dates_with_a_time_zone_are_read_as_instants",
    "tests/tables/test_mixed.py::test_a_column_is_read_by_its_type_and_written_back_as_it_was"
    "[dates-column18]",
]


def windows(workspace):
    """pip installs a wheel for Windows under Wine, where the quickstart and the tests pass."""
    prefix = conda_environment("windows", "--platform=win-64", f"python={OLDEST_PYTHON}")
    wheel = build(workspace, prefix)
    python = wine_python(workspace, prefix)
    run(python, "-m", "pip", "install", "--no-index", wheel)
    run(python, ROOT / "examples/quickstart.py", cwd=workspace.folder)
    workspace.run_tests(python, leave_out=BEYOND_WINE)
    workspace.run_other_instruction_sets(python, leave_out=BEYOND_WINE)


def build(workspace, prefix):
    # In a folder of its own, so that Python can find only the wheel's copy.
    openmp = conda_environment("windows-openmp", "--platform=win-64", "llvm-openmp") / "Library"
    # Meson learns of this Python from a PEP 739 file, as it cannot use the paths that Wine gives.
    details = workspace.folder / "build-details.json"
    # Meson 1.13 spells the last of these keys with a hyphen.
    keys = ("dynamic", "dynamic_stableabi", "dynamic-stableabi")
    libraries = dict.fromkeys(keys, f"{prefix}/libs/python3.lib")
    description = {
        "schema_version": "1.0",
        "base_prefix": str(prefix),
        "platform": "win-amd64",
        "language": {"version": OLDEST_PYTHON},
        "implementation": {"name": "cpython"},
        "abi": {"flags": [], "extension_suffix": ".pyd", "stable_abi_suffix": ".pyd"},
        "libpython": libraries | {"link_extensions": True},
        "c_api": {"headers": "include"},
    }
    details.write_text(json.dumps(description))
    compiler = ["ccache", *COMPILER, "-Qunused-arguments", f"-I{openmp}/include"]
    unrepaired = workspace.build_wheel(
        workspace.cross_file("windows", "x86_64", c=compiler, python=[sys.executable]),
        f"-Dc_link_args={' '.join(LINK_FLAGS)} -L{openmp}/bin",
        f"-Dpython.build_config={details}",
        _PYTHON_HOST_PLATFORM="win-amd64",
    )
    repaired = workspace.folder / "repaired"
    run("delvewheel", "repair", f"--add-path={openmp}/bin", f"--wheel-dir={repaired}", unrepaired)
    wheel = only(repaired, "*-abi3-win_amd64.whl")
    run("abi3audit", "--strict", wheel)
    check_contents(wheel, ".libs/libomp", "licenses/libomp.txt")
    return wheel


def wine_python(workspace, prefix):
    """A program that runs Windows' Python under Wine, with pip and the tests' packages."""
    home = workspace.folder / "python"
    shutil.copytree(prefix, home, symlinks=True)
    packages = ["pip", *PYPROJECT["project"]["dependencies"]]
    install_for("x86_64-pc-windows-msvc", home / "Lib/site-packages", *packages)
    (home / "prng.c").write_text(PROCESS_PRNG)
    run(*COMPILER, *LINK_FLAGS, "-shared", "prng.c", "-o", "bcryptprimitives.dll", cwd=home)
    variables = (
        f"WINEPREFIX={TOOLS}/wine WINEDEBUG=-all WINEPATH=Z:{home}/Library/bin "
        # NumPy needs Microsoft's C runtime. After a crash, the debugger would wait for ever.
        "WINEDLLOVERRIDES='mscoree,mshtml,winedbg.exe=;ucrtbase=n,b' "
        "MPLBACKEND=agg"  # Tk crashes without a display
    )
    # Python cannot start under Wine if a standard stream is a file.
    command = f'{variables} wine {home}/python.exe "$@" </dev/null 2>&1 | cat'
    return workspace.script("wine-python", f"set -o pipefail; {command}")
