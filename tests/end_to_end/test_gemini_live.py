"""Steering, modes, commands and live work on the real Gemini CLI, through the daemon."""

import sys
import time

import pytest

from omni_protocol.requests.jobs import GetAgentSteps, ListAgents
from omni_protocol.settings import Answer
from omni_protocol.views import Todo
from tests.daemon.engines.gemini.test_engine import configure
from tests.daemon.engines.gemini.test_live import COUNTING_SERVER
from tests.support import live
from tests.support.live import WAIT, tool
from tests.support.omni import eventually
from tests.support.samples import PIXEL
from tests.support.talk import Talk

ALLOWS_ALL_BUT_MKDIR = """
[[rule]]
toolName = "run_shell_command"
commandPrefix = "mkdir"
decision = "deny"
priority = 999

[[rule]]
toolName = "*"
decision = "allow"
priority = 999
"""


def subagent(prompt):
    return tool("invoke_agent", agent_name="generalist", prompt=prompt)


@pytest.mark.slow
def test_a_turn_takes_a_steer_and_a_mode_and_commands_and_files_are_expanded(omni, model, sealed):
    live.put(omni.project, ".gemini/commands/git/fix.toml", 'prompt = "Mend {{args}} by @{rules}"')
    live.put(omni.project, "rules", "zebra")
    live.put_skill(sealed.home / ".gemini")
    talk = Talk(omni, "gemini", permissions="all")
    accepted = talk.begin(WAIT)
    eventually((omni.project / "started").exists)
    steer = live.steer(talk, "RUN mkdir a")
    assert not live.set_mode(talk, "ask").notices
    (omni.project / "go").touch()
    talk.end(accepted, live.ALWAYS)
    assert steer in [each.id for each in talk.context()] and talk.heard("waiting")
    talk.say("RUN mkdir b")
    assert [item.grant for item in talk.asked] == ["run_shell_command(mkdir)"]

    commands = live.commands(talk)
    assert {"/git:fix", "/init"} <= commands.keys() and commands["/deploy"] == ("skill", "Ship it")
    live.outcome(talk, "/git:fix the parser")
    assert talk.heard("Mend the parser", "zebra", "/git:fix") == ["Mend the parser", "zebra"]
    talk.say("Go on")
    assert "omni set --model" in live.outcome(talk, "/model").problem.hint


def test_planning_writes_nothing_until_its_plan_is_approved(omni, model, sealed):
    live.put(sealed.home, "admin/own.toml", ALLOWS_ALL_BUT_MKDIR)
    server = {"command": sys.executable, "args": ["-c", COUNTING_SERVER], "trust": True}
    server |= {"env": {"WORD": "a"}, "cwd": str(sealed.home)}
    configure(sealed, mcpServers={"own": server}, adminPolicyPaths=["$HOME/admin"])
    talk = Talk(omni, "gemini", permissions="all")
    talk.say("RUN mkdir denied")
    live.set_mode(talk, "plan")
    writes = f"RUN touch early ;; WRITE {omni.project}/early.md text ;; {tool('mcp_own_count')}"
    talk.say(f"{writes} ;; {subagent('WRITE by-agent text')}", Answer(allow=False))
    assert not live.files(talk) and not talk.heard("call 1 in")

    leave = tool("exit_plan_mode", plan_filename="paint.md")
    accepted = talk.begin(f"WRITE paint.md # Paint it THEN {leave}")
    plan = live.asked(talk)
    assert (plan.kind, plan.detail) == ("plan", "# Paint it")
    live.decide(talk, plan, allow=False, reason="Use blue")
    talk.end(accepted)
    assert talk.heard("Use blue") and talk.shown().session.permissions == "plan"

    (filed,) = sealed.home.glob(".gemini/tmp/**/paint.md")
    read = tool("read_file", file_path=str(filed))
    talk.say(f"{leave} THEN RUN touch late ;; {read}", Answer(allow=True, plan="# In teal"))
    assert talk.heard("In teal") and talk.shown().session.permissions == "all"
    assert live.files(talk) == {"late"}


@pytest.mark.slow
def test_files_todos_subagents_and_limits_are_reported(omni, model, sealed):
    live.put(omni.project, "my notes.txt", "zebra")
    live.put(omni.project, "src/a.txt", "quagga")
    talk = Talk(omni, "gemini", permissions="all", model="gemini-2.5-pro")
    assert len(live.menu(talk).models) > 2
    talk.say("Piped @src/a.txt", literal=True)
    talk.say("Mail me@src/a.txt and @nobody")
    assert not talk.heard("quagga")
    live.outcome(talk, "Read @src/a.txt.")
    assert talk.heard("quagga") and "a.txt" in omni("context", talk.id)
    live.outcome(talk, r"See @my\ notes.txt", attachments=(PIXEL,))
    assert len(talk.heard("zebra", PIXEL.data)) == 2
    talk.say("And @src")
    assert "did not attach @src" in omni("show", talk.id)

    todos = tool("write_todos", todos=[{"description": "Paint", "status": "in_progress"}])
    before = len(model.requests)
    accepted = talk.begin(f"{todos} THEN {subagent('RUN echo 3')}")
    assert live.work(talk, lambda work: work.agents).todos == (Todo("Paint", "in_progress"),)
    used = talk.end(accepted).usage.input_tokens
    assert used == sum(request.tokens for request in model.requests[before:])
    (agent,) = talk.daemon.call(ListAgents(session=talk.id))
    assert agent.description == "generalist: RUN echo 3" and agent.status != "running"
    steps = talk.daemon.call(GetAgentSteps(session=talk.id, id=agent.call))
    assert any("Output: 3" in each.text for each in steps) and agent.tool_calls

    model.limit_next(time.time() + 3600, times=5)
    assert 0 < live.outcome(talk, "more").problem.resets_at - time.time() <= 25 * 3600
