from inline_snapshot import snapshot

from omni_daemon.history.outline import callers, context_tokens
from omni_protocol.messages import Attachment, Clear, Compaction, ToolCall
from tests.support.messages import call, outline, prompt, reply, result


def test_a_preview_names_calls_and_attachments():
    rows = outline(
        prompt("Look\nat this", Attachment("image/png", "AAAA", "cat.png")),
        reply("Reading", ToolCall("c", "read", {"path": "a.py"})),
    )
    assert [row.preview for row in rows] == snapshot(["Look (cat.png)", "Reading → read a.py"])


def test_a_preview_holds_no_control_character():
    assert outline(prompt("\x1b[2Jhi"))[0].preview == "\ufffd[2Jhi"


def test_only_what_follows_a_clear_counts():
    assert context_tokens(outline(prompt("x" * 400), Clear(), prompt("abcd"))) == 1


def test_a_summary_counts_instead_of_what_it_covers():
    summary = Compaction((prompt("x" * 40),))
    assert context_tokens(outline(prompt("x" * 400), summary, prompt("abcd"))) == 11


def test_each_result_belongs_to_the_latest_reply_that_used_its_id():
    rows = outline(call("a", "b"), result("b"), call("a"), result("a"), result("unknown"))
    assert callers(rows) == {1: 0, 3: 2}
