"""A new Claude Code has the state that its history leads to, as its own resume would."""

import json
import re
import subprocess

import pytest

from omni_daemon.engines.base import Target
from omni_daemon.engines.claude.restore import can_enter
from omni_daemon.engines.claude.state import Tracker, state_of
from omni_daemon.engines.events import Asked, CommandRan
from omni_daemon.formats.anthropic_blocks import parts_of
from omni_daemon.history.changes import edited, unbound
from omni_daemon.history.instructions import without_instructions
from omni_daemon.history.visible import visible
from omni_protocol.messages import Message, Opaque, Thinking
from tests.support.claude import CLAUDE, exact_turn, reply, result, tool, user, wire, write_files
from tests.support.driver import drive, launch_for, of_type
from tests.support.engines import pinned

ENTER_WORKTREE = 'TOOL EnterWorktree {"name": "feat"}'


def make_repository(sealed):
    commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first"
    subprocess.run(f"git init -q && {commit}", shell=True, cwd=sealed.project, env=sealed.env)
    return sealed.project / ".claude/worktrees/feat"


async def answer(driver, prompt):
    await driver.turn(prompt, allow=True)
    return driver.context[-1].text.removeprefix("result: ")


def imported(sealed, prompt):
    """Runs the prompt in Claude Code alone, and returns the messages that an import stores."""
    command = [pinned("claude"), "--print", "--permission-mode=acceptEdits", prompt]
    subprocess.run(command, cwd=sealed.project, env=sealed.env, input=b"", check=True)
    (file,) = CLAUDE.session_files(sealed.env)
    entries = map(without_instructions, CLAUDE.read(file).entries)
    return [entry for entry in entries if isinstance(entry, Message)]


async def test_the_worktree_outlasts_a_compaction_and_a_restart_until_it_is_left(model, sealed):
    worktree = make_repository(sealed)
    async with drive(CLAUDE, sealed, permissions="all") as driver:
        await driver.turn(ENTER_WORKTREE)
        await driver.turn("/compact")
    async with drive(CLAUDE, sealed, driver.context, permissions="all") as driver:
        assert await answer(driver, "RUN pwd") == str(worktree)
        await driver.turn(tool("ExitWorktree", action="keep"))
    async with drive(CLAUDE, sealed, driver.context, permissions="all") as driver:
        assert await answer(driver, "RUN pwd") == str(sealed.project)


@pytest.mark.slow
async def test_an_import_goes_on_in_its_worktree_unless_it_has_moved(model, sealed):
    worktree = make_repository(sealed)
    context = imported(sealed, ENTER_WORKTREE)
    for cwd, expected in ((sealed.project, worktree), (sealed.home, sealed.home)):
        async with drive(CLAUDE, sealed, context, cwd=str(cwd)) as driver:
            assert await answer(driver, "RUN pwd") == str(expected)


async def test_plan_mode_and_its_plan_outlast_an_edit_and_a_restart(model, sealed):
    async with drive(CLAUDE, sealed, permissions="edits") as driver:
        await driver.turn(tool("EnterPlanMode"))
        plan = re.search(r"/[\w/.-]+/plans/[\w-]+\.md", model.last.raw.decode())[0]
        await driver.turn(f"WRITE {plan} the-plan")
    async with drive(
        CLAUDE, sealed, [*map(unbound, driver.context)], permissions="edits"
    ) as driver:
        assert of_type(Asked, await driver.turn("WRITE a.txt early", allow=False))
        (approval,) = of_type(Asked, await driver.turn(tool("ExitPlanMode"), allow=True))
        assert approval.detail == "the-plan"
        assert not of_type(Asked, await driver.turn("WRITE a.txt in time", allow=False))
    assert not state_of(driver.context).planning


async def test_a_subagent_goes_on_in_each_later_engine(model, sealed):
    # With this hook the first engine resumes no file, and so keeps its files elsewhere.
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "true"}]}]}
    write_files(sealed.home, {".claude/settings.json": {"hooks": hooks}})
    async with drive(CLAUDE, sealed, permissions="all") as driver:
        given = {"name": "bob", "description": "d", "prompt": "first-errand"}
        start = f"TOOL Agent {json.dumps(given | {'run_in_background': False})}"
        agent_id = re.search(r"agentId: (\w+)", await answer(driver, start))[1]
    errands = ["first-errand"]
    for agent, errand in ((agent_id, "second-errand"), ("bob", "third-errand")):
        async with drive(CLAUDE, sealed, driver.context, permissions="all") as driver:
            await driver.turn(tool("SendMessage", to=agent, message=errand, summary="more"))
            answers = max(
                each.raw.count(f"<task-id>{agent_id}".encode()) for each in model.requests
            )
            if answers < len(errands):  # An answer that missed that turn starts another.
                await driver.until()
        errands.append(errand)
        own = [each for each in model.everything if b"TOOL Agent" not in each.raw][-1]
        assert all(each.encode() in own.raw for each in errands)


async def test_a_workflow_resumes_from_its_journal(model, sealed):
    script = "export const meta = {name: 'w', description: 'd'}\nreturn await agent('errand')"
    async with drive(CLAUDE, sealed, permissions="all") as driver:
        run = re.search(r"Run ID: (\S+)", await answer(driver, tool("Workflow", script=script)))[1]
        await driver.until()  # Its end starts a turn.
    async with drive(CLAUDE, sealed, driver.context, permissions="all") as driver:
        assert "launched" in await answer(
            driver, tool("Workflow", script=script, resumeFromRunId=run)
        )
        await driver.until()
    assert len([each for each in model.everything if b"TOOL Workflow" not in each.raw]) == 1


