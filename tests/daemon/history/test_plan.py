import pytest
from hypothesis import given
from hypothesis import strategies as st
from inline_snapshot import snapshot

from omni_daemon.history import plan
from omni_daemon.history.outline import row_of
from omni_daemon.history.plan_text import Layout, made_for, render
from omni_protocol.errors import OmniError
from omni_protocol.messages import Clear, Compaction, Message, Text
from tests.support.messages import call, outline, prompt, reply, result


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
        "pick 0\ndrop 1-",
    ],
)
def test_a_plan_as_people_type_it(typed):
    assert steps(typed) == [("pick", 0), ("drop", 1), ("drop", 2)]


@pytest.mark.parametrize(
    "line", ["pick 0,1", "pick 0 1", "pick 0..1", "pick 0- a", "pick -1", "pick 1x"]
)
def test_an_index_that_could_be_misread_is_refused(line):
    with pytest.raises(OmniError, match="line 1"):
        steps(line)


@pytest.mark.parametrize("scope", [None, range(1, 5)])
def test_a_plan_in_ranges_does_what_the_full_one_does(scope):
    rows, verbs = rows_of(*"abcdef"), {1: "drop", 2: "drop", 4: "trim"}
    full, short = (
        render(rows, "v", Layout(scope=scope, verbs=verbs, in_ranges=each))
        for each in (False, True)
    )
    first, second = (
        [(step.verb, step.index) for step in plan.parse(text, rows, scope).steps]
        for text in (full, short)
    )
    assert first == second
    assert "drop 1-2\npick 3\ntrim 4\n" in short and made_for(short) == made_for(full)


def test_no_message_crosses_a_clear():
    with pytest.raises(OmniError, match="line 2: messages 2 and 0 cannot cross"):
        steps("pick 2\npick 0-1")


@pytest.mark.parametrize("text", ["squash 0-2", "pick 0\nsquash 1\nsquash 2"])
def test_no_squash_crosses_a_clear(text):
    with pytest.raises(OmniError, match="cannot cross the /clear before message 2"):
        steps(text)


@given(st.lists(st.text(), max_size=5))
@pytest.mark.slow
def test_any_history_renders_a_plan_that_keeps_it_all(texts):
    rows = rows_of(*texts)
    parsed = plan.parse(render(rows, "v", Layout()), rows)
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


TURN = outline(prompt("Read it"), call("c"), result("c", "x" * 60), reply("Done"))


def errors(text, rows=TURN):
    with pytest.raises(OmniError) as raised:
        plan.parse(text, rows)
    return raised.value.problem.message


def test_the_plan_that_a_user_edits():
    rows = [*outline(prompt("Hello"), Clear(), prompt("Hi"), Compaction((prompt("sum"),))), *TURN]
    assert render(rows, "v1", Layout(verbs={4: "trim"})) == snapshot("""\
# Turn 1: 0 (~2 tokens; behind /clear)
pick 0 [user] Hello  (~2)
# ---- /clear: the model does not get message 0 ----
# Turn 2: 1 (~1 tokens; behind the summary)
pick 1 [user] Hi  (~1)
# ---- compacted: a summary stands in for message 1, unless you edit one ----
# Turn 3: 2-5 (1 tool call; ~89 tokens)
pick 2 [user] Read it  (~2)
pick 3 [assistant] → read  (~70)
trim 4 [tool] xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx  (~15)
pick 5 [assistant] Done  (~2)

# 6 messages, about 90 tokens in the context.
#
# p, pick    keep the message; pick other:7-9 or other@3:7-9 copies those of another session
# e, edit    change its text or a tool call's input; a new [role] here changes its role
# d, drop    remove it; so does removing its line
# t, trim    keep only the two ends of a tool output, and remove attachments
# s, squash  replace a run of messages with a summary
# r, replay  send the prompt again, and take the new reply in place of the old
# i, insert  add a message: insert [user] TEXT; without TEXT the editor opens
# replace    change a text everywhere: replace "8080" "9090"
# slim       mask the old tool outputs and inputs, as --slim does
#
# Lines can be reordered, and an index can be a range: drop 4-19
# The text after the role is only for reading. A plan with no commands cancels.
# Made for history v1
""")


def test_a_saved_plan_names_its_history():
    assert made_for(render(TURN, "v1", Layout())) == ("v1", None)


def test_all_mistakes_are_listed_at_once():
    lines = ["keep 0", "pick", "pick 3-2", "drop 9", "edit 1 [robot]", "trim 0", "edit 2 [tool]"]
    assert errors("\n".join(lines)) == snapshot("""\
The plan has errors, and nothing was changed:
  line 1: unknown command 'keep'; use pick, edit, drop, trim, squash, replay, insert, \
replace or slim
  line 2: pick needs an index, such as 3, or a range, such as 4-19
  line 3: the range runs backwards
  line 4: index 9 is out of range (0 to 3)
  line 5: unknown role 'robot'; use user, assistant or tool
  line 6: message 0 is already on line 1\
""")


def test_only_edit_changes_a_role():
    assert errors("pick 0 [assistant]\nedit 3 [tool]") == snapshot("""\
The plan has errors, and nothing was changed:
  line 1: the role of message 0 is user; use edit to change it\
""")


def test_a_result_cannot_be_moved_away_from_its_call():
    assert errors("pick 0-1\npick 3\npick 2") == snapshot("""\
The plan has errors, and nothing was changed:
  line 3: result 2 must directly follow its call, message 1\
""")


def test_a_call_can_be_moved_with_its_result():
    assert [step.index for step in plan.parse("p 0\np 3\np 1-2", TURN).steps] == [0, 3, 1, 2]


def test_the_wrong_file_gives_a_bounded_list_of_errors():
    assert errors("import os\n" * 5000).count("\n") == 100


def test_text_typed_over_a_preview_gets_a_notice():
    assert plan.parse("pick 0 [user] Write it", TURN).notices == snapshot(
        ["Text typed in the plan is ignored (line 1). Use `edit` to change a message."]
    )


def test_each_run_of_squash_lines_is_one_summary():
    assert plan.parse("s 0\np 1\ns 2\ns 3", TURN).squashes() == [[0], [2, 3]]
