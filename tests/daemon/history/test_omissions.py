import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from omni_daemon.features.edit_history import targets
from omni_daemon.history.plan_text import Layout, render
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Text
from omni_protocol.requests.edit_history import Target

MESSAGES = [Message("user", (Text(f"words of {number}"),)) for number in range(600)]
SUBJECT = targets.of_file(None, SimpleNamespace(messages=MESSAGES, path=Path("chat"), version="v"))
FULL = render(SUBJECT.rows, "v", Layout())
LINES = [line for line in FULL.splitlines(keepends=True) if not line.startswith("# Turn")]


def kept(text, in_editor=False):
    steps = SUBJECT.parse(text, Target(version="v" if in_editor else None)).steps
    return [step.index for step in steps if step.verb != "drop"]


def refusal(text, in_editor=False):
    with pytest.raises(OmniError, match="does not list") as caught:
        kept(text, in_editor)
    return caught.value.problem


@pytest.mark.parametrize("in_editor", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "drop 250-269",
        "trim 5",
        "edit 0",
        "squash 0-589",
        "# drop 0-598\ndrop 599",
        "pick 0\ndrop 250-269",
        "pick 3\nedit 4\npick 5",
        "pick 5\npick 4",
        LINES[7].replace("pick", "drop") + "".join(LINES[600:]),
        "".join(LINES[:500])[:-9],
    ],
    ids=lambda text: repr(text[:20]),
)
def test_a_plan_for_a_part_of_the_history_is_refused(text, in_editor):
    assert refusal(text, in_editor).kind == "usage"


@pytest.mark.parametrize("text", ["".join(LINES[:500]), "pick 0-579\ndrop 580-589"], ids=len)
def test_a_prepared_plan_that_lacks_its_end_is_refused(text):
    assert "-599" in refusal(text).hint


@pytest.mark.parametrize(
    "text", ["pick 0\ntrim 1-400", "pick 0-1\nsquash 2-590", "pick 0-3\n# drop 4-5\npick 6-599"]
)
def test_a_prepared_plan_cannot_drop_by_an_oversight(text):
    assert refusal(text).kind == "usage"


def test_the_refusal_has_the_plan_that_was_meant():
    meant, _ = refusal("drop 250-269").hint.split("To drop them")
    lines = re.findall(r"^  (.*)", meant, re.MULTILINE)
    assert lines == ["pick 0-249", "drop 250-269", "pick 270-599"]


@pytest.mark.parametrize("in_editor", [False, True])
def test_lines_can_be_removed_from_the_full_plan(in_editor):
    text = "".join([LINES[0], LINES[1].replace("pick", "drop"), *LINES[598:]])
    assert kept(text, in_editor) == [0, 598, 599]


def test_the_editors_plan_can_be_deleted_from_any_line_to_its_end():
    assert kept("".join(LINES[:2]), in_editor=True) == [0, 1]


def test_lines_can_be_commented_out():
    assert kept(FULL.replace("pick 0", "edit 0").replace("\npick", "\n# pick")) == [0]


def test_a_prepared_plan_keeps_just_what_it_picks():
    assert kept("pick 0\npick 598-599") == [0, 598, 599]
