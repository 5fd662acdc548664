"""Steering, plans, live work and the menu on Claude Code, through the daemon."""

import time

import pytest

from omni_daemon.mock_model.home import KEY
from omni_protocol import events
from omni_protocol.requests.inbox import Decide
from omni_protocol.requests.jobs import GetAgentSteps, ListAgents, ListJobs
from omni_protocol.requests.queue import ChangeQueue
from omni_protocol.requests.set import GetMenu, ListGrants, Set
from omni_protocol.settings import Answer, Settings
from omni_protocol.views import EngineCommand, Todo, UsageLimit
from tests.support.claude import tool, wire, write_files
from tests.support.omni import eventually, until
from tests.support.talk import Talk

WAIT = "echo so far; until [ -e go ]; do sleep 0.05; done"


def work_when(talk, condition):
    return until(talk.daemon, events.WorkChanged, lambda event: condition(event.work)).work


def change(talk, **settings):
    talk.daemon.call(Set(session=talk.id, settings=Settings(**settings)))


@pytest.mark.slow
def test_a_turn_shows_its_work_and_is_steered_and_both_outlast_a_restart(omni, model):
    omni.env["CLAUDE_CODE_ENABLE_TODO_TOOLS"] = "1"
    talk = Talk(omni, "claude", permissions="all")
    first = talk.begin(f"{tool('TaskCreate', subject='Sand', description='d')} THEN RUN {WAIT}")
    work = work_when(talk, lambda work: work.output)
    assert (work.todos, list(work.output.values())) == ((Todo("Sand"),), ["so far\n"])

    gone, steer = talk.begin("taken back", steer=True), talk.begin("in blue", steer=True)
    talk.daemon.call(ChangeQueue(session=talk.id, drop=(gone.message,)))
    (omni.project / "go").touch()
    assert talk.end(first).reply == "echo: in blue"
    assert (talk.context()[-2].id, talk.heard("taken back")) == (steer.message, [])

    prefix = wire(model.last)
    omni.kill_daemon()
    talk.daemon = omni.connect()
    again = talk.begin("again")
    assert work_when(talk, lambda work: work.todos).todos == work.todos
    talk.end(again)
    assert wire(model.last)[: len(prefix)] == prefix


def test_a_subscriber_plans_then_grants_a_rule_and_reaches_the_limit(omni, model):
    del omni.env["ANTHROPIC_API_KEY"]
    omni.env["CLAUDE_CODE_OAUTH_TOKEN"] = KEY
    soon = int(time.time()) + 3600
    headers = {"status": "allowed", "7d-utilization": 0.2, "7d-reset": soon}
    model.headers = {f"anthropic-ratelimit-unified-{k}": str(v) for k, v in headers.items()}
    talk = Talk(omni, "claude", permissions="plan")
    turn = talk.begin("WRITE early x THEN TOOL ExitPlanMode THEN HANG")
    limits = work_when(talk, lambda work: work.limits).limits
    assert limits == (UsageLimit(name="weekly", used=0.2, resets_at=soon),)
    plan = until(talk.daemon, events.InboxAdded).item
    talk.daemon.call(Decide(id=plan.id, answer=Answer(True, plan="Paint it")))
    model.wait(2)
    model.release()
    talk.end(turn)
    assert (plan.kind, talk.shown().session.permissions) == ("plan", "ask")
    assert talk.heard("Paint it") and not (omni.project / "early").exists()

    talk.say("RUN npm test THEN RUN npm test -- -x", Answer(True, for_session=True))
    granted = talk.daemon.call(ListGrants(session=talk.id))
    assert [item.grant for item in talk.asked] == granted == ["Bash(npm test *)"]

    model.limit_next(soon)
    assert talk.say("more", status="failed").problem.resets_at == soon


