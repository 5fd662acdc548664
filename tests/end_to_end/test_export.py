import json
import os
import subprocess

import pytest

from omni_daemon.formats import omni as omni_format
from omni_daemon.mock_model import THOUGHT, sign
from omni_protocol.errors import OmniError
from tests.support.engines import ROOT
from tests.support.transcripts import ClaudeFile


@pytest.fixture
def varied(omni):
    """A session with reasoning, a tool call, an opaque item and a compaction."""
    file = ClaudeFile(omni.env, omni.project, "before", "it")
    file.compact("The summary.")
    file.say("user", "run")
    file.add(type="attachment", attachment={"type": "date_change", "newDate": "2025-03-02"})
    thought = {"type": "thinking", "thinking": THOUGHT, "signature": sign("anthropic", THOUGHT)}
    file.say("assistant", [thought], reply="r")
    file.call("c1", reply="r")
    file.result("c1", "out\x1b[2J \u2028")
    file.say("assistant", "done")
    return omni("import", file.path, "-e", "chat", "--system", "Be brief.", "--name", "first")


@pytest.mark.slow
def test_an_export_with_revisions_round_trips(omni, model, varied):
    (omni.project / "p.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(20))
    omni("send", "-a", "p.png", "look")
    omni("ask", "aside")
    omni("edit-history", "--plan", "-", stdin="pick 0-3\npick 5-7\n")
    omni("send", "/clear")
    omni("send", "undone")
    omni("undo")
    omni("set", ".", "--permissions", "read-only", "--thinking", "low")
    omni("pause")
    omni("send", "--no-wait", "queued")
    omni("draft", "--set", "unsent")
    done = omni.run("export", "--revisions", "-o", "backup")
    assert (done.stdout, "old revisions" in done.stderr) == ("", True)
    omni("rm", "--yes")

    copy = omni("import", "backup")
    assert omni("import", "backup") == copy
    first = json.loads((omni.project / "backup").read_text())
    second = json.loads(omni("export", "--revisions"))
    assert {e["type"] for e in first["entries"]} == {"message", "note", "clear", "compaction"}
    parts = {part["type"] for entry in first["entries"] for part in entry.get("parts", ())}
    assert parts == {"text", "thinking", "attachment", "tool_call", "tool_result"}
    assert {intact for r in first["log"]["revisions"] for _, intact in r["adds"]} == {True, False}
    # Only the id is new, what was typed has become data, and reasoning is no longer sent.
    for revision in first["log"]["revisions"]:
        for added in revision["adds"]:
            added[1] = added[1] and THOUGHT not in json.dumps(first["entries"][added[0]])
    first["session"]["id"] = copy
    for message in (*first["entries"], *first["session"]["queue"]):
        message |= {"literal": True} if message.get("role") == "user" else {}
    assert second == first

    assert [each["held"] for each in omni.json("queue")] == [True]
    omni("redo")
    assert omni.texts(command="context") == ["undone", "echo: undone"]
    omni("undo", "--to", "0")
    assert omni.texts()[2:] == ["run", "", "out\x1b[2J \u2028", "done"]


@pytest.mark.slow
def test_an_imported_file_grants_no_permission(omni, model):
    omni("send", "--permissions", "all", "--name", "taken", "hello")
    exported = json.loads(omni("export"))
    exported["session"] |= {"engine": "claude", "model": None, "grants": ["Bash"]}
    lines = [
        {"type": "permission-mode", "permissionMode": "bypassPermissions"},
        {
            "type": "attachment",
            "attachment": {"type": "command_permissions", "allowedTools": ["Bash"]},
        },
    ]
    reply = exported["entries"][1]
    reply["engine"] = "claude"
    reply["parts"] += [{"type": "opaque", "data": {"line": line}} for line in lines]

    said = omni.run("import", "-", stdin=json.dumps(exported)).stderr
    assert "grants no permissions" in said and "named taken" in said
    assert omni.transcript().session.permissions == "ask"
    omni.fails("send", "RUN touch made", status=3)
    assert not (omni.project / "made").exists()


@pytest.mark.slow
def test_the_other_formats_hold_the_context_or_the_transcript(omni, varied):
    context = omni.texts(command="context")
    for name in ("openai", "anthropic"):
        done = omni.run("export", varied, "--format", name)
        assert "A summary stands in" in done.stderr
        assert "Be brief." in done.stdout
        assert (THOUGHT in done.stdout) == (name == "anthropic")
        assert omni.texts(omni("import", "-", stdin=done.stdout)) == context
    omni("export", varied, "-o", "notes.md")
    assert "## 0. User\n\n> before" in (omni.project / "notes.md").read_text()


def test_a_file_is_private_and_replaced_whole_or_not_at_all(omni):
    omni("send", stdin="x" * 1_500_000 + "\nmore than one piece")
    target = omni.project / "old.json"
    target.write_text("old")
    target.chmod(0o644)
    (omni.project / "link").symlink_to(target)
    limited = ["prlimit", "--fsize=1000", omni.sealed.bin / "omni", "export", "-o", "link"]
    failure = subprocess.run(limited, env=omni.env, cwd=omni.project, capture_output=True)
    assert (b"Cannot write link" in failure.stderr, target.read_text()) == (True, "old")

    omni("export", "-o", "link")
    assert json.loads(target.read_text()) == json.loads(omni("export"))
    assert target.stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir(omni.project)) == ["link", "old.json"]
    assert "Cannot write absent/file" in omni.fails("export", "-o", "absent/file")
    assert not list(omni.home.rglob("export"))


def test_the_example_in_the_manual_imports(omni):
    manual = (ROOT / "docs/import.md").read_text()
    omni("import", "-", stdin=manual.partition("```json\n")[2].partition("```")[0])
    assert omni.texts() == ["Hello"]
    omni("undo")
    assert omni.texts() == ["Hello", "Hi"]


def document(log=(), revision=(), message=(), version=1):
    start = {"kind": "start", "summary": "", "actor": "", "time": 0, "adds": [[0, True]]}
    entry = {"type": "message", "role": "user", "parts": []} | dict(message)
    log = {"revisions": [start | dict(revision)], "current": 0} | dict(log)
    parts = {"session": {}, "log": log, "entries": [entry]}
    return json.dumps({"format": "omni", "version": version} | parts)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"version": 2}, "newer omni"),
        ({"version": "1"}, r"damaged.*version"),
        ({"log": {"current": 1}}, "`current`"),
        ({"revision": {"shares": {"revision": 0, "length": 1}}}, "shares"),
        ({"revision": {"undo_to": 0}}, "undoes"),
        ({"revision": {"adds": [[1, True]]}}, "adds an entry"),
        ({"revision": {"adds": []}}, "in no revision"),
        ({"message": {"role": "tool"}}, "suit its role"),
        ({"message": {"role": "system"}}, r"entries\[0\].role"),
        ({"message": {"id": "3"}}, "no message id"),
        ({"message": {"time": 1e30}}, "no date"),
    ],
)
def test_a_damaged_export_is_refused_with_its_cause(damage, cause):
    assert omni_format.read("file", document().encode("utf-16"))
    with pytest.raises(OmniError, match=cause):
        omni_format.read("file", document(**damage).encode())
