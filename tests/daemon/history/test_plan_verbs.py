"""The plan's words that add or replace: insert, pick from elsewhere, replace and replay."""

import pytest
from inline_snapshot import snapshot

from omni_daemon.history import patterns, plan
from omni_daemon.history.context import ChainEntry, derive
from omni_daemon.history.message_diff import changed_lines
from omni_daemon.history.outline import messages_in, row_of
from omni_daemon.history.plan_text import Layout, render
from omni_daemon.history.rewrite import rewrite
from omni_protocol.errors import OmniError
from omni_protocol.messages import (
    Clear,
    Compaction,
    Cut,
    Expansion,
    Message,
    Opaque,
    Text,
    Thinking,
    ToolCall,
)
from tests.support.messages import call, outline, prompt, reply, result, texts

OTHER = [
    prompt("Why?"),
    Message("assistant", (Thinking("hm", "seal"), ToolCall("c", "read", {})), engine="e"),
    result("c", "a finding"),
    reply("Because.", Opaque({"state": "its worktree"}), engine="e"),
]
TURN = [prompt("Read it"), call("c"), result("c"), reply("Done")]


def carried_out(entries, text, typed=None, inputs=None, scope=None):
    stored = [*entries, *OTHER]
    rows = [row_of(entry, key) for key, entry in enumerate(stored)]

    def sources(name):
        if name != "other":
            raise OmniError("not_found", f"There is no session {name}.")
        return rows[len(entries) :]

    own = rows[: len(entries)]
    parsed = plan.parse(text, own, scope, sources)
    return rewrite(own, parsed, typed or {}, lambda row: stored[row.key], inputs)


def context_after(*arguments, **options):
    done = carried_out(*arguments, **options)
    chain = [ChainEntry(done.load(row), bool(row.intact), 0) for row in done.rows]
    return derive(chain, "e", 10**6).messages


def errors(entries, text, **options):
    with pytest.raises(OmniError) as raised:
        carried_out(entries, text, **options)
    return raised.value.problem.message


def with_input(arguments):
    return Message("assistant", (ToolCall("c", "run", arguments),))


def test_insert_adds_messages_where_its_lines_are():
    text = "insert First\npick 0-3\ni [assistant] # Last: 1-2 [x]"
    context = context_after(TURN, text)
    assert texts(context) == ["First", "Read it", "", "output", "Done", "# Last: 1-2 [x]"]
    assert [context[0].role, context[-1].role] == ["user", "assistant"]


def test_an_insert_with_no_text_takes_the_editors():
    assert texts(context_after(TURN, "pick 0-3\ninsert", {-2: "Typed"}))[-1] == "Typed"


def test_a_role_without_its_brackets_is_not_taken_for_text():
    assert "`insert [assistant] TEXT`" in errors(TURN, "pick 0-3\ninsert Assistant hi")


def test_an_insert_that_stays_empty_is_refused():
    assert "line 2 inserts is empty" in errors(TURN, "pick 0-3\ninsert")


def test_an_insert_next_to_a_clear_is_one_that_the_model_gets():
    entries = [prompt("old"), Clear(), prompt("new")]
    assert texts(context_after(entries, "pick 0\ninsert Note\npick 1")) == ["Note", "new"]


def test_an_insert_behind_a_summary_voids_it():
    entries = [prompt("a"), prompt("b"), Compaction((prompt("sum", synthetic=True),))]
    assert texts(context_after(entries, "pick 0\ninsert x\npick 1")) == ["a", "x", "b"]


def test_an_insert_parts_two_squashes():
    text, typed = "squash 0\ninsert x\nsquash 1", {0: "A", 1: "B"}
    context = context_after([prompt("a"), prompt("b")], text, typed)
    assert [each[-1] for each in texts(context)] == ["A", "x", "B"]


@pytest.mark.parametrize("text", ["pick 0-2\nedit 3 [tool]", "pick 0-2\ninsert [tool] Done"])
def test_a_message_with_the_role_tool_is_sent_after_a_call_of_its_own(text):
    *_, caller, answer = context_after(TURN, text)
    assert [each.id for each in caller.calls] == [answer.result.call_id]
    assert answer.text == "Done"


