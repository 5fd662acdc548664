import random

import pytest
from inline_snapshot import snapshot

from omni_daemon.history import plan
from omni_daemon.history.context import ChainEntry, derive
from omni_daemon.history.outline import row_of
from omni_daemon.history.pairing import REMOVED
from omni_daemon.history.rewrite import rewrite
from omni_daemon.history.tokens import total_tokens
from omni_protocol.errors import OmniError
from omni_protocol.messages import (
    Clear,
    Compaction,
    Cut,
    Message,
    Note,
    Opaque,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)

WINDOW = 10**6


def said(text, role="user"):
    return Message(role, (Text(text),))


def turn(name, size=4000):
    """A prompt, a call, its result and a reply."""
    call = Message("assistant", (Thinking("hm", "seal"), ToolCall(name, "read", {})), engine="e")
    result = Message("tool", (ToolResult(name, (Text("x" * size),)),))
    return [said(f"ask {name}"), call, result, said(f"done {name}", "assistant")]


def context_of(entries):
    return derive([ChainEntry(entry, True, 0) for entry in entries], "e", WINDOW).messages


def apply(entries, text, texts=None):
    """The context after the plan, and the notices."""
    rows = [row_of(entry, key) for key, entry in enumerate(entries)]
    result = rewrite(rows, plan.parse(text, rows), texts or {}, lambda row: entries[row.key])
    links = [
        ChainEntry(result.made.get(row.key) or entries[row.key], bool(row.intact), 0)
        for row in result.rows
    ]
    return derive(links, "e", WINDOW).messages, " ".join(result.notices)


def compacted(*replacement):
    return [*turn("a"), *turn("b"), Compaction(replacement or (said("summary"),)), *turn("c")]


@pytest.mark.parametrize("text", ["pick 0-1\ntrim 2\npick 3-11", "drop 0\npick 1-11"])
@pytest.mark.parametrize(
    "summary", [said("summary"), Message("assistant", (Opaque("encrypted"),), engine="e")]
)
def test_shrinking_behind_a_summary_leaves_the_context_as_it_was(text, summary):
    entries = compacted(summary)
    assert apply(entries, text)[0] == context_of(entries)


def test_a_drop_behind_a_summary_says_that_the_summary_may_repeat_it():
    _, notices = apply(compacted(), "drop 0\npick 1-11")
    assert "still gets that summary" in notices and "omni redact" in notices


def test_a_summary_goes_once_it_is_larger_than_what_is_left_behind_it():
    entries = compacted()
    assert [m.text for m in apply(entries, "drop 0-7\npick 8-11")[0]] == [
        m.text for m in entries[-4:]
    ]


def test_an_edit_behind_a_summary_reaches_the_model():
    context, _ = apply(compacted(), "edit 0\npick 1-11", {0: "changed"})
    assert context[0].text == "changed" and len(context) == 12


def test_a_later_edit_does_not_void_the_summary_over_a_trim():
    context, _ = apply(compacted(), "trim 0-7\nedit 8\npick 9-11", {8: "changed"})
    assert [message.text for message in context[:2]] == ["summary", "changed"]


def test_messages_that_a_compaction_kept_are_dropped_and_trimmed_there_too():
    kept = turn("b")
    entries = [*turn("a"), *kept, Compaction((said("summary"), *kept))]
    context, _ = apply(entries, "pick 0-3\ndrop 4\npick 5\ntrim 6\npick 7")
    assert [message.text[:7] for message in context] == ["summary", "", "x" * 7, "done b"]
    assert "trimmed" in context[2].text


@pytest.mark.parametrize("text", ["p 0-3\ns 4-11", "s 0-3\np 4-11", "p 8\np 0-7\np 9-11"])
def test_nothing_is_carried_across_a_summary(text):
    with pytest.raises(OmniError, match=r"already stands in for messages 0-7|cross a summary"):
        apply(compacted(), text, dict.fromkeys((0, 4), "mine"))


def test_a_squash_of_all_that_a_summary_covers_takes_its_place():
    context, _ = apply(compacted(), "squash 0-7\npick 8-11", {0: "mine"})
    assert context[0].text.endswith("mine") and context[1].text == "ask c"


def test_a_cut_moves_on_when_its_first_message_is_dropped():
    recent = turn("b")
    context, _ = apply([*turn("a"), *recent, Cut(recent[0].id, WINDOW)], "p 0-3\nd 4\np 5-7")
    assert [message.id for message in context] == [message.id for message in recent[1:]]


def test_a_summary_that_is_longer_than_its_messages_is_refused():
    with pytest.raises(OmniError, match="longer than what it would replace"):
        apply(turn("a", size=500), "squash 0-3", {0: "word " * 200})


def test_a_trim_is_never_longer_than_the_attachment_that_it_removes():
    (message,), _ = apply([Message("user", (Text("key", name="a.txt"),))], "trim 0")
    assert message.text == "…"


