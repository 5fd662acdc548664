from inline_snapshot import snapshot

from omni_daemon.history.context import derive
from omni_daemon.history.tokens import total_tokens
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
from tests.support.messages import call, chained, prompt, reply, result, texts


def context_texts(*entries, window=100):
    return texts(derive(chained(*entries), "claude", window).messages)


def test_reasoning_goes_only_to_its_maker_behind_an_unchanged_history():
    answer = reply("b", Thinking("hm", "signed"), Opaque("line"), engine="claude")
    history = (prompt("a"), answer)
    assert derive(chained(*history), "claude", 100).messages[1] == answer
    assert derive(chained(*history), "codex", 100).messages[1].parts == (Text("b"),)
    assert derive(chained(*history, intact=False), "claude", 100).messages[1].parts == (Text("b"),)


def test_an_item_about_a_message_stays_exactly_as_long_as_that_message():
    question = prompt("@file")
    answer = reply("b", Opaque("its text", about=question.id), engine="claude")
    assert derive(chained(question, answer, intact=False), "claude", 100).messages[1] == answer
    assert derive(chained(answer), "claude", 100).messages[0].parts == (Text("b"),)


def test_an_encrypted_summary_gives_way_to_the_history_on_another_engine():
    summary = Message("user", (Opaque("encrypted"),), engine="codex", synthetic=True)
    chain = chained(prompt("a"), reply("b"), Compaction((summary,)), prompt("c"))
    assert derive(chain, "codex", 100).messages[0] == summary
    assert texts(derive(chain, "claude", 100).messages) == ["a", "b", "c"]


def test_a_single_oversized_turn_has_its_tool_output_trimmed_and_stays_so():
    output = Message("tool", (ToolResult("c1", (Text(f"start {'x' * 100_000} end"),)),))
    turn = (prompt("read"), reply("ok", ToolCall("c1", "cat", {})), output)
    question = prompt("next")
    first = derive(chained(*turn), "chat", 1000, question)
    assert total_tokens(first.messages) <= 1000
    assert texts(first.messages)[2].startswith("start") and texts(first.messages)[2].endswith("end")

    later = derive(chained(*turn, question, first.new_cut, reply("more")), "chat", 1000)
    assert later.messages[:3] == first.messages and later.new_cut is None
    assert [note.kind for note in later.notes] == ["cut"]


def test_only_what_follows_a_clear_is_sent():
    assert context_texts(prompt("a"), Clear(), prompt("b")) == ["b"]


def test_a_note_is_not_sent():
    assert context_texts(prompt("a"), Note("aside", "private")) == ["a"]


def test_a_summary_replaces_all_before_it():
    assert context_texts(prompt("a"), Compaction((prompt("sum"),)), prompt("b")) == ["sum", "b"]


def test_a_blank_message_is_not_sent():
    assert context_texts(prompt("a"), reply(" \n")) == ["a"]


def test_a_reply_that_is_only_reasoning_is_not_sent():
    thought = Message("assistant", (Thinking("hm", "signed"),), engine="claude")
    assert context_texts(prompt("a"), thought) == ["a"]


def test_a_stored_cut_holds_for_a_model_of_its_size():
    second = prompt("b")
    assert context_texts(prompt("a"), second, Cut(second.id, 100)) == ["b"]


def test_a_larger_model_ignores_a_cut():
    second = prompt("b")
    assert context_texts(prompt("a"), second, Cut(second.id, 100), window=101) == ["a", "b"]


def test_reasoning_that_was_made_after_an_ignored_cut_is_left_out():
    second, answer = prompt("b"), reply("c", Thinking("hm", "signed"), engine="claude")
    chain = chained(prompt("a"), second, Cut(second.id, 100), answer)
    assert derive(chain, "claude", 101).messages[-1].parts == (Text("c"),)


def test_the_notes_say_what_is_left_out():
    foreign = reply("b", Thinking("hm"), engine="codex")
    chain = chained(prompt("a"), reply("b"), Clear(), foreign, call("x"), result("y"))
    assert {note.kind: note.text for note in derive(chain, "claude", 100).notes} == snapshot(
        {
            "clear": "The 2 messages before /clear are left out.",
            "foreign": "Reasoning that is unfinished or another engine's is left out.",
            "stand-in": "Tool calls with no result get a placeholder: 1.",
            "orphan": "Tool results with no call are left out: 1.",
        }
    )