def test_picked_messages_are_copies_with_no_reasoning_and_no_state():
    copies = context_after(TURN, "pick 0-3\npick other:1-3")[4:]
    assert texts(copies) == ["", "a finding", "Because."]
    assert not any(isinstance(part, Thinking | Opaque) for each in copies for part in each.parts)
    assert {each.id for each in copies}.isdisjoint(each.id for each in OTHER)


def test_a_result_that_is_picked_without_its_call_still_arrives():
    assert texts(context_after(TURN, "pick 0-3\npick other:2"))[-1] == "a finding"


def test_an_edit_changes_a_calls_input():
    context = context_after(TURN, "pick 0\nedit 1\npick 2-3", inputs={1: [{"path": "b"}]})
    assert context[1].calls[0].input == {"path": "b"}
    assert context[2].text == "output"


def test_replace_reaches_prompts_inputs_results_replies_and_summaries():
    kept = reply("It is on 8080")
    entries = [
        prompt("Use 8080"),
        with_input({"8080": ["curl :8080", {"port": 8080}], "quiet": True}),
        result("c", "8080 8080"),
        kept,
        Compaction((prompt("The port is 8080", synthetic=True), kept)),
    ]
    done = carried_out(entries, "replace 8080 9090")
    *messages, compaction = map(done.load, done.rows)
    assert texts(messages) == ["Use 9090", "", "9090 9090", "It is on 9090"]
    assert messages[1].calls[0].input == {"8080": ["curl :9090", {"port": 9090}], "quiet": True}
    assert texts(compaction.replacement) == ["The port is 9090", "It is on 9090"]
    assert compaction.replacement[1].id == messages[3].id
    assert done.summary == "replaced 7 occurrences in 4 messages"


def test_replace_keeps_a_summary_in_force():
    entries = [prompt("a 80"), Compaction((prompt("sum", synthetic=True),)), prompt("b")]
    assert texts(context_after(entries, "replace 80 90")) == ["sum", "b"]


def test_replace_sets_aside_a_summary_that_it_cannot_read():
    sealed = Message("user", (Opaque("encrypted"),), engine="e", synthetic=True)
    entries = [prompt("a 80"), Compaction((sealed,)), prompt("b")]
    assert texts(context_after(entries, "replace 80 90")) == ["a 90", "b"]
    assert "encrypted summary" in carried_out(entries, "replace 80 90").notices[0]


def test_replace_keeps_a_cut_in_place():
    first, second, third = prompt("a"), prompt("b 80"), prompt("c")
    entries = [first, second, Cut(second.id, 10**6), third]
    assert texts(context_after(entries, "replace 80 90"))[-2:] == ["b 90", "c"]
    assert "a" not in texts(context_after(entries, "replace 80 90"))


def test_replace_leaves_out_reasoning_that_holds_the_text_and_all_that_follows():
    def thought(text):
        return reply("ok", Thinking(text, "seal"), engine="e")

    context = context_after([thought("hm"), thought("80?"), thought("hm")], "replace 80 90")
    assert [len(message.parts) for message in context] == [2, 1, 1]


def test_replace_gives_the_engine_no_record_of_the_old_file():
    file = Text("port 80", "a.txt", Expansion(engine="e", record="port 80"))
    [changed] = context_after([prompt("See", file)], "replace 80 90")
    assert changed.parts[1] == Text("port 90", "a.txt")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('replace "a b" "x\\ny"', ["x\ny.", "x\ny."]),
        ("replace 1 b c", ["a b.", "a c."]),
        ('replace . ""', ["a b", "a b"]),
        (r"replace regex (a)\s(b) \2\1", ["ba.", "ba."]),
    ],
)
def test_the_forms_of_a_replace_line(line, expected):
    assert texts(context_after([prompt("a b."), reply("a b.")], line)) == expected


def test_a_text_that_is_not_there_changes_nothing():
    done = carried_out(TURN, "replace nowhere x")
    assert (done.changed, done.notices) == (False, ["'nowhere' was not found."])


def test_a_pattern_that_never_ends_is_stopped(monkeypatch):
    monkeypatch.setattr(patterns, "_SECONDS", 0.05)
    assert "took over" in errors([prompt("a" * 5000 + "!")], "replace regex ^(a|aa)+$ b")


