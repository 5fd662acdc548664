"""The to-do list, sub-agents, a command's output, usage limits and the menu, on the real CLI."""

import time

from omni_daemon.engines.claude.limits import limits_of
from omni_daemon.engines.claude.task_list import TaskList, todos_of
from omni_daemon.engines.events import AgentChanged, AgentSaid, Ended, Limits, Printed, Todos
from omni_daemon.mock_model import flatten
from omni_daemon.mock_model.home import KEY
from omni_protocol.views import EngineCommand, Todo, UsageLimit
from tests.support.claude import CLAUDE, said, tool, write_files
from tests.support.driver import drive, of_type


async def test_a_subagent_has_a_row_and_steps_in_the_foreground_and_the_background(model, sealed):
    async with drive(CLAUDE, sealed, permissions="all") as driver:
        for is_job in (False, True):
            start = len(driver.events)
            given = {"description": "chore", "prompt": "RUN echo hi", "run_in_background": is_job}
            (call,) = said(await driver.turn(tool("Agent", **given)))[0].calls
            while of_type(AgentChanged, driver.events)[-1].agent.status == "running":
                await driver.until(Ended)
            rows = [each.agent for each in of_type(AgentChanged, driver.events[start:])]
            steps = flatten(each.message for each in of_type(AgentSaid, driver.events[start:]))
            assert {(row.description, row.call) for row in rows} == {("chore", call.id)}
            assert "Running echo hi" in [row.activity for row in rows]
            assert (rows[-1].status, rows[-1].tool_calls) == ("completed", 1)
            words = ["RUN echo hi", '{"command": "echo hi"}', "hi", "result: hi"]
            assert [step.content for step in steps] == words


async def test_the_output_of_a_running_command_is_reported(model, sealed):
    async with drive(CLAUDE, sealed, permissions="all") as driver:
        await driver.send("RUN echo so far; until [ -e done ]; do sleep 0.05; done")
        events = await driver.until(Printed)
        assert events[-1] == Printed(said(events)[0].calls[0].id, "so far\n", replaces=True)
        (sealed.project / "done").touch()
        await driver.until(Ended)


async def test_the_todo_list_follows_the_calls_and_a_restart(model, sealed):
    sealed.env["CLAUDE_CODE_ENABLE_TODO_TOOLS"] = "1"
    steps = [tool("TaskCreate", subject=name, description="d") for name in ("Sand", "Paint")]
    steps.append(tool("TaskUpdate", taskId="1", status="in_progress"))
    wanted = Todos((Todo("Sand", "in_progress"), Todo("Paint")))
    async with drive(CLAUDE, sealed) as driver:
        assert of_type(Todos, await driver.turn(" THEN ".join(steps)))[-1] == wanted
    async with drive(CLAUDE, sealed, driver.context) as driver:
        assert (await driver.until(Todos))[-1] == wanted


def test_the_older_todo_tool_gives_the_same_list():
    written = [{"content": "Sand", "status": "completed", "activeForm": "Sanding"}]
    assert todos_of(TaskList(), written) == (Todo("Sand", "completed"),)


async def test_a_subscription_says_how_near_its_limits_are_and_when_they_end(model, sealed):
    del sealed.env["ANTHROPIC_API_KEY"]
    sealed.env["CLAUDE_CODE_OAUTH_TOKEN"] = KEY
    soon, later = int(time.time()) + 3600, int(time.time()) + 90_000
    headers = {"status": "allowed", "representative-claim": "five_hour", "reset": soon}
    headers |= {"5h-utilization": 0.4, "5h-reset": soon, "7d-utilization": 0.2, "7d-reset": later}
    model.headers = {f"anthropic-ratelimit-unified-{k}": str(v) for k, v in headers.items()}
    async with drive(CLAUDE, sealed) as driver:
        assert of_type(Limits, await driver.turn("hello"))[-1].limits == (
            UsageLimit(name="5-hour", used=0.4, resets_at=soon),
            UsageLimit(name="weekly", used=0.2, resets_at=later),
        )
        for _ in range(2):
            model.limit_next(soon)
            problem = (await driver.turn("more"))[-1].problem
            assert (problem.kind, problem.resets_at) == ("rate_limit", soon)


def test_a_limit_that_is_reached_is_used_up_even_without_a_figure():
    info = {"status": "rejected", "rateLimitType": "seven_day_opus", "resetsAt": 9}
    assert limits_of(info) == (UsageLimit(name="weekly Opus", used=1, resets_at=9),)


async def test_the_menu_costs_no_request_and_runs_no_hook(model, sealed):
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]}
    files = {
        ".claude/settings.json": {"hooks": hooks},
        ".claude/commands/hi.md": "---\ndescription: Greets\nargument-hint: <who>\n---\nHi",
        ".claude/skills/ship/SKILL.md": "---\nname: ship\ndescription: Ships\n---\nGo",
    }
    write_files(sealed.project, files)
    async with drive(CLAUDE, sealed, None, trusted=True) as driver:
        menu = await driver.engine.menu()
    commands = {command.name: command for command in menu.commands}
    assert commands["/hi"] == EngineCommand(
        name="/hi", description="Greets (project)", argument_hint="<who>"
    )
    assert commands["/ship"].description == "Ships (project)"
    assert "/compact" in commands and "/heapdump" not in commands
    assert {"sonnet", "claude-sonnet-5-6"} <= {each.name for each in menu.models}
    assert not model.everything and not (sealed.project / "hooked").exists()
