"""The steps that the release checks share."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from dataclasses import dataclass
from pathlib import Path

from dev import COMPILED_TESTS, LIST_INSTRUCTION_SETS

ROOT = Path(__file__).resolve().parents[1]
DIST = ROOT / "dist"
TOOLS = ROOT / "build/release-tools"
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
OLDEST_PYTHON = "3.11"
LLVM = Path("/usr/lib/llvm-16/bin")  # Debian's; Clang finds its linkers only in this folder
LIMITED_API = "-Dpython.allow_limited_api=true"


@dataclass(frozen=True)
class Workspace:
    """One check's temporary folder, and the arguments that replace its choice of tests."""

    folder: Path
    pytest_arguments: tuple[str, ...] = ()

    def unpack(self):
        """The archive's files."""
        with tarfile.open(only(DIST, "*.tar.gz")) as sources:
            sources.extractall(self.folder / "sources", filter="data")
        return only(self.folder / "sources", "*")

    def build_settings(self, *options):
        """Meson options, as pip and build take them."""
        settings = [f"-Csetup-args={option}" for option in options]
        if jobs := os.environ.get("JOBS"):
            settings.append(f"-Ccompile-args=-j{jobs}")
        return [*settings, f"-Cbuild-dir={self.folder / 'build'}"]

    def build_wheel(self, *options, **variables):
        """An abi3 wheel, from the archive."""
        command = (sys.executable, "-m", "build", "--wheel", "--no-isolation")
        settings = self.build_settings(LIMITED_API, *options)
        run(*command, f"--outdir={self.folder}", *settings, self.unpack(), **variables)
        return only(self.folder, "*.whl")

    def cross_file(self, system, cpu, **binaries):
        """The Meson option for a cross-compile; each binary is a list of words."""
        lines = [
            *("[host_machine]", f"system = '{system}'", "endian = 'little'"),
            *(f"cpu_family = '{cpu}'", f"cpu = '{cpu}'"),
            *("[binaries]", "cython = 'cython'"),
            *(f"{name} = {list(map(str, words))}" for name, words in binaries.items()),
        ]
        (self.folder / "cross.ini").write_text("\n".join(lines))
        return f"--cross-file={self.folder / 'cross.ini'}"

    def script(self, name, command):
        """A program that runs the shell command."""
        path = self.folder / name
        path.write_text(f"#!/bin/bash\n{command}\n")
        path.chmod(0o755)
        return path

    def run_tests(self, python, *tests, leave_out=(), **variables):
        """The archive's tests, without its sources, so that only the installed package is seen."""
        project = self.unpack()
        shutil.rmtree(project / "src")
        run(python, "-c", "import densest; densest.show_config()", cwd=project, **variables)
        arguments = [f"--deselect={test}" for test in leave_out]
        arguments += self.pytest_arguments or tests
        run(python, "-m", "pytest", "-q", *arguments, cwd=project, **variables)

    def run_other_instruction_sets(self, python, leave_out=()):
        for name in output(python, "-c", LIST_INSTRUCTION_SETS, cwd=self.folder).split()[:-1]:
            self.run_tests(python, *COMPILED_TESTS, leave_out=leave_out, DENSEST_SIMD=name)


def conda_environment(name, *arguments):
    """A folder with these packages from conda-forge, which is kept for later runs."""
    prefix = TOOLS / name
    request = prefix / "request.txt"
    if not request.exists() or request.read_text() != repr(arguments):
        shutil.rmtree(prefix, ignore_errors=True)
        run(
            "micromamba", "create", "-qy", "--no-pyc", "-p", prefix, "-c", "conda-forge", *arguments
        )
        request.write_text(repr(arguments))
    return prefix


def install_for(platform, target, *requirements):
    """Install another platform's wheels of the requirements, and of the tests' packages."""
    run(
        *("uv", "pip", "install", "--quiet", "--only-binary=:all:", f"--target={target}"),
        *(f"--python-version={OLDEST_PYTHON}", f"--python-platform={platform}"),
        *("--group=test", *requirements),
    )


def only(folder, pattern):
    found = list(folder.glob(pattern))
    if len(found) != 1:
        raise FileNotFoundError(f"{folder} must hold one {pattern}; run `python dev.py wheel`")
    return found[0]


def run(*command, cwd=ROOT, **variables):
    subprocess.run(command, cwd=cwd, env=os.environ | variables, check=True)


def output(*command, cwd=ROOT):
    return subprocess.check_output(command, cwd=cwd, text=True)


class CheckFailed(Exception):
    """A build is not what it should be."""


def check_contents(wheel, *parts):
    """The wheel holds every x86-64 build, and a file for each of these parts of a name."""
    with zipfile.ZipFile(wheel) as files:
        names = "\n".join(files.namelist())
    for part in ("/baseline/", "/avx2/", "/avx512/", *parts):
        if part not in names:
            raise CheckFailed(f"{wheel.name} lacks {part}")
    if re.search(r"\.(lib|a)$", names, re.MULTILINE):
        raise CheckFailed(f"{wheel.name} holds import libraries")
