import pytest

from omni_client.chat.scrollback import Scrollback
from omni_daemon.store.transcripts import shown_message
from omni_protocol.messages import Message, Text, ToolCall, ToolResult
from omni_protocol.views import Session, ShownMessage, ShownNote, Transcript


def message(index, role, *parts, key=None):
    stored = Message(id=key or f"m{index}", role=role, parts=parts, time=0)
    return shown_message(stored, index, brief=True)


def transcript(*items):
    messages = [item for item in items if isinstance(item, ShownMessage)]
    session = Session(id="s", engine="chat", cwd="/p", message_count=len(messages))
    return Transcript(session, messages, [item for item in items if isinstance(item, ShownNote)])


def opened(*items):
    scrollback = Scrollback()
    scrollback.begin(transcript(*items), "s")
    scrollback.take()
    return scrollback


def written(scrollback):
    return [row for row in scrollback.take() if row]


PROMPT, NOTE = message(0, "user", Text("go")), ShownNote("engine", "noted", 0)


@pytest.mark.parametrize(
    ("kept", "rows"),
    [
        ("one two three", ["one two three"]),
        ("one", ["one two", "※ Not kept in the history: this reply's last 4 characters."]),
    ],
)
def test_catching_up_shows_a_half_seen_reply_once(kept, rows):
    scrollback = opened(PROMPT, NOTE)
    scrollback.stream("one two")
    scrollback.catch_up(transcript(PROMPT, NOTE, message(1, "assistant", Text(kept))))
    assert written(scrollback) == rows


def test_a_history_that_changed_is_told_from_one_that_grew():
    reply = message(1, "assistant", Text("a"))
    scrollback = opened(PROMPT, reply)
    assert scrollback.agrees_with(transcript(PROMPT, reply, message(2, "user", Text("b"))))
    assert not scrollback.agrees_with(transcript(PROMPT))
    assert not scrollback.agrees_with(transcript(message(0, "user", key="edited"), reply))


@pytest.mark.parametrize(
    "given",
    [
        {"file_path": "/p/f", "old_string": "a", "new_string": "b"},
        {"filePath": "/p/f", "oldString": "a", "newString": "b"},
        {"file_path": "/p/f", "edits": [{"old_string": "a", "new_string": "b"}]},
        "*** Begin Patch\n*** Update File: f\n@@\n-a\n+b\n*** End Patch",
        r'await tools.apply_patch("*** Begin Patch\n*** Update File: f\n-a\n+b\n*** End Patch")',
    ],
)
def test_each_engines_edit_is_shown_as_a_diff(given):
    scrollback = opened(PROMPT, message(1, "assistant", ToolCall("c", "edit", given)))
    scrollback.item(message(2, "tool", ToolResult("c", (Text("ok"),))))
    rows = written(scrollback)
    assert rows[0].endswith("+1 -1") and rows[-2:] == ["  -a", "  +b"]


def test_opening_draws_only_the_end_of_a_heavy_history():
    scrollback = Scrollback()
    heavy = (message(index, "user", Text(f"{index} {'x' * 60_000}")) for index in range(3))
    scrollback.begin(transcript(*heavy), "s")
    rows = written(scrollback)
    assert rows[1:3] == ["※ 2 earlier messages: PgUp", "> 2"]
    assert rows[-1] == "  … 55,002 more characters (Ctrl-O)"


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("", []),
        ("[Notice from omni]\nA job has ended.", ["※ A job has ended."]),
        ("<task-notification>\n<id>1</id><summary>It is built</summary>", ["※ It is built"]),
    ],
)
def test_a_message_that_nobody_typed_is_a_note_and_no_prompt(text, rows):
    scrollback, stored = opened(), Message("user", (Text(text),), synthetic=True)
    scrollback.item(shown_message(stored, 0, brief=True))
    assert written(scrollback) == rows