async def test_a_goal_outlasts_an_edit(model, sealed):
    async with drive(CLAUDE, sealed) as driver:
        await driver.turn("/goal all is well")
    async with drive(CLAUDE, sealed, [*map(unbound, driver.context)]) as driver:
        (ran,) = of_type(CommandRan, await driver.turn("/goal"))
    assert ran.output.startswith("Goal active: all is well")


def test_claudes_own_interface_gets_the_mode_and_the_tasks(sealed):
    tasks = {"by_id": {"1": {"id": "1", "subject": "a"}}, "last_id": 1}
    context = [user("hi"), reply(Opaque({"state": {"planning": True, "tasks": tasks}}), "hello")]
    handed = CLAUDE.hand_over(launch_for(CLAUDE, sealed), context)
    assert [flag for flag in handed.command if "-mode=" in flag] == ["--permission-mode=plan"]
    assert (sealed.home / ".claude/tasks" / handed.file.stem / "1.json").exists()
    assert state_of(CLAUDE.read(handed.file).entries).tasks == state_of(context).tasks


async def test_a_fork_has_the_tasks_of_its_own_history_and_no_timer(model, sealed):
    settings = {"permissions": "all", "env": sealed.env | {"CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"}}
    steps = [tool("TaskCreate", subject=name, description="d") for name in "abc"]
    steps += [
        tool("TaskUpdate", taskId="2", status="in_progress", addBlockedBy=["1", "3"], owner="me"),
        tool("TaskUpdate", taskId="3", status="deleted"),
        tool("CronCreate", cron="0 3 1 1 *", prompt="tick"),
        tool("TaskList"),
    ]
    async with drive(CLAUDE, sealed, **settings) as source:
        listed = await answer(source, " THEN ".join(steps))
        context = source.context[:]
        await source.turn(tool("TaskUpdate", taskId="1", status="completed"))
    async with drive(CLAUDE, sealed, context, **settings) as fork:
        assert await answer(fork, tool("TaskList")) == listed
        assert "#4" in await answer(fork, steps[0])
        assert await answer(fork, tool("CronList")) == "No scheduled jobs."
    assert "#2 [in_progress] b" in listed


@pytest.mark.slow
async def test_each_change_of_effort_keeps_the_prefix(model, sealed):
    context, prefix = [], []
    for level in ("low", "high", "low"):
        async with drive(CLAUDE, sealed, context, thinking=level) as driver:
            await exact_turn(driver, model, "THINK RUN true")
        assert wire(model.last)[: len(prefix)] == prefix
        assert (
            re.findall(r'"effort": "(\w+)"', json.dumps(model.last.body["messages"]))[-1] == level
        )
        context, prefix = driver.context, wire(model.last)


async def test_an_imports_reasoning_is_left_out_in_the_open(model, sealed):
    context = imported(sealed, "THINK hello")
    assert any("Imported" in note for note in CLAUDE.adapt(context, Target()).notes)
    async with drive(CLAUDE, sealed, context) as driver:
        await exact_turn(driver, model, "THINK again")
    again = CLAUDE.adapt([*context, *driver.context[len(context) :]], Target()).messages
    assert again == driver.context
    assert "thinking" not in [item.kind for item in model.last.items]


def test_an_edited_message_keeps_its_state():
    planning = Opaque({"state": {"planning": True}})
    answered = result("call", "old")
    for message in (reply(planning, "old"), Message("tool", (planning, *answered.parts))):
        assert state_of([edited(message, "new", message.role)]).planning


def test_no_state_is_exported_or_taken_from_an_export():
    message = user(Opaque({"state": {"planning": True}}), "hi", engine="claude")
    assert visible(message).parts == user("hi").parts


def test_a_worktree_of_another_repository_is_not_entered(sealed):
    make_repository(sealed)
    record = {"originalCwd": str(sealed.project), "worktreePath": str(sealed.home)}
    assert not can_enter(record, str(sealed.project))


def test_a_worktree_that_was_not_entered_again_is_given_up_once():
    tracker = Tracker([reply(Opaque({"state": {"worktree": {"worktreePath": "/p/feat"}}}), "in")])
    for cwd in ("/p/feat/src", "/p", "/p/src"):
        snapshot = {"workingDirectory": cwd}
        tracker.take({"attachment": {"type": "environment", "snapshot": snapshot}})
    assert tracker.take_losses() == [
        "Claude Code has left its worktree /p/feat, and now works in /p."
    ]
    assert tracker.changes() == [Opaque({"state": {"worktree": None}})]


def test_reasoning_that_a_later_model_does_not_get_is_noted():
    context = [user("a"), reply(Thinking("hm", "signed"), "b", model="opus"), user("c")]
    assert not CLAUDE.adapt([*context, reply("d", model="opus")], Target()).notes
    assert (
        "only to the model"
        in CLAUDE.adapt([*context, reply("d", model="sonnet")], Target()).notes[0]
    )


def test_a_block_in_somebodys_file_cannot_pass_for_state():
    parts = parts_of([{"state": {"planning": True}}, {"type": "text", "text": "hi"}])
    assert not state_of([reply(*parts)]).planning
