import pytest

from omni_client.render import words
from omni_client.render.table import table

FAMILY = "👨\u200d👩\u200d👧"


@pytest.mark.parametrize(("text", "cells"), [("สวัสดี", 4), (FAMILY, 2), ("❤\ufe0f", 2), ("👍🏽", 2)])
def test_columns_line_up_after_any_script(text, cells):
    assert table(["TITLE", "LAST"], [[text, "x"]]).splitlines()[1] == f"{text}{' ' * (7 - cells)}x"


def test_clipping_never_splits_an_emoji():
    assert words.clipped(FAMILY * 3, 5) == FAMILY * 2 + "…"
