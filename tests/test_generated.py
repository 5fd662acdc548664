import pytest

from tests.generate import PAGES
from tests.support.engines import ROOT


@pytest.mark.parametrize("path", PAGES)
def test_a_generated_page_matches_the_source(path):
    is_current = (ROOT / path).read_text(encoding="utf-8") == PAGES[path]()
    assert is_current, f"{path} is out of date. Run `.venv/bin/python -m tests.generate`."
