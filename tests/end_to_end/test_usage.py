"""`omni usage` counts each request that the model received, once."""

import subprocess
from contextlib import closing

import apsw
import pytest

from omni_daemon.mock_model import script
from omni_daemon.store import schema
from omni_protocol.requests.usage import GetUsage
from tests.support.claude import tool
from tests.support.editor import Editor
from tests.support.omni import eventually
from tests.support.transcripts import OWN_COMMANDS, ClaudeFile


def slow(*engines):
    return [pytest.param(engine, marks=pytest.mark.slow) for engine in engines]


def received(model):
    return sum(request.tokens for request in model.requests)


def counted(omni, **fields):
    return {row.key: row.input_tokens for row in omni.connect().call(GetUsage(**fields)).rows}


def run_alone(omni, engine, prompt):
    command = [omni.sealed.bin / engine, *OWN_COMMANDS.get(engine, ["run", "--title=t"])]
    options = {"env": omni.sealed.env, "cwd": omni.project, "capture_output": True}
    subprocess.run(command, input=prompt.encode(), check=True, **options)


def reply(file, reply_id, tokens, model="claude-sonnet-4-5", **fields):
    usage = {"input_tokens": tokens, "output_tokens": 0}
    body = {"role": "assistant", "id": reply_id * 20, "model": model, "usage": usage}
    file.add(type="assistant", message=body | {"content": "ok"}, **fields)


def test_every_way_to_call_a_model_counts_once_whatever_becomes_of_the_session(omni, model):
    assert "No requests yet" in omni.run("usage").stderr
    (project := omni.project / "secret-folder").mkdir()
    omni("send", "--new", "--name", "secret-name", "secret-title", cwd=project)
    omni("send", "secret-name", "undone")
    omni("undo", "secret-name")
    omni("ask", "secret-name", "an aside")
    omni("edit-history", "secret-name", "--plan", "-", stdin="squash 0-1\n")
    fork = omni("fork", "secret-name")
    own = received(model)
    omni("send", fork, "in the fork")
    forked = received(model) - own
    (file := omni.project / "chat.json").write_text("[]")
    omni("-F", file, "in a file")
    omni("export", "secret-name", "-o", "export.json")
    copy = omni("import", "export.json")

    assert len(model.requests) == 6
    by_session = counted(omni, by="session")
    assert (by_session.pop(fork), by_session.pop(None)) == (forked, model.last.tokens)
    assert [*by_session.values()] == [own]
    assert counted(omni, by="directory")[str(project)] == own + forked
    assert counted(omni, by="engine", session=fork) == {"chat": forked}

    for session in ("secret-name", fork, copy):
        omni("rm", session, "--yes")
    assert counted(omni, by="session") == counted(omni, by="directory") == {None: received(model)}
    db = apsw.Connection(str(omni.home / "omni.db"), flags=apsw.SQLITE_OPEN_READONLY)
    assert "secret" not in repr(db.execute("SELECT * FROM charges, prices").fetchall())
    [row] = omni.json("usage", "--by", "model")
    assert (row["key"], row["output_tokens"], row["cost"]) == ("rehearsal", 60, None)


def test_ls_has_the_cost_that_an_engine_does_not_report(omni, model):
    omni("send", "--new", "-e", "codex", "--model", "gpt-5.5", "USAGE 100000")
    omni("send", "--new", "-e", "chat", "a model with no price")
    unknown, priced = omni("ls").splitlines()[1:]
    cost = omni.json("usage", "--by", "session")[0]["cost"]
    assert cost > 0.1 and f"${cost:.2f}" in priced and "$" not in unknown


def test_a_race_has_the_cost_that_an_engine_does_not_report(omni, model, repo):
    table = omni("send", "--new", "-e", "codex:gpt-5.5", "-e", "chat", "USAGE 100000")
    _, priced, unknown = table.splitlines()
    cost = omni.json("usage", "--by", "session")[0]["cost"]
    assert cost > 0.1 and f"${cost:.2f}" in priced and "$" not in unknown
    assert f"${cost:.2f}" in omni("wait", "--race")
    ids = [row.split()[0] for row in (priced, unknown)]
    omni("send", ids[0], "USAGE 100000")
    assert "$" not in omni("wait", *ids)