def test_a_subagent_outlives_an_edit_before_it_obeys_the_mode_and_reports(omni):
    talk = Talk(omni, "claude", permissions="all")
    errand = f"RUN {WAIT} THEN WRITE late x".replace(" THEN ", r"\u0020THEN ")
    start = tool("Agent", description="chore", prompt="ERRAND", run_in_background=True)
    talk.begin(start.replace("ERRAND", errand))
    until(talk.daemon, events.TurnEnded)
    (job,) = talk.daemon.call(ListJobs(session=talk.id))
    eventually(lambda: len(talk.daemon.call(GetAgentSteps(session=talk.id, id=job.id))) == 2)

    talk.edit("edit 0\npick 1-3", {0: "Do a chore."})
    change(talk, permissions="read-only")
    talk.say("onward")
    assert talk.daemon.call(ListJobs(session=talk.id)) == [job]
    (omni.project / "go").touch()
    eventually(lambda: not talk.shown().session.jobs, "the sub-agent to end")
    talk.say("and now?")
    assert "has ended, and reports:\n> result: " in talk.model.last.texts[-2]
    assert not (omni.project / "late").exists()
    (row,) = talk.daemon.call(ListAgents(session=talk.id))
    assert (row.status, row.tool_calls) == ("completed", 2)


def test_the_menu_costs_no_request_and_runs_no_hook(omni, model):
    hook = {"type": "command", "command": f"touch {omni.project}/hooked"}
    files = {
        ".claude/settings.json": {"hooks": {"SessionStart": [{"hooks": [hook]}]}},
        ".claude/commands/hi.md": "---\ndescription: Greets\nargument-hint: <who>\n---\nHi",
        ".claude/skills/ship/SKILL.md": "---\nname: ship\ndescription: Ships\n---\nGo",
    }
    write_files(omni.sealed.home, files)
    menu = omni.connect().call(GetMenu(new=True, settings=Settings(engine="claude")))
    commands = {command.name: command for command in menu.commands}
    hi = EngineCommand(name="/hi", description="Greets (user)", argument_hint="<who>")
    assert (commands["/hi"], commands["/ship"].description) == (hi, "Ships (user)")
    assert "/compact" in commands and "/heapdump" not in commands
    assert {"sonnet", "claude-sonnet-5-6"} <= {each.name for each in menu.models}
    assert not model.everything and not (omni.project / "hooked").exists()


def command(talk, text):
    talk.begin(text)
    return until(talk.daemon, events.TurnEnded).outcome


@pytest.mark.slow
def test_a_refused_command_leaves_no_trace_and_the_window_stays_the_same(omni, model):
    talk = Talk(omni, "claude", permissions="all")
    assert "own interface" in command(talk, "/diff").problem.message
    talk.say(f"JOB {WAIT}")
    window = talk.shown().session.window
    assert not talk.heard("/diff")
    command(talk, "/rename The parser")

    talk.begin("HANG")
    until(talk.daemon, events.Delta)
    talk.begin("/copy")
    queued = talk.begin("next")
    model.release()
    talk.end(queued)
    assert talk.heard("/rename", "/copy", "isn't available in", "restarted") == ["/rename"]
    assert (talk.shown().session.title, talk.shown().session.window) == ("The parser", window)
    omni("daemon", "stop")
    omni("send", talk.id, "again")
    assert omni.transcript(talk.id).session.window == window


@pytest.mark.slow
@pytest.mark.parametrize("last", ["/ship v1", "/compact"])
def test_a_failure_after_commands_keeps_the_jobs(omni, model, sealed, last):
    write_files(sealed.home, {".claude/commands/ship.md": "Ship version $ARGUMENTS"})
    talk = Talk(omni, "claude", permissions="all")
    talk.say(f"JOB {WAIT}")
    for text in ("/context", "/usage", "/effort", "/mcp", "/rename foo", "/copy", last):
        command(talk, text)
    for _ in range(2):
        assert command(talk, "FAIL 400").status == "failed"
        with open(sealed.home / ".claude.json", "a") as file:  # Another Claude Code may change it.
            file.write("\n")
        assert command(talk, "hello").status == "idle"
    assert not talk.heard("/copy")
    assert "restarted" not in omni("show", talk.id)
