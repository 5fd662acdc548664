from omni_daemon.history.context import ChainEntry, derive
from omni_daemon.history.tokens import total_tokens
from omni_protocol.messages import Compaction, Message, Opaque, Text, Thinking, ToolCall, ToolResult


def said(role, text, *more, **fields):
    return Message(role, (Text(text), *more), **fields)


def linked(*entries, intact=True):
    return [ChainEntry(entry, intact, number) for number, entry in enumerate(entries, 1)]


def texts(context):
    return [message.text for message in context.messages]


def test_reasoning_goes_only_to_its_maker_behind_an_unchanged_history():
    reply = said("assistant", "b", Thinking("hm", "signed"), Opaque("line"), engine="claude")
    history = (said("user", "a"), reply)
    assert derive(linked(*history), "claude", 100).messages[1] == reply
    assert derive(linked(*history), "codex", 100).messages[1].parts == (Text("b"),)
    assert derive(linked(*history, intact=False), "claude", 100).messages[1].parts == (Text("b"),)


def test_an_item_about_a_message_stays_exactly_as_long_as_that_message():
    prompt = said("user", "@file")
    reply = said("assistant", "b", Opaque("its text", about=prompt.id), engine="claude")
    assert derive(linked(prompt, reply, intact=False), "claude", 100).messages[1] == reply
    assert derive(linked(reply), "claude", 100).messages[0].parts == (Text("b"),)


def test_an_encrypted_summary_gives_way_to_the_history_on_another_engine():
    summary = Message("user", (Opaque("encrypted"),), engine="codex", synthetic=True)
    links = linked(
        said("user", "a"), said("assistant", "b"), Compaction((summary,)), said("user", "c")
    )
    assert derive(links, "codex", 100).messages[0] == summary
    assert texts(derive(links, "claude", 100)) == ["a", "b", "c"]


def test_a_single_oversized_turn_has_its_tool_output_trimmed_and_stays_so():
    result = Message("tool", (ToolResult("c1", (Text(f"start {'x' * 100_000} end"),)),))
    turn = (said("user", "read"), said("assistant", "ok", ToolCall("c1", "cat", {})), result)
    prompt = said("user", "next")
    first = derive(linked(*turn), "chat", 1000, prompt)
    assert total_tokens(first.messages) <= 1000
    assert texts(first)[2].startswith("start") and texts(first)[2].endswith("end")

    later = derive(linked(*turn, prompt, first.new_cut, said("assistant", "more")), "chat", 1000)
    assert later.messages[:3] == first.messages and later.new_cut is None
    assert [note.kind for note in later.notes] == ["cut"]
