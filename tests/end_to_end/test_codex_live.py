"""Steering, modes, commands and live work on the real Codex, through the daemon."""

import json
import re
import time

import pytest

from omni_daemon.mock_model import script
from omni_protocol import events
from omni_protocol.requests.inbox import Decide
from omni_protocol.requests.jobs import GetAgentSteps, ListAgents
from omni_protocol.requests.queue import ChangeQueue
from omni_protocol.requests.send import Send
from omni_protocol.requests.set import GetMenu, ListGrants, Set
from omni_protocol.requests.watch import Subscribe
from omni_protocol.settings import Answer, Settings
from omni_protocol.views import Todo
from tests.support.codex import MCP_SERVER, PLAIN_TOOLS, configure, scripted, without_ids
from tests.support.live import outcome, work
from tests.support.omni import eventually, until
from tests.support.talk import Talk

WAIT = "RUN until [ -e go ]; do echo waiting; sleep 0.05; done; rm go"
# The model quotes the output.
PLAN = r"RUN printf '\n<proposed_plan>\n# Paint it\n</proposed_plan>\n'"


def escalated(command):
    return scripted(
        "exec_command", cmd=command, sandbox_permissions="require_escalated", justification="Why"
    )


@pytest.mark.slow
def test_a_steer_is_in_the_next_request_and_in_that_of_a_new_process(omni, model):
    talk = Talk(omni, "codex", permissions="all", model=PLAIN_TOOLS)
    accepted = talk.begin(WAIT)
    (call,) = work(talk, lambda work: "waiting" in str(work.output)).output
    dropped, kept = (
        talk.daemon.call(Send(text=text, session=talk.id, steer=True)) for text in ("red", "blue")
    )
    talk.daemon.call(ChangeQueue(session=talk.id, drop=(dropped.message,)))
    (omni.project / "go").touch()
    talk.end(accepted)
    assert [request.texts for request in model.requests] == [[WAIT], [WAIT, "blue"]]
    _, reply, _, steer, _ = talk.context()
    assert (reply.parts[0].id, steer.id) == (call, kept.message)

    live = without_ids(model.last)
    omni("daemon", "stop")
    omni("send", talk.id, "next")
    assert without_ids(model.last)[: len(live)] == live


@pytest.mark.slow
@pytest.mark.parametrize("prompt", ["HANG", "THINK HANG", WAIT])
def test_a_steer_cuts_into_a_reply_or_a_script(omni, model, prompt):
    talk = Talk(omni, "codex", permissions="all")
    typed = start_shell(talk)
    accepted = talk.begin(prompt)
    if prompt == WAIT:
        work(talk, lambda work: "waiting" in str(work.output))
    else:
        until(talk.daemon, events.Delta, lambda event: event.kind == "text")
    talk.daemon.call(Send(text="blue", session=talk.id, steer=True))
    assert talk.end(accepted).reply.endswith("echo: blue") and not model.refusals
    assert len(model.last.texts) == (5 if "THINK" in prompt else 4)
    assert ("cut the reply short" in omni("show", talk.id)) == (prompt == "HANG")
    (omni.project / "go").touch()
    talk.say(typed("touch typed\n"))
    assert (omni.project / "typed").exists()

    live = model.last.body["input"]
    omni("daemon", "stop")
    omni("send", talk.id, "again")
    assert model.last.body["input"][: len(live)] == live


@pytest.mark.slow
def test_always_for_an_edit_covers_the_edits_of_this_turn_and_the_next(omni):
    talk = Talk(omni, "codex", permissions="ask")
    talk.say("WRITE a hi THEN WRITE b hi", Answer(allow=True, for_session=True))
    talk.say("WRITE c hi")
    assert [item.grant for item in talk.asked] == ["all edits (mode edits)"]
    assert talk.shown().session.permissions == "edits"
    talk.say("WRITE .codex/config.toml hi", Answer(allow=False))
    assert {path.name for path in omni.project.iterdir()} - {".codex"} == {"a", "b", "c"}
    assert len(talk.asked) == 2 and not (omni.project / ".codex/config.toml").exists()


