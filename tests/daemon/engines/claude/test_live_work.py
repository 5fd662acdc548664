"""Sub-agents, the to-do list and usage limits. tests/end_to_end/test_claude_live.py has more."""

from omni_daemon.engines.claude.limits import limits_of
from omni_daemon.engines.claude.task_list import TaskList, todos_of
from omni_daemon.engines.events import AgentChanged, AgentSaid, Ended
from omni_daemon.mock_model import flatten
from omni_protocol.views import Todo, UsageLimit
from tests.support.claude import CLAUDE, said, tool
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


def test_the_older_todo_tool_gives_the_same_list():
    written = [{"content": "Sand", "status": "completed", "activeForm": "Sanding"}]
    assert todos_of(TaskList(), written) == (Todo("Sand", "completed"),)


def test_a_limit_that_is_reached_is_used_up_even_without_a_figure():
    info = {"status": "rejected", "rateLimitType": "seven_day_opus", "resetsAt": 9}
    assert limits_of(info) == (UsageLimit(name="weekly Opus", used=1, resets_at=9),)
