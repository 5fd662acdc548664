"""Each session and each disturbance once. cross.py tries every pair."""

import re

import pytest

from tests.differential.check import assert_differs_as_declared
from tests.differential.declared import DIFFERENCES
from tests.differential.disturbances import DISTURBANCES
from tests.differential.scenarios import SESSIONS
from tests.support.engines import ROOT

DIAGONAL = [
    ("claude-files", "daemon"),
    ("claude-modes", "idle"),
    ("claude-cd", "edit"),
    ("claude-jobs", "interrupt"),
    ("claude-jobs", "command"),
    ("codex-files", "environment"),
    ("codex-jobs", "failure"),
    ("codex-agents", "undo"),
    ("gemini-files", "fork"),
    ("gemini-jobs", "undo"),
]


@pytest.mark.parametrize(("session", "disturbance"), DIAGONAL)
@pytest.mark.slow
def test_omni_differs_only_as_declared(session, disturbance):
    assert_differs_as_declared(session, disturbance)


def test_the_diagonal_has_every_session_and_every_disturbance():
    sessions, disturbances = map(set, zip(*DIAGONAL, strict=True))
    assert (sessions, disturbances) == (set(SESSIONS), set(DISTURBANCES))


def test_the_manual_lists_exactly_the_declared_differences():
    manual = (ROOT / "docs/engines.md").read_text()
    table = re.search(r"^\| Difference \|.*\n\|---.*\n((?:\|.*\n)*)", manual, re.MULTILINE)
    assert table[1].splitlines() == [each.row for each in DIFFERENCES]
