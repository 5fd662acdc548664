"""`omni fork`, and `SESSION@REV` on the command line and in an editor."""

from inline_snapshot import snapshot

from tests.support.editor import Editor
from tests.support.output import output_of


def test_a_fork_of_a_revision_sends_that_history_to_the_engine(omni):
    omni("send", "--name", "first", "use port 8080")
    omni("edit-history", "--replace", "8080", "9090")
    asked = len(omni.model.requests)
    fork = omni("fork", "first@1", "-e", "claude")
    assert len(omni.model.requests) == asked
    omni("send", "next")
    omni.assert_request_is_context(fork)
    assert omni.texts(fork)[::2] == ["use port 8080", "next"]


def test_a_revision_is_shown_compared_and_exported(omni):
    omni("send", "--name", "2026-01", "use port 8080")
    omni("edit-history", "--replace", "8080", "9090", "--range", "0")
    assert output_of(omni, "diff", "@1") == snapshot("""\
They share 0 messages, and part at message 0.

Messages, from session1@1 to session1: 1 changed
@@ 0 [user] changed @@
~ use port [-8080-]{+9090+}

The files are the same.
""")
    assert "edit: replaced" in (log := omni("log", "-p", "-n", "1")) and "[-8080-]{+9090+}" in log
    assert output_of(omni, "show", "2026-01", "--turns") == snapshot("""\
TURN  MESSAGES  TOKENS  PROMPT
1     0-1       ~12     use port 9090
""")
    assert omni.texts("2026-01@1", "0-0") == ["use port 8080"]
    exported = omni("export", "@1", "--format", "markdown")
    assert "8080" in exported and "9090" not in exported


def test_an_editor_lists_compares_and_forks_revisions(omni):
    editor = Editor(omni)
    editor.new()
    editor.prompt("use port 8080")
    editor.prompt("/omni-replace 8080 9090")
    assert "0-1 use port 9090  (~" in editor.prompt("/omni-turns")
    assert "* 2 edit: replaced" in editor.prompt("/omni-log")
    for command in ("/omni-log -p 1", "/omni-diff 1"):
        assert "~ use port [-8080-]{+9090+}" in editor.prompt(command)
    assert "has 2 messages" in editor.prompt("/omni-fork @1 mark")
    assert omni.texts("mark")[0] == "use port 8080"
