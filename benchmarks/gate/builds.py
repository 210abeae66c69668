"""Build a commit, and keep the result."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def installed(revision):
    """A folder that holds the `densest` package of this revision."""
    commit = _run("git", "rev-parse", "--verify", f"{revision}^{{commit}}")
    instruction_set = os.environ.get("DENSEST_SIMD")
    cache = ROOT / "build/gate" / (instruction_set or "all")
    folder, source, unfinished = cache / commit, cache / "source", cache / "unfinished"
    if folder.exists():
        return folder

    print(f"Building {revision}; the first build takes a few minutes.", flush=True)
    # All commits share one checkout and one build folder, so only what differs is compiled again.
    if not source.exists():
        _run("git", "clone", "--quiet", "--shared", "--no-checkout", ROOT, source)
    _run("git", "-C", source, "checkout", "--quiet", "--force", "--detach", commit)
    options = [f"-Cbuild-dir={cache / 'meson'}", f"--target={unfinished}"]
    options.append("-Csetup-args=-Dpython.allow_limited_api=true")  # as in the wheel
    if instruction_set:
        options.append(f"-Csetup-args=-Dinstruction_sets={instruction_set}")
    shutil.rmtree(unfinished, ignore_errors=True)
    pip_install = (sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check")
    _run(*pip_install, "--no-deps", "--no-build-isolation", *options, source)
    return unfinished.rename(folder)


def _run(*command):
    return subprocess.check_output(command, cwd=ROOT, text=True).strip()