def test_a_replacement_that_would_flood_the_history_is_refused():
    assert "would add over" in errors([prompt("a" * 10**6)], f"replace a {'b' * 100}")


@pytest.mark.parametrize("text", ["replay 0\npick 1-5", "replay 0-3\npick 4-5", "r 0\np 4-5"])
def test_a_replayed_prompt_loses_its_replies_whether_or_not_they_are_listed(text):
    done = carried_out([*TURN, prompt("More"), reply("Yes")], text)
    assert [row.preview for row in done.rows] == ["Read it", "More", "Yes"]
    assert [row.preview for row in done.replayed] == ["Read it"]


def test_a_plan_for_a_range_leaves_the_rest():
    entries = [prompt(word) for word in "abcde"]
    context = context_after(entries, "pick 2\ninsert x", scope=range(1, 4))
    assert texts(context) == ["a", "c", "x", "e"]


def test_a_plan_for_a_range_may_name_no_other_message():
    assert "index 0 is out of range (2 to 3)" in errors(TURN, "drop 0-3", scope=range(2, 4))


def test_the_mistakes_of_every_verb_are_listed_at_once():
    lines = [
        "pick 0-1",
        "insert In between",
        "pick 2",
        "replay 3",
        "pick nobody:1",
        "pick other:2-9",
        "edit other:1",
        "insert [robot] x",
        "insert 3 [user] Done",
        "replace one",
        "replace port 80 port 90",
        "replace regex ( x",
        "replace regex a* x",
    ]
    assert errors(TURN, "\n".join(lines)) == snapshot("""\
The plan has errors, and nothing was changed:
  line 3: result 2 must directly follow its call, message 1
  line 4: message 3 is not a prompt, so it cannot be replayed
  line 5: There is no session nobody.
  line 6: There is no message 9. The messages are 0 to 3.
  line 7: only pick takes messages from elsewhere; edit them once they are here
  line 8: unknown role 'robot'; use user, assistant or tool
  line 9: insert takes no index; write `insert [user] TEXT` where it belongs
  line 10: replace needs two texts, each one word or a JSON string: replace "a" "b"
  line 11: put double quotes around a text with spaces: replace "port 80" "port 90"
  line 12: '(' is not a regular expression: missing ) at position 1.\
 Put \\ before a sign that stands for itself.
  line 13: The text to replace must not be empty, nor match an empty text.\
 To add a message, use `insert`.\
""")


def test_a_plan_by_turns():
    rows = outline(prompt("Hello"), reply("Hi"), Clear(), *TURN)
    layout = Layout(by_turn=True, files_of=lambda turn: ["a.py"] * turn.calls)
    text = render(rows, "v", layout)
    assert text.partition("\n\n")[0] == snapshot("""\
pick 0-1 [turn] Hello  (~3 tokens; behind /clear)
# ---- /clear: the model does not get messages 0-1 ----
pick 2-5 [turn] Read it  (1 tool call; a.py; ~76 tokens)\
""")
    parsed = plan.parse(text.replace("pick 2-5", "edit 2-5"), rows)
    assert [step.index for step in parsed.steps] == [*range(len(messages_in(rows)))]
    assert [step.index for step in parsed.steps if step.verb == "edit"] == [2]
    assert parsed.notices == []


def test_a_diff_shows_only_the_changed_part_of_a_long_line():
    old, new = (prompt(f"same\n{'a' * 500} {port} {'z' * 500}") for port in (80, 90))
    assert list(changed_lines(old, new)) == [
        f"{sign}…{'a' * 59} {port} {'z' * 58}…" for sign, port in (("-", 80), ("+", 90))
    ]


@pytest.mark.parametrize("line", ["replace 1 with 2", "replace 1 -> 2", "replace Read it Skim"])
def test_a_replace_with_three_texts_is_not_read_as_one_with_a_range(line):
    with pytest.raises(OmniError, match="replace takes two texts"):
        carried_out(TURN, line)


def test_an_open_range_ends_where_the_plan_does():
    done = carried_out([*TURN, prompt("a"), reply("b")], "pick 0-2\ndrop 3-", scope=range(5))
    assert done.fates == {3: "dropped", 4: "dropped"}
