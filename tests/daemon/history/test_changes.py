from inline_snapshot import snapshot

from omni_daemon.history.changes import edited, trimmed, two_ends, unbound
from omni_protocol.messages import Attachment, Message, Opaque, Text, Thinking, ToolCall, ToolResult
from tests.support.messages import prompt, reply, result

IMAGE = Attachment("image/png", "AAAA")
FILE = Text("Attached file a.txt", name="a.txt")
CALL = ToolCall("c", "read", {})


def test_only_an_item_about_a_message_outlives_a_change_of_history():
    about = Opaque("file", about="m1")
    assert unbound(reply("b", Thinking("hm"), Opaque("x"), about)).parts == (Text("b"), about)


def test_an_edited_prompt_keeps_its_attachments():
    assert edited(prompt("old", IMAGE, FILE), "new", "user").parts == (IMAGE, FILE, Text("new"))


def test_an_edited_reply_keeps_its_calls_and_loses_its_reasoning():
    old = reply("old", Thinking("hm", "signed"), CALL)
    assert edited(old, "new", "assistant").parts == (Text("new"), CALL)


def test_an_edited_result_still_answers_its_call():
    new = edited(result("c", "old", IMAGE), "new", "tool")
    assert new.parts == (ToolResult("c", (Text("new"), IMAGE)),)


def test_a_reply_that_becomes_a_prompt_loses_its_calls():
    assert edited(reply("old", CALL), "new", "user").parts == (Text("new"),)


def test_a_reply_that_becomes_a_prompt_is_not_run_as_a_command():
    assert edited(reply("old"), "/clear", "user").literal


def test_a_prompt_that_becomes_a_reply_keeps_attached_text_but_no_image():
    assert edited(prompt("old", IMAGE, FILE), "new", "assistant").parts == (FILE, Text("new"))


def test_a_trim_says_how_much_it_removed():
    assert two_ends("start" + "x" * 200 + "end", 20) == snapshot("""\
startxxxxx
[… 188 characters trimmed …]
xxxxxxxend\
""")


def test_a_second_trim_changes_nothing():
    once = trimmed(result("c", "x" * 10_000), 800)
    assert trimmed(once, 800) == once


def test_a_trim_leaves_a_long_prompt_whole():
    long = prompt("x" * 10_000)
    assert trimmed(long, 800) == long


def test_a_trim_removes_an_image_from_a_result():
    assert trimmed(result("c", "seen", IMAGE), 800).result.content == (Text("seen"),)


def test_a_message_that_was_only_an_image_says_that_it_was_removed():
    assert trimmed(Message("user", (IMAGE,)), 800).text == "[attachment removed]"