@pytest.mark.slow
def test_imports_are_priced_on_the_users_own_days(omni, terminal):
    file = ClaudeFile(omni.env, omni.project, "hello")
    reply(file, "a", 100_000, timestamp="2026-03-01T14:50:00Z")
    reply(file, "b", 300_000, timestamp="2026-03-01T15:10:00Z")
    omni("import", "--all")
    reply(file, "c", 1000, model="home-made", timestamp="2026-03-03T00:00:00Z")
    omni("import", "--all")
    omni("import", file.path, "--again")

    rows = omni.json("usage", env={"TZ": "Asia/Tokyo"})
    days = [(row["key"], row["input_tokens"], row["cost"]) for row in rows]
    assert days == [
        ("2026-03-01", 100_000, 0.3),
        ("2026-03-02", 300_000, 1.8),
        ("2026-03-03", 1000, None),
    ]
    assert omni.json("usage", "--since", "2026-03-02", env={"TZ": "JST-9"}) == rows[1:]
    done = omni.run("usage", env={"TZ": "UTC"})
    assert done.stdout.splitlines() == [
        "DAY           INPUT  CACHED  OUTPUT     COST",
        "2026-03-01  400,000       0       0    $2.10",
        "2026-03-03    1,000       0       0  unknown",
        "Total       401,000       0       0  $2.10+?",
    ]
    assert "1k tokens whose price is unknown: home-made" in done.stderr
    terminal("usage", "--by", "model", columns=60).see("$2.10  ████████")
    (editor := Editor(omni)).new()
    assert "$2.10+?" in editor.prompt("/omni-usage engine 2026-01-01")
    assert "such as 2026-03-01" in omni.fails("usage", "--since", "soon", status=2)


def test_a_file_that_an_older_omni_imported_gives_its_usage_and_nothing_else(omni):
    file = ClaudeFile(omni.env, omni.project, "hello")
    reply(file, "a", 100)
    session = omni("import", "--all")
    with closing(apsw.Connection(str(omni.home / "omni.db"))) as db:
        db.set_busy_timeout(60_000)
        db.execute("DROP TABLE charges; DROP TABLE prices;" + schema._USAGE)
        db.execute("UPDATE origins SET marks = x'90'")  # It took other messages from the file.
    assert counted(omni) == {}
    omni("import", "--all")
    assert counted(omni, by="session") == {session: 100}
    assert omni.texts(session) == ["hello", "ok"]


@pytest.mark.parametrize("engine", slow("claude", "codex", "gemini", "opencode", "pi"))
def test_an_engines_turn_is_what_the_model_received(omni, model, engine):
    omni("send", "--new", "-e", engine, "--permissions", "all", "RUN echo hi")
    omni("ask", ".", "an aside")
    session = omni.transcript(".").session
    [row] = omni.json("usage", "--by", "model")
    assert row["key"].endswith(session.answered_by) and row["input_tokens"] == received(model)
    assert row["output_tokens"] == session.usage.output_tokens == 30
    assert row["cost"] == pytest.approx(session.usage.cost or row["cost"])


@pytest.mark.parametrize("engine", slow("claude", "codex", "gemini", "opencode"))
@pytest.mark.parametrize("place", ["omni", "imported"])
def test_sub_agents_count(omni, model, monkeypatch, engine, place):
    # Codex encrypts a sub-agent's task, so the scripted model finds no line in it.
    progress = script._progress
    monkeypatch.setattr(script, "_progress", lambda i: progress(i) if progress(i)[0] else ("a", []))
    task = {"description": "d", "prompt": "errand"}
    prompt = {
        "claude": tool("Agent", **task, run_in_background=False),
        "codex": tool("collaboration.spawn_agent", task_name="a", message="errand")
        + " THEN TOOL collaboration.wait_agent",
        "gemini": tool("invoke_agent", agent_name="generalist", prompt="errand"),
        "opencode": tool("task", **task, subagent_type="general"),
    }[engine]
    if place == "omni":
        omni("send", "--new", "-e", engine, "--permissions", "all", prompt)
    else:
        run_alone(omni, engine, prompt)
        omni("import", "--all")
    assert len(model.requests) >= 3
    assert counted(omni, by="engine") == {engine: received(model)}


@pytest.mark.slow
def test_what_claude_code_used_in_a_turn_outlasts_a_crash(omni, model):
    omni.start("send", "--new", "-e", "claude", "--permissions", "all", "RUN true THEN HANG")
    first = eventually(lambda: model.requests[1:] and model.requests[0].tokens)
    eventually(lambda: len(omni.texts(".")) >= 3)
    omni.kill_daemon()
    assert counted(omni, by="engine") in ({"claude": first}, {"claude": received(model)})


@pytest.mark.parametrize("engine", slow(*OWN_COMMANDS))
def test_an_engines_own_file_is_what_the_model_received(omni, model, engine):
    run_alone(omni, engine, "RUN echo hi")
    omni("import", "--all")
    assert counted(omni, by="engine") == {engine: received(model)}
    [session] = omni.json("ls")
    omni("send", session["id"], "onward")
    omni("import", "--all")
    assert counted(omni, by="session") == {session["id"]: received(model)}