def random_history(dice):
    entries = []
    for number in range(dice.randint(1, 6)):
        entries += turn(f"t{number}", dice.choice([30, 870, 4000]))
        context = context_of(entries)
        start = dice.choice([at for at, m in enumerate(context) if m.role == "user"])
        kept = dice.choice([[], context[start:]])
        summary = Compaction((said("s" * dice.choice([10, 3000])), *kept))
        cut = Cut(context[start].id, WINDOW, dice.choice([None, 400]))
        entries += dice.choice([[], [], [Clear()], [summary], [cut]])
    return entries


def size_of(context):
    """A dropped result leaves a placeholder, which providers require."""
    return total_tokens(message for message in context if message.text != REMOVED)


def test_no_plan_of_drops_trims_and_squashes_grows_the_context():
    dice, applied = random.Random(0), 0
    for _ in range(1500):
        entries = random_history(dice)
        count, verbs = sum(isinstance(entry, Message) for entry in entries), []
        while len(verbs) < count:
            verbs += [dice.choice(["pick", "pick", "trim", "drop", "squash"])] * dice.randint(1, 8)
        text = "\n".join(f"{verb} {index}" for index, verb in enumerate(verbs[:count]))
        try:
            context, _ = apply(entries, text, dict.fromkeys(range(count), "s" * 500))
        except OmniError as error:
            assert "squash" in str(error) or "longer" in str(error)
        else:
            applied += 1
            assert size_of(context) <= size_of(context_of(entries)), (entries, text)
    assert applied > 500


def test_no_plan_of_trims_takes_a_message_out_of_the_context():
    dice = random.Random(0)
    for _ in range(300):
        entries = random_history(dice)
        count = sum(isinstance(entry, Message) for entry in entries)
        context, _ = apply(entries, f"trim 0-{count - 1}")
        assert [m.text[:20] for m in context] == [m.text[:20] for m in context_of(entries)]


def rewritten(entries, text, texts=None):
    rows = [row_of(entry, key) for key, entry in enumerate(entries)]
    return rewrite(rows, plan.parse(text, rows), texts or {}, lambda row: entries[row.key])


def test_a_plan_that_keeps_everything_changes_nothing():
    done = rewritten(turn("a"), "pick 0-3")
    assert (done.shared, done.made, done.summary) == (4, {}, "nothing changed")


def test_an_edit_to_the_same_text_changes_nothing():
    assert rewritten([said("a")], "edit 0", {0: "a"}).summary == "nothing changed"


def test_the_summary_counts_each_kind_of_change():
    done = rewritten([*turn("a"), said("b"), said("c")], "e 0\np 1\nt 2\nd 3\np 5\np 4", {0: "new"})
    assert done.summary == snapshot("edited 1, trimmed 1, dropped 1, moved 1")


def test_rows_after_a_change_are_no_longer_intact():
    done = rewritten([said("a"), said("b"), said("c")], "pick 0\npick 2")
    assert [bool(row.intact) for row in done.rows] == [True, False]


def test_rows_after_a_clear_stay_intact():
    done = rewritten([said("a"), said("b"), Clear(), said("c")], "pick 1-2")
    assert [bool(row.intact) for row in done.rows] == [False, True, True]


def test_an_edited_message_gets_a_new_id():
    old = said("a")
    done = rewritten([old], "edit 0", {0: "b"})
    [new] = done.made.values()
    assert new.id != old.id
    assert done.replaces == {new.id: old.id}


def test_a_dropped_call_takes_its_result_with_it():
    done = rewritten(turn("a"), "pick 0\ndrop 1\npick 2-3")
    assert done.fates == {1: "dropped", 2: "dropped"}
    assert done.notices == snapshot(["Tool results dropped along with their calls: 1."])


def test_a_dropped_result_leaves_its_call():
    done = rewritten(turn("a"), "pick 0-1\ndrop 2\npick 3")
    assert done.fates == {2: "dropped"}
    assert done.notices == snapshot(["Tool calls that get a placeholder for their result: 1."])


def test_a_note_goes_with_its_message_but_an_aside_stays():
    entries = [said("a"), Note("error", "failed"), Note("aside", "q"), said("b")]
    assert [row.kind for row in rewritten(entries, "pick 1").rows] == ["aside", "user"]


def test_a_squash_becomes_one_prompt():
    context, _ = apply(turn("a"), "squash 0-3", {0: "It was read."})
    assert [(message.role, message.text) for message in context] == snapshot(
        [
            (
                "user",
                """\
Summary of part of this conversation:

It was read.\
""",
            )
        ]
    )


def test_an_edit_cannot_leave_a_message_empty():
    with pytest.raises(OmniError, match="Message 0 would be empty"):
        rewritten([said("a")], "edit 0", {0: " "})


def test_a_squash_needs_a_summary():
    with pytest.raises(OmniError, match="The squash at message 0 has no summary"):
        rewritten(turn("a"), "squash 0-3")
