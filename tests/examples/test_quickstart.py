"""The script that `python dev.py quickstart` runs."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_quickstart_runs_from_any_folder(tmp_path):
    command = [sys.executable, ROOT / "examples/quickstart.py"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert "272 eruptions" in output
    assert "million queries a second" in output
