"""omni's hook script and what hears it, with the test in the place of Codex."""

import json

import pytest
import trio
import trio.testing

from omni_daemon.engines.codex.jobs import JobTracker
from omni_daemon.engines.codex.tool_calls import ToolCalls, hook_table
from omni_daemon.engines.events import ToolEnded, ToolStarting

EVENTS = {"PreToolUse": "preToolUse", "PostToolUse": "postToolUse"}


class Codex:
    def __init__(self, scratch):
        self.heard, self.jobs, self.snapshot = [], JobTracker(), trio.Lock()
        self.calls, self._table = ToolCalls(scratch, self.jobs, self._emit), hook_table(scratch)

    async def _emit(self, event):
        self.heard.append(event)
        async with self.snapshot:
            pass

    async def announce(self, stage, event, call, source="sessionFlags"):
        run = {"id": f"{event}:{source}:{call}", "eventName": EVENTS[event], "source": source}
        params = {"threadId": "t", "run": run | {"status": "completed"}}
        await self.calls.notified(f"hook/{stage}", params)

    async def run_script(self, event, call, command):
        given = {"hook_event_name": event, "tool_use_id": call, "tool_name": "Bash"}
        done = await trio.run_process(
            ["/bin/sh", "-c", self._table[event][0]["hooks"][0]["command"]],
            stdin=json.dumps(given | {"tool_input": {"command": command}}).encode(),
            env={"PATH": "/usr/bin:/bin"},
            capture_stdout=True,
            capture_stderr=True,
        )
        assert not done.stdout + done.stderr

    async def hook(self, event, call, command):
        await self.announce("started", event, call)
        await self.run_script(event, call, command)
        await self.announce("completed", event, call)

    async def call(self, call, command):
        for event in EVENTS:
            await self.hook(event, call, command)


@pytest.fixture
async def codex(tmp_path, nursery):
    codex = Codex(tmp_path)
    await nursery.start(codex.calls.serve)
    return codex


def around(call, **fields):
    return [ToolStarting(call_id=call, **fields), ToolEnded(call)]


async def test_calls_that_run_together_are_each_held(codex, tmp_path):
    async with trio.open_nursery() as calls, codex.snapshot:
        for call in "abcd":
            calls.start_soon(codex.call, call, "touch x")
        with trio.fail_after(20):
            while len(codex.heard) < 4:
                await trio.sleep(0.01)
        assert all(isinstance(event, ToolStarting) for event in codex.heard)
    for call in "abcd":
        assert [event for event in codex.heard if event.call_id == call] == around(call)
    assert {path.name for path in tmp_path.glob("*/*")} == {"calls", "spare"}


async def test_the_hook_after_a_call_waits_for_the_snapshot_that_its_announcement_began(codex):
    await codex.hook("PreToolUse", "a", "touch x")
    async with trio.open_nursery() as nursery, codex.snapshot:
        nursery.start_soon(codex.announce, "started", "PostToolUse", "a")
        await trio.testing.wait_all_tasks_blocked()
        assert codex.heard == around("a")
        with trio.move_on_after(0.2) as waiting:
            await codex.run_script("PostToolUse", "a", "touch x")
        assert waiting.cancelled_caught
    await codex.call("b", "touch y")
    assert codex.heard == around("a") + around("b")


async def test_a_command_that_only_reads_is_held_only_beside_a_job(codex):
    await codex.call("a", "cat x")
    item = {"type": "commandExecution", "id": "job", "processId": "1", "command": "sleep 9"}
    codex.jobs.notified("item/started", {"threadId": "t", "item": item})
    await codex.call("b", "cat x")
    assert codex.heard == around("b")


async def test_a_users_hook_that_was_not_listed_still_counts(codex):
    await codex.hook("PreToolUse", "a", "cat x")
    for stage in ("started", "completed"):
        for source in ("sessionFlags", "plugin"):
            await codex.announce(stage, "PostToolUse", "a", source)
    await codex.call("b", "cat x")
    assert codex.heard == around("a", is_held=False) + around("b")
