"""What the build assumes of the compiler, the OpenMP runtime, pip and other packages."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from densest import _compiled
from tools.linux import lowest_versions

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(_compiled.runtime.openmp != "libgomp", reason="is about libgomp")
def test_no_module_needs_more_than_openmp_4():
    """A process has one libgomp.so.1, which may be another package's. PyTorch 2.5's is old."""
    modules = [Path(_compiled.runtime.__file__), *Path(_compiled.tree.__file__).parent.glob("*.so")]
    versions = {
        version for path in modules for version in re.findall(rb"OMP_(\d)\.\d\0", path.read_bytes())
    }
    assert max(versions, default=b"4") <= b"4"


@pytest.mark.skipif(
    sys.platform != "linux" or os.uname().machine != "x86_64" or "ASAN_OPTIONS" in os.environ,
    reason="wraps GCC for x86-64",
)
def test_a_compiler_without_the_instruction_sets_makes_the_baseline_build(tmp_path):
    if not all(map(shutil.which, ("gcc", "meson", "cython"))) or not (ROOT / "src").exists():
        pytest.skip("needs the sources and the tools that build them")
    compiler = tmp_path / "old-gcc"
    compiler.write_text('#!/bin/sh\ncase "$*" in *x86-64-v*) exit 1;; esac\nexec gcc "$@"\n')
    compiler.chmod(0o755)
    command = ["meson", "setup", tmp_path / "build", ROOT]
    log = subprocess.check_output(command, env=os.environ | {"CC": str(compiler)}, text=True)
    assert "The avx2 build is left out" in log
    rules = (tmp_path / "build/build.ninja").read_text()
    assert "builds/baseline" in rules
    assert "x86-64-v" not in rules


def test_the_docs_upgrade_pip_before_they_use_its_groups():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        before, found, _ = page.read_text("utf-8").partition("pip install --group")
        assert not found or "pip>=25.1" in before, page


def test_every_dependency_and_extra_has_a_floor_that_the_release_check_pins():
    pins = dict(pin.split("==") for pin in lowest_versions())
    assert {"numpy", "matplotlib", "tqdm", "dask[array,distributed]", "scikit-learn"} <= set(pins)
