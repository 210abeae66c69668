"""Every Python block in the README and the docs runs, and every link between pages resolves."""

import re
import shutil
from collections import Counter
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = ROOT / "docs" / "reference.md"  # generated; its blocks are signatures, not programs

FENCED_BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def python_blocks(page):
    """The page's Python blocks, compiled so that a traceback gives the line on the page."""
    text = page.read_text("utf-8")
    for block in FENCED_BLOCK.finditer(text):
        indent, language, code = block.groups()
        if language in ("python", "py"):
            lines = [line.removeprefix(indent) for line in code.splitlines()]
            blank_lines = [""] * text.count("\n", 0, block.start(3))
            yield compile("\n".join(blank_lines + lines), str(page), "exec")


def prose_of(page):
    return FENCED_BLOCK.sub("", page.read_text("utf-8"))


def anchors_of(page):
    """The anchors that GitHub gives the headings. It numbers those that repeat."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    counts = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)
    repeats = {f"{anchor}-{i}" for anchor, count in counts.items() for i in range(1, count)}
    return set(counts) | repeats


def links_of(page):
    """The file and the anchor, which may be empty, of each link within the repository."""
    for target in re.findall(r"\]\(([^)\s]+)\)", prose_of(page)):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a page's blocks in order in one namespace, and returns that namespace."""
    shutil.copytree(ROOT / "examples" / "data", tmp_path / "examples" / "data")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")

    def run_page(page):
        names = {"__name__": "__main__"}
        blocks = list(python_blocks(page))
        assert len(blocks) == page.read_text("utf-8").count("```py"), "a block was not recognised"
        for code in blocks:
            exec(code, names)
        return names

    yield run_page
    plt.close("all")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in (README, REFERENCE)], ids=lambda page: page.name
)
def test_the_code_on_a_page_runs(page, run):
    run(page)


def test_the_readme_code_estimates_the_normal_density(run):
    names = run(README)
    expected = np.exp(-(names["queries"] ** 2).sum(axis=1) / 2) / (2 * np.pi)
    assert np.median(np.abs(names["density"] / expected - 1)) < 0.03


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_their_anchors_resolve(page):
    for path, anchor in links_of(page):
        assert path.exists(), f"{page.name} links to {path}"
        assert not anchor or anchor in anchors_of(path), f"{page.name} links to {path}#{anchor}"


def test_the_readme_links_to_every_page():
    linked = {path for path, _ in links_of(README)}
    assert not [page.name for page in PAGES[1:] if page.resolve() not in linked]
