import re
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]


def test_the_readme_code_runs():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    names = {}
    exec(code, names)
    # The samples are standard normal, so the density is known.
    queries, density = names["queries"], names["density"]
    expected = np.exp(-(queries**2).sum(axis=1) / 2) / (2 * np.pi)
    assert np.median(np.abs(density / expected - 1)) < 0.03


def test_the_quickstart_runs_from_any_folder(tmp_path):
    command = [sys.executable, ROOT / "examples/quickstart.py"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert "272 eruptions" in output
    assert "million queries a second" in output


def test_links_between_pages_resolve():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([\w./-]+\.(?:md|png))[#)]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
