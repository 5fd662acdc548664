"""The flags that write a plan, and the editor's buffers for tool calls and for many messages."""

import json

import pytest
from inline_snapshot import snapshot

from tests.support.output import output_of
from tests.support.terminal import ENTER, ctrl

CALL = {"name": "Bash", "arguments": json.dumps({"command": "curl :8080"})}
MESSAGES = [
    {"role": "user", "content": "Serve on 8080"},
    {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": CALL}]},
    {"role": "tool", "tool_call_id": "c1", "content": "8080 is up"},
    {"role": "assistant", "content": "Done"},
    {"role": "user", "content": "Thanks"},
    {"role": "assistant", "content": "Welcome"},
]


@pytest.fixture
def chat_file(omni):
    path = omni.project / "chat.json"
    path.write_text(json.dumps(MESSAGES))
    return path


@pytest.fixture
def session(omni, chat_file):
    omni.env["OMNI_SESSION"] = omni("import", str(chat_file))
    return omni.env["OMNI_SESSION"]


def in_turn(omni, plan, change):
    """Returns an editor that writes the plan, and changes each other buffer with an expression."""
    return omni.editor(f"text = {plan!r} if name == 'omni-plan.txt' else {change}")


def first_input(omni):
    return omni.json("show")["messages"][1]["parts"][0]["input"]


def test_replace_is_previewed_applied_logged_and_undone(omni, session):
    preview = output_of(omni, "edit-history", "--replace", "8080", "9090", "--dry-run")
    assert preview == snapshot("""\
@@ 0 [user] @@
-Serve on 8080
+Serve on 9090
@@ 1 [assistant] @@
-command: curl :8080
+command: curl :9090
@@ 2 [tool] @@
-8080 is up
+9090 is up
Replaced 3 occurrences in 3 messages; ~92 → ~92 tokens. This was a dry run.
""")
    assert omni.json("edit-history", "--replace", r"80(\d+)", r"90\1", "--regex")["replaced"] == 3
    assert first_input(omni) == {"command": "curl :9080"}
    assert omni.json("log")[0]["summary"] == snapshot('replaced "80(\\d+)" with "90\\1" 3 times')
    omni("undo")
    assert omni.texts()[0] == "Serve on 8080"


def test_drop_and_range_leave_the_rest(omni, session):
    omni("edit-history", "--drop", "1-2", "--drop", "5")
    assert omni.texts() == ["Serve on 8080", "Done", "Thanks"]
    editor = omni.editor("assert 'pick 0' not in text; text = 'pick 2\\npick 1'")
    omni("edit-history", "--range", "1-", env=editor)
    assert omni.texts() == ["Serve on 8080", "Thanks", "Done"]
    assert "The messages are 0 to 2" in omni.fails("edit-history", "--drop", "2-7")
    assert "twice" in omni.fails(
        "edit-history", "--replace", "a", "b", "--replace", "c", "d", status=2
    )


def test_a_tool_call_opens_as_json_and_bad_json_is_kept(omni, session):
    plan = "pick 0\nedit 1\npick 2-5"
    omni("edit-history", env=in_turn(omni, plan, "text.replace('8080', '1')"))
    assert first_input(omni) == {"command": "curl :1"}
    error = omni.fails("edit-history", env=in_turn(omni, plan, "text.replace('}', '')"), status=2)
    assert "not a JSON object" in error and "message-1-assistant.json" in error


def test_many_messages_open_in_one_buffer(omni, session):
    change = "text.replace('8080', '1').replace('[user]\\n\\n', '[user]\\nNew\\n')"
    editor = in_turn(
        omni, "edit 0-3\ninsert\npick 4-5", f"{change} if name == 'messages.md' else 0"
    )
    omni("edit-history", "--together", env=editor)
    assert omni.texts() == ["Serve on 1", "", "1 is up", "Done", "New", "Thanks", "Welcome"]
    assert first_input(omni) == {"command": "curl :1"}


def test_picked_messages_outlive_their_session(omni, session):
    omni("edit-history", "--drop", "0-3")
    first = omni.json("log")[1]["number"]
    other = omni("new")
    omni(
        "edit-history", other, "--plan", "-", stdin=f"pick {session}@{first}:1-3\npick {session}:0"
    )
    omni("rm", session, "--yes")
    assert omni.texts(other) == ["", "8080 is up", "Done", "Thanks"]


def test_a_chat_file_takes_the_same_verbs(omni, session, chat_file):
    plan = f"pick 0-4\nedit 5 [tool]\ninsert Hi\npick {session}:3\nreplace 8080 9090"
    omni("edit-history", "-F", str(chat_file), env=in_turn(omni, plan, "text"))
    saved = json.loads(chat_file.read_text())
    assert "8080" not in chat_file.read_text()
    assert [each.get("content") for each in saved[-3:]] == ["Welcome", "Hi", "Done"]
    assert saved[-4]["tool_calls"][0]["id"] == saved[-3]["tool_call_id"]


SLIPS = """
if name == "omni-plan.txt":
    text = text.replace("edti", "edit") if "edti" in text else text.replace("pick 1 ", "edti 1 ")
else:
    text = text.replace("wget", 'wget"') if "wget" in text else text.replace('curl :8080"', "wget")
"""


def test_a_mistake_in_the_editor_is_mended_there(omni, session, terminal):
    opened = terminal("edit-history", env=omni.editor(SLIPS), columns=300)
    for times, error in enumerate(("unknown command 'edti'", "is not a JSON object"), 1):
        opened.see(error)
        opened.see("Edit it again? [Y/n]", times)
        opened.type(ENTER)
    assert opened.wait() == 0
    assert first_input(omni) == {"command": "wget"}


@pytest.mark.parametrize("keys", ["n" + ENTER, ctrl("c")])
def test_a_mistake_that_is_not_mended_is_saved(omni, session, terminal, keys):
    opened = terminal("edit-history", env=omni.editor(SLIPS), columns=300)
    opened.see("Edit it again?")
    opened.type(keys)
    opened.see("Your text is kept")
    (saved,) = (omni.home / "kept").glob("*/omni-plan.txt")
    assert "edti 1 " in saved.read_text()
    opened.see(str(saved))


def test_flags_that_could_be_misread_are_refused_and_a_list_is_taken(omni, session):
    assert "count messages" in omni.fails("edit-history", "--turns", "--drop", "1", status=2)
    on_codex = ("edit-history", "--drop", "3, 4-5", "-e", "codex", "--dry-run")
    assert "Start another with --fork" in omni.fails(*on_codex, status=2)
    assert "Dropped 3;" in omni(*on_codex, "--fork")


def test_a_dry_run_says_why_it_lists_a_reply_whose_text_stays(omni, chat_file):
    thought = {"type": "thinking", "thinking": "It is 8080.", "signature": "seal"}
    answer = {"role": "assistant", "content": [thought, {"type": "text", "text": "Done"}]}
    chat_file.write_text(json.dumps([MESSAGES[0], answer]))
    said = omni("edit-history", "-F", str(chat_file), "--replace", "8080", "9090", "--dry-run")
    assert "@@ 1 [assistant] loses its reasoning @@" in said


def test_the_size_that_an_edit_reports_is_that_of_the_context(omni):
    def line(number, role, content):
        ids = {"uuid": f"u{number}", "parentUuid": f"u{number - 1}" if number else None}
        message = {"role": role, "content": content, "id": f"m{number}"}
        return json.dumps({"type": role, "sessionId": "s", "message": message, **ids}) + "\n"

    thought = {"type": "thinking", "thinking": "hm " * 3000, "signature": "seal"}
    (file := omni.project / "claude.jsonl").write_text(
        line(0, "user", "Serve on 8080")
        + line(1, "assistant", [thought, {"type": "text", "text": "Done"}])
    )
    omni("import", file)
    applied = omni.json("edit-history", "--replace", "8080", "9090")
    size = omni.json("context")["tokens"]
    assert applied["tokens_before"] > 1000 > size
    assert applied["tokens_after"] == pytest.approx(size, abs=2)
    assert "reasoning from the first change on" in applied["notices"][0]
    omni("edit-history", env=omni.editor("open('plan', 'w').write(text)"))
    assert f"about {applied['tokens_after']} tokens" in (omni.project / "plan").read_text()
