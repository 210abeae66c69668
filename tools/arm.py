"""Release checks for Arm: Linux under QEMU, and macOS, which can be compiled but not run."""

import re
import sys
from importlib.resources import files

from dev import COMPILED_TESTS
from tools.workspace import (
    LLVM,
    OLDEST_PYTHON,
    PYPROJECT,
    CheckFailed,
    conda_environment,
    install_for,
    output,
)

# QEMU keeps a limit on memory from the program that it runs, so no allocation would fail.
BEYOND_QEMU = ["tests/engine/test_runtime.py::test_a_memory_cap_raises_and_the_model_still_works"]


def aarch64(workspace):
    """A cross-compile for Linux on Arm passes the compiled modules' tests under QEMU."""
    prefix = conda_environment("aarch64", "--platform=linux-aarch64", f"python={OLDEST_PYTHON}")
    # Under the script's name, so that the tests' subprocesses are emulated too.
    emulator = 'qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu -0 "$0"'
    site = workspace.folder / "site"
    python = workspace.script(
        "python", f'PYTHONHOME={prefix} PYTHONPATH={site} exec {emulator} {prefix}/bin/python "$@"'
    )
    cross_file = workspace.cross_file(
        "linux", "aarch64", c=["ccache", "aarch64-linux-gnu-gcc"], python=[python]
    )
    wheel = workspace.build_wheel(cross_file, _PYTHON_HOST_PLATFORM="linux-aarch64")
    install_for("aarch64-manylinux_2_28", site, "--compile-bytecode", wheel)
    workspace.run_tests(python, *COMPILED_TESTS, leave_out=BEYOND_QEMU)


def macos(workspace):
    """Every module compiles for macOS on Arm, and links with only Python's symbols left open."""
    prefix = conda_environment(
        "macos", "--platform=osx-arm64", f"python={OLDEST_PYTHON}", "llvm-openmp"
    )
    version = PYPROJECT["tool"]["cibuildwheel"]["macos"]["environment"]["MACOSX_DEPLOYMENT_TARGET"]
    libc = files("ziglang") / "lib/libc"  # macOS's headers, and the list of its C library's symbols
    compiler = [
        *("ccache", LLVM / "clang", f"--target=arm64-apple-macos{version}", "-fuse-ld=lld"),
        *("-Qunused-arguments", "-nostdlibinc", f"-isystem{libc}/include/any-macos-any"),
        # Meson asks this machine's Python for its headers, so those for macOS must come first.
        *(f"-I{prefix}/include/python{OLDEST_PYTHON}", f"-idirafter{prefix}/include"),
        *(f"-L{libc}/darwin", f"-L{prefix}/lib"),
    ]
    cross_file = workspace.cross_file("darwin", "aarch64", c=compiler, python=[sys.executable])
    workspace.build_wheel(cross_file)
    modules = sorted((workspace.folder / "build").rglob("*.so"))
    symbols = output(LLVM / "llvm-nm", "-m", "--undefined-only", *modules)
    if unresolved := set(re.findall(r" (?!_+Py)(\S+) \(dynamically looked up\)", symbols)):
        raise CheckFailed(f"nothing defines {sorted(unresolved)}")
    if "(from libomp)" not in symbols:
        raise CheckFailed("no module is linked against libomp")
    print(f"Linked {len(modules)} modules for macOS {version}.")