def test_planning_writes_nothing_until_its_plan_is_approved(omni, model, sealed):
    rules = sealed.home / ".codex/rules"
    rules.mkdir()
    (rules / "own.rules").write_text('prefix_rule(pattern=["touch"], decision="allow")')
    server = f"command = {json.dumps(MCP_SERVER.command)}\nargs = {json.dumps(MCP_SERVER.args)}"
    configure(sealed, end=f'[mcp_servers.notes]\n{server}\ndefault_tools_approval_mode = "approve"')
    talk = Talk(omni, "codex", permissions="all")
    talk.say("hello")
    talk.daemon.call(Set(session=talk.id, settings=Settings(permissions="plan")))

    writes = f"RUN touch early ;; WRITE early text ;; {scripted('mcp__notes__dump')}"
    talk.say(f"{writes} THEN {PLAN}", Answer(allow=False))
    assert talk.heard("# Plan Mode", "this tool may write", "né") == [
        "# Plan Mode",
        "this tool may write",
    ]
    assert talk.shown().session.permissions == "plan"

    accepted = talk.begin(PLAN)
    first = until(talk.daemon, events.InboxAdded).item
    assert (first.kind, first.detail) == ("plan", "# Paint it")
    talk.daemon.call(Decide(id=first.id, answer=Answer(allow=False, reason=PLAN)))
    talk.end(accepted, Answer(allow=True, plan="RUN touch late"))
    assert talk.heard("You are now in Default mode")
    assert talk.shown().session.permissions == "all"
    assert {path.name for path in omni.project.iterdir()} == {"late", "mcp-started"}


def set_mode(talk, mode):
    talk.daemon.call(Set(session=talk.id, settings=Settings(permissions=mode)))


def start_shell(talk):
    """Returns a function that makes the step in which the model types into it."""
    said = talk.say(scripted("exec_command", cmd="sh", tty=True, yield_time_ms=250)).reply
    shell = int(re.search(r"session_id\D+(\d+)", said)[1])
    return lambda chars: scripted("write_stdin", session_id=shell, chars=chars, yield_time_ms=250)


@pytest.mark.slow
@pytest.mark.parametrize(
    "rules", ["", 'approval_policy = "never"', 'sandbox_mode = "workspace-write"']
)
def test_the_model_keeps_its_jobs_through_every_mode(omni, model, sealed, rules):
    configure(sealed, rules)
    talk = Talk(omni, "codex", permissions="all")
    typed = start_shell(talk)
    talk.begin("THINK HANG")
    until(talk.daemon, events.Delta, lambda event: event.kind == "text")
    set_mode(talk, "plan")
    until(talk.daemon, events.TurnEnded)
    talk.say(typed("touch early\n") + " ;; RUN touch early")
    assert talk.heard("# Plan Mode") and not list(omni.project.iterdir())
    accepted = talk.begin(PLAN)
    talk.end(accepted, Answer(allow=True, plan=typed("touch late\n")))
    for mode in ("ask", "edits", "auto", "plan", "ask", "all"):
        set_mode(talk, mode)
        talk.say("hello")
    talk.say(typed("touch last\n"))
    assert {path.name for path in omni.project.iterdir()} == {"late", "last"}
    assert "No MCP" in outcome(talk, "/mcp").reply and "restarted" not in omni("show", talk.id)


@pytest.mark.slow
def test_a_thread_that_began_by_planning_has_only_reading_tools_until_it_stops(omni, model, sealed):
    arguments = json.dumps([*MCP_SERVER.args, "look-up"])
    server = f"command = {json.dumps(MCP_SERVER.command)}\nargs = {arguments}"
    configure(sealed, end=f'[mcp_servers.notes]\n{server}\ndefault_tools_approval_mode = "approve"')
    talk = Talk(omni, "codex", permissions="plan")
    assert "may write" in talk.say(scripted("mcp__notes__dump")).reply
    assert "néné" in talk.say(scripted("mcp__notes__look_up")).reply
    start_shell(talk)
    set_mode(talk, "all")
    assert "néné" in talk.say(scripted("mcp__notes__dump")).reply
    assert "restarted" not in omni("show", talk.id)


@pytest.mark.slow
def test_a_subagent_from_before_planning_writes_nothing(omni, model, monkeypatch):
    # A sub-agent's task is encrypted, so the scripted model finds no line in it.
    progress, waits = script._progress, WAIT.replace("RUN", "RUN touch began;")

    def with_task(items):
        found = progress(items)
        results = [[item.content] for item in items if item.kind == "result"]
        return found if found[0] else (f"{waits} THEN RUN touch late", results)

    monkeypatch.setattr(script, "_progress", with_task)
    talk = Talk(omni, "codex", permissions="all")
    task = json.dumps({"task_name": "count", "fork_turns": "none", "message": "Count."})
    outcome(talk, f"TOOL collaboration.spawn_agent {task}")
    eventually((omni.project / "began").exists)
    set_mode(talk, "plan")
    outcome(talk, "hello")
    (omni.project / "go").touch()
    late = omni.project / "late"
    eventually(lambda: late.exists() or talk.heard("this tool may write"))
    assert not late.exists()


