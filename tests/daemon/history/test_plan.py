import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_daemon.history import plan
from omni_daemon.history.outline import row_of
from omni_protocol.errors import OmniError
from omni_protocol.messages import Clear, Message, Text


def rows_of(*texts):
    entries = [Clear() if text is None else Message("user", (Text(text),)) for text in texts]
    return [row_of(entry, key) for key, entry in enumerate(entries)]


ROWS = rows_of("a", "b", None, "c")


def steps(text):
    return [(step.verb, step.index) for step in plan.parse(text, ROWS).steps]


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeffpick 0\r\ndrop 1-2\r\n",
        "  P\t0 [User]\n\nD 1-2",
        "pick\xa00[user] a\rdrop 1–2",
        "p 0\nd 1 - 2",
    ],
)
def test_a_plan_as_people_type_it(typed):
    assert steps(typed) == [("pick", 0), ("drop", 1), ("drop", 2)]


@pytest.mark.parametrize(
    "line", ["pick 0,1", "pick 0 1", "pick 0..1", "pick 0-", "pick -1", "pick 1x"]
)
def test_an_index_that_could_be_misread_is_refused(line):
    with pytest.raises(OmniError, match="line 1"):
        steps(line)


def test_no_message_crosses_a_clear():
    with pytest.raises(OmniError, match="line 2: messages 2 and 0 cannot cross"):
        steps("pick 2\npick 0-1")


@pytest.mark.parametrize("text", ["squash 0-2", "pick 0\nsquash 1\nsquash 2"])
def test_no_squash_crosses_a_clear(text):
    with pytest.raises(OmniError, match="cannot cross the /clear before message 2"):
        steps(text)


@given(st.lists(st.text(), max_size=5))
def test_any_history_renders_a_plan_that_keeps_it_all(texts):
    rows = rows_of(*texts)
    parsed = plan.parse(plan.render(rows, "v"), rows)
    assert [(step.verb, step.index) for step in parsed.steps] == [
        ("pick", i) for i in range(len(rows))
    ]
    assert parsed.notices == []


@given(
    st.lists(st.sampled_from([*"pedts0129-[]# \n", "user", "tool", "9" * 30]) | st.text(max_size=2))
)
def test_any_text_parses_or_is_refused(pieces):
    try:
        indexes = [index for _, index in steps("".join(pieces))]
    except OmniError as error:
        assert "line " in str(error)
    else:
        assert len(set(indexes)) == len(indexes) and set(indexes) <= {0, 1, 2}
