"""The code on the pages about these estimators runs."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.skipif(not DOCS.is_dir(), reason="the tests were copied out of the checkout")
@pytest.mark.parametrize("page", ["estimators.md", "boundaries.md", "distribution.md"])
def test_the_code_on_a_page_runs(page):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})
