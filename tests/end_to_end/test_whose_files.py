"""Snapshots around tool calls: the files at every message, and who changed them."""

import json

import pytest

from omni_protocol import events
from omni_protocol.requests.blame import Blame
from omni_protocol.requests.inbox import Decide
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.rewind import Rewind
from omni_protocol.requests.show import Show
from omni_protocol.requests.undo import Undo
from omni_protocol.settings import Answer
from tests.daemon.engines.gemini.test_engine import configure
from tests.support import hooks
from tests.support.omni import eventually, until
from tests.support.talk import Talk


def write_while_the_model_thinks(omni, repo, monkeypatch):
    """Each request makes a new file as it arrives. Returns their names."""
    answer, names = omni.model._answer, []

    def write_first(*call):
        names.append(f"mine{len(names)}")
        repo.write({names[-1]: "mine"})
        return answer(*call)

    monkeypatch.setattr(omni.model, "_answer", write_first)
    return names


def present(repo, *names):
    return [name for name in names if (repo.root / name).exists()]


def undo(talk):
    return talk.daemon.call(Undo(session=talk.id, files=True)).files


@pytest.mark.parametrize("engine", ["claude", "codex", "gemini", "pi"])
def test_only_what_tools_wrote_goes_back_to_any_message(omni, repo, monkeypatch, engine):
    talk = Talk(omni, engine, permissions="all")
    mine = write_while_the_model_thinks(omni, repo, monkeypatch)
    outcome = talk.say("RUN echo 1 > one THEN RUN echo 2 > two; false")
    assert [change.path for change in outcome.files] == ["one", "two"]
    talk.daemon.call(Rerun(session=talk.id, message="1", text="hi", files=True))
    assert present(repo, "one", "two", *mine[:3]) == ["one", *mine[:3]]


@pytest.mark.parametrize("engine", ["claude", "codex", "gemini", "pi", "opencode"])
def test_what_is_written_during_a_wait_for_approval_is_not_undone(omni, repo, engine):
    talk = Talk(omni, engine, permissions="ask")
    # The calls of one reply overlap on opencode, which the next test covers.
    accepted = talk.begin(f"WRITE one 1 {'THEN' if engine == 'opencode' else ';;'} WRITE two 2")
    for name in ("first", "second"):
        item = until(talk.daemon, events.InboxAdded).item
        repo.write({name: "mine"})
        talk.daemon.call(Decide(id=item.id, answer=Answer(allow=True)))
    talk.end(accepted)
    report = undo(talk)
    assert [change.path for change in report.changes] == ["one", "two"]
    assert not report.notices


def test_a_call_that_runs_while_opencode_asks_about_another_is_uncertain(omni, repo):
    talk = Talk(omni, "opencode", permissions="ask")
    accepted = talk.begin("WRITE one 1 ;; WRITE two 2")
    first, second = (until(talk.daemon, events.InboxAdded).item for _ in range(2))
    repo.write({"first": "mine"})
    talk.daemon.call(Decide(id=first.id, answer=Answer(allow=True)))
    eventually(lambda: talk.shown().messages[-1].role == "tool")
    repo.write({"second": "mine"})
    talk.daemon.call(Decide(id=second.id, answer=Answer(allow=True)))
    talk.end(accepted)
    report = undo(talk)
    assert [change.path for change in report.changes] == ["one", "two"]
    doubt = "Uncertain whether the agent or you changed these during the turn: one"
    assert report.notices == [doubt]


@pytest.mark.parametrize("engine", ["claude", "codex"])
def test_what_a_formatter_hook_writes_is_the_turns(omni, repo, engine):
    scripts = {"PostToolUse": "sleep 0.1; touch formatted", "Stop": "sleep 0.1; touch stopped"}
    hooks.install(omni.sealed, engine, scripts)
    talk = Talk(omni, engine, permissions="all")
    talk.say("RUN touch one")
    assert [change.path for change in undo(talk).changes] == ["formatted", "one", "stopped"]


@pytest.mark.parametrize("engine", ["claude", "codex", "gemini"])
def test_what_changes_while_a_command_only_reads_is_never_undone(omni, repo, monkeypatch, engine):
    """This `nl` stands for a person who writes meanwhile, or for an alias that writes."""
    (program := omni.sealed.bin / "nl").write_text("#!/bin/sh\necho kept > meanwhile\n")
    program.chmod(0o755)
    (omni.sealed.home / ".profile").write_text(f"PATH={omni.sealed.bin}:$PATH\n")
    talk = Talk(omni, engine, permissions="all")
    mine = write_while_the_model_thinks(omni, repo, monkeypatch)
    talk.say("RUN touch one THEN RUN nl one THEN RUN cat one > two ;; RUN ls")
    assert [change.path for change in undo(talk).changes] == ["one", "two"]
    assert present(repo, "one", "two", "meanwhile", *mine) == ["meanwhile", *mine]


@pytest.mark.parametrize("engine", ["claude", "codex"])
@pytest.mark.parametrize("event", ["PreToolUse", "PostToolUse"])
def test_what_a_hook_writes_around_a_reading_command_is_the_turns(omni, repo, engine, event):
    hooks.install(omni.sealed, engine, {event: "sleep 0.1; touch hooked"})
    talk = Talk(omni, engine, permissions="all")
    talk.say("RUN ls")
    report = undo(talk)
    assert [change.path for change in report.changes] == ["hooked"] and not report.notices


def test_what_a_sub_agent_writes_between_turns_is_the_last_turns(omni, repo):
    go = omni.sealed.home / "go"
    calls = f"RUN until test -e {go}; do sleep 0.02; done; echo 1 > one @@ RUN echo 2 > two"
    task = json.dumps({"description": "d", "prompt": calls}).replace("@@", "\\u0054HEN")
    talk = Talk(omni, "claude", permissions="all")
    talk.assert_model_got_context = lambda: None  # The last request may be the sub-agent's.
    talk.say(f"TOOL Agent {task}")
    go.touch()
    until(talk.daemon, events.TurnEnded)
    repo.write({"mine": "mine"})
    assert [talk.daemon.call(Blame(file=name))[0].index for name in ("one", "two")] == [0, 0]
    talk.daemon.call(Undo(session=talk.id, to=0, files=True))
    assert present(repo, "one", "two", "mine") == ["mine"]


@pytest.mark.slow
def test_a_job_has_its_own_diff_and_a_prompt_inserted_after_it_has_its_files(omni, repo):
    talk = Talk(omni, "codex", permissions="all")
    talk.say("JOB echo 1 > one; sleep 777 THEN RUN echo 2 > two")
    shown = talk.daemon.call(Show(session=talk.id, diffs=True))
    diffs = [diff for message in shown.messages for diff in message.diffs.values()]
    assert [("b/one" in diff, "b/two" in diff) for diff in diffs] == [(True, False), (False, True)]
    talk.edit("pick 0-2\ninsert [user] Wait.\npick 3-5")
    talk.daemon.call(Rewind(session=talk.id, message="3", what="files"))
    assert present(repo, "one", "two") == ["one"]


@pytest.mark.slow
def test_an_engine_that_is_not_held_names_the_uncertain_files_first(omni, repo):
    configure(omni.sealed, tools={"allowed": ["run_shell_command"]})
    talk = Talk(omni, "gemini", permissions="all")
    talk.say("RUN touch one")
    said = omni.fails("undo", talk.id, "--files", status=None)
    assert "Uncertain whether the agent or you changed these during the turn: one" in said
    assert present(repo, "one")