@pytest.mark.slow
def test_a_grant_is_codexs_rule_and_auto_asks_its_reviewer(omni, model, sealed, monkeypatch):
    talk = Talk(omni, "codex", permissions="ask")
    talk.say(escalated("touch a"), Answer(allow=True, for_session=True))
    assert talk.daemon.call(ListGrants(session=talk.id)) == ["Commands that start with touch a"]
    talk.say(escalated("touch a b"))
    assert len(talk.asked) == 1

    progress, verdict = script._progress, "FAST 1"
    monkeypatch.setattr(script, "_words", lambda *_: ['{"outcome": "deny", "rationale": "Risky."}'])
    monkeypatch.setattr(
        script,
        "_progress",
        lambda items: (verdict, []) if "REQUEST END" in items[-1].content else progress(items),
    )
    talk.daemon.call(Set(session=talk.id, settings=Settings(permissions="auto")))
    talk.say(escalated("touch c"))
    assert len(talk.asked) == 1 and "reviewer refused a request: Risky." in omni("show", talk.id)
    assert {path.name for path in omni.project.iterdir()} == {"a", "b"}
    omni("daemon", "stop")
    assert not list(sealed.home.glob(".codex/sessions/**/*.jsonl"))


def test_commands_are_listed_and_run_or_else_refused(omni, model, sealed):
    skill = sealed.home / ".codex/skills/deploy/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: deploy\ndescription: Ship it\n---\nSteps.")
    talk = Talk(omni, "codex")
    assert "Model: gpt-" in outcome(talk, "/status").reply
    assert "$deploy: Ship it" in outcome(talk, "/skills").reply
    assert outcome(talk, "/diff").problem.hint == "Use `omni diff`."
    assert omni.status(talk.id) == "idle"
    outcome(talk, "/rename The parser")
    assert talk.shown().session.title == "The parser"
    assert not model.requests
    menu = talk.daemon.call(GetMenu(session=talk.id))
    assert {"/review", "/init", "$deploy"} <= {each.name for each in menu.commands}

    assert outcome(talk, "/review the parser").reply == "echo: the parser"
    assert talk.heard("Review guidelines")
    talk.say("/init")
    assert "AGENTS.md" in model.last.texts[-1] and "/diff" not in model.last.texts
    assert model.last.model in {each.name for each in menu.models}
    omni("daemon", "stop")
    assert not list(sealed.home.glob(".codex/sessions/**/*.jsonl"))


def test_todos_subagents_and_limits_are_reported(omni, model, sealed, monkeypatch):
    configure(sealed, "tools.update_plan.enabled = true")
    talk = Talk(omni, "codex", permissions="all")
    for step in ("Paint", "Dry"):
        accepted = talk.begin(scripted("update_plan", plan=[{"step": step, "status": "pending"}]))
        work(talk, lambda work, step=step: work.todos == (Todo(step),))
        talk.end(accepted)
    omni("undo", talk.id)

    # A sub-agent's task is encrypted, so the scripted model finds no line in it.
    progress = script._progress

    def with_task(items):
        found = progress(items)
        return found if found[0] else ("RUN echo 3", [["3"]] if items[1:] else [])

    monkeypatch.setattr(script, "_progress", with_task)
    task = json.dumps({"task_name": "count", "fork_turns": "none", "message": "Count."})
    talk.begin(f"TOOL collaboration.spawn_agent {task} THEN TOOL collaboration.wait_agent")
    assert work(talk, lambda work: work.agents).todos == (Todo("Paint"),)
    until(talk.daemon, events.TurnEnded)
    (agent,) = talk.daemon.call(ListAgents(session=talk.id))
    assert (agent.description, agent.status, agent.tool_calls) == ("/root/count", "completed", 1)
    steps = talk.daemon.call(GetAgentSteps(session=talk.id, id=agent.call))
    assert [each.text for each in steps] == ["", "3\n", "result: 3"]

    model.limit_next(resets_at := int(time.time()) + 3600)
    # The limits can come after the turn's end, so each has a connection of its own.
    watcher = omni.connect()
    watcher.call(Subscribe(session=talk.id))
    talk.begin("more")
    (limit,) = until(watcher, events.WorkChanged, lambda event: event.work.limits).work.limits
    assert (limit.name, limit.used, limit.resets_at) == ("5-hour", 1, resets_at)
    assert until(talk.daemon, events.TurnEnded).outcome.problem.resets_at == resets_at
