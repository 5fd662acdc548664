"""What a running Gemini keeps, and what the next one gets. A start is slow, so checks share it."""

import json
import sys

import psutil
import pytest
import trio
from msgspec.structs import replace

from omni_daemon.engines.base import Target
from omni_daemon.engines.events import Delta, Jobs, Said
from omni_daemon.engines.gemini import adapter, hook_context, modes, subagents
from omni_daemon.engines.gemini.records import Call, Piece
from omni_daemon.engines.gemini.signatures import as_parts
from omni_daemon.history.changes import unbound
from omni_daemon.mock_model.request import sign
from tests.daemon.engines.gemini.test_engine import (
    GEMINI,
    assert_model_got_context,
    assistant,
    configure,
    files_holding,
    gemini,
    user,
)
from tests.support.driver import launch_for, of_type
from tests.support.omni import PATIENCE
from tests.support.pid_file import pid_in

COUNTING_SERVER = """
import json, os, sys
print(os.environ["WORD"], file=open("starts", "a"), flush=True)
calls = 0
for line in sys.stdin:
    request = json.loads(line)
    calls += request["method"] == "tools/call"
    result = {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "own", "version": "1"},
        "tools": [{"name": "count", "inputSchema": {"type": "object"}}],
        "content": [{"type": "text", "text": f"call {calls} in {os.getpid()}."}],
    }
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def in_background(command):
    return f"TOOL run_shell_command {json.dumps({'command': command, 'is_background': True})}"


async def reload(driver, context):
    driver.context = list(GEMINI.adapt(context, Target()).messages)
    assert await driver.engine.reload(tuple(driver.context))


def signatures(request):
    parts = (part for turn in request.body["contents"] for part in turn["parts"])
    return [part["thoughtSignature"] for part in parts if "thoughtSignature" in part]


@pytest.mark.slow
async def test_a_reload_gives_any_history_and_keeps_jobs_and_mcp_servers(model, sealed):
    sealed.env["SECRET_KEY"] = "expanded"
    server = {
        "command": sys.executable,
        "args": ["-c", COUNTING_SERVER],
        "env": {"WORD": "$SECRET_KEY"},
    }
    configure(sealed, mcpServers={"own": server})
    async with gemini(sealed, permissions="all") as driver:
        await driver.turn("TOOL mcp_own_count")
        server_pid = int(driver.context[-2].text.split()[-2].strip("."))
        starts = (sealed.project / "starts").read_text().split()
        assert starts == ["expanded"]
        opening = model.last.body["contents"][0]["parts"][0]

        stubborn = "(trap '' TERM HUP; sh -c 'echo $PPID > foreground'; sleep 600; true) | cat"
        await driver.send(f"{in_background('echo up; sleep 600')} THEN RUN {stubborn}")
        (job,) = (await driver.until(Jobs))[-1].running
        foreground = await pid_in(sealed.project / "foreground")
        await driver.until(Said)
        assert (await driver.interrupt())[-1].sound
        assert not psutil.pid_exists(foreground)
        await reload(driver, driver.context)
        await driver.turn("TOOL list_background_processes")
        assert_model_got_context(model, driver)
        assert f"[PID {job.id}] RUNNING" in driver.context[-2].text

        await driver.send("RUN true THEN HANG")
        await driver.until(Delta)
        assert (await driver.interrupt())[-1].sound
        await reload(driver, [*driver.context, assistant("w0 ")])
        failed = (await driver.turn("FAIL 400 zebra"))[-1]
        assert failed.problem and failed.sound

        await reload(driver, [user("edited"), *driver.context[1:-1]])
        await driver.turn("TOOL mcp_own_count")
        assert_model_got_context(model, driver)
        assert f"call 2 in {server_pid}." in driver.context[-2].text
        assert model.last.body["contents"][0]["parts"][0] == opening
        assert all("scratch" in path.parts for path in files_holding(sealed, "zebra"))

        (sealed.project / "GEMINI.md").write_text("Always wear a hat.")
        await reload(driver, driver.context)
        await driver.turn("hello")
        assert model.last.raw.count(b"Always wear a hat.") == 1

        await reload(driver, [])
        await driver.turn("afresh")
        assert model.last.texts == ["afresh"]
        assert (sealed.project / "starts").read_text().split() == starts

        assert await driver.engine.retire()
        with trio.fail_after(PATIENCE):
            while psutil.pid_exists(server_pid):
                await trio.sleep(0.02)
        assert (await driver.engine.job_output(job.id)).strip() == "up"
        assert psutil.pid_exists(int(job.id))


@pytest.mark.slow
async def test_jobs_are_found_and_stopped_with_their_children(sealed):
    task = {"agent_name": "generalist", "prompt": in_background("sleep 601")}
    parent = "setsid sh -c 'trap \"\" TERM; echo $$ > child; sleep 600' & sleep 600"
    steps = [
        in_background(parent),
        "RUN nohup sleep 602 > /dev/null 2>&1 & sleep 0.2",
        "RUN echo Background PIDs: 1, $PPID",
        f"TOOL invoke_agent {json.dumps(task)}",
    ]
    async with gemini(sealed, permissions="all") as driver:
        jobs = of_type(Jobs, await driver.turn(" THEN ".join(steps), allow=True))[-1].running
        assert [job.description for job in jobs] == [parent, steps[1][4:], "sleep 601"]
        child = await pid_in(sealed.project / "child")
        assert not await driver.engine.stop_job(str(child))
        for number, job in enumerate(jobs, 1):
            assert await driver.engine.stop_job(job.id)
            assert await driver.until(Jobs) == [Jobs(jobs[number:])]
            assert not psutil.pid_exists(int(job.id))
        assert not psutil.pid_exists(child)


@pytest.mark.slow
async def test_a_changed_engine_sends_what_a_restarted_one_sends(model, sealed):
    changes = {"model": "gemini-3.1-pro-preview", "permissions": "all"}
    async with gemini(sealed) as driver:
        await driver.turn("THINK RUN echo a ;; RUN echo b THEN FAST 2 ;; RUN exit 3", allow=True)
        history, launch = list(driver.context), driver.engine.launch
        for inexact in ({"permissions": "read-only"}, {"model": None}, {"model": "gemini-2.5-pro"}):
            assert not await driver.engine.configure(replace(launch, **inexact))
        assert await driver.engine.configure(replace(launch, **changes))
        await driver.turn("next")
        live = model.last
        assert signatures(live) == [live.signature("")] * 2

        await reload(driver, history)
        await driver.turn("next")
        assert (model.last.path, model.last.raw) == (live.path, live.raw)
        (path,) = sealed.home.glob(".gemini/tmp/*/chats/session-omni-*")
        imported = GEMINI.read(path).entries[: len(history)]

        await reload(driver, [unbound(message) for message in history])
        assert any(
            "no thought signature" in note for note in GEMINI.adapt(driver.context, Target()).notes
        )
        await driver.turn("next")
        assert signatures(model.last) == ["skip_thought_signature_validator"] * 2

        signed = Piece(function_call=Call(), thought_signature=sign(live.api, "", "another key"))
        (foreign,) = as_parts([signed, Piece(function_call=Call())])
        history[1] = replace(history[1], parts=(*history[1].parts[:-1], foreign))
        await reload(driver, history)
        assert (await driver.turn("next"))[-1].problem.kind == "reasoning_refused"
    async with gemini(sealed, imported, **changes) as driver:
        await driver.turn("next")
        assert (model.last.path, model.last.raw) == (live.path, live.raw)


@pytest.mark.slow
async def test_plan_mode_and_its_plan_follow_the_history(model, sealed):
    async with gemini(sealed) as driver:
        await driver.turn("TOOL enter_plan_mode", allow=True)
        await driver.turn("WRITE plan.md First, think.", allow=True)
        planning = list(driver.context)
        assert not planning[-2].result.is_error
        await reload(driver, planning)
        await driver.turn("hello")
        assert "run_shell_command" not in model.last.tools
        assert list(sealed.home.glob(".gemini/tmp/*/*/plans/plan.md"))
        await reload(driver, [user("undone"), assistant("yes")])
        await driver.turn("hello")
        assert "run_shell_command" in model.last.tools
    async with gemini(sealed, planning) as driver:
        await driver.turn('TOOL exit_plan_mode {"plan_filename": "plan.md"}', allow=True)
        assert "run_shell_command" not in model.requests[-2].tools
        assert "Plan approved" in driver.context[-2].text


@pytest.mark.slow
async def test_a_gemini_that_cannot_record_responses_still_runs(model, sealed, monkeypatch):
    start = adapter.GeminiAdapter._start

    def with_an_unknown_flag(self, launch, scratch, emit, *flags):
        return start(self, launch, scratch, emit, *("--no-such-flag=1" for _ in flags))

    monkeypatch.setattr(adapter.GeminiAdapter, "_start", with_an_unknown_flag)
    async with gemini(sealed) as driver:
        await driver.turn("hello")
    assert model.last.texts == ["hello"]


def test_a_ban_on_yolo_is_not_evaded_by_a_live_change(sealed):
    asking, everything = (launch_for(GEMINI, sealed, permissions=mode) for mode in ("ask", "all"))
    assert modes.can_change(asking, everything, "auto")
    configure(sealed, security={"disableYoloMode": True})
    assert not modes.can_change(asking, everything, "auto")


def test_a_handover_keeps_a_texts_signature_and_what_a_hook_added(sealed):
    prompt = user("hello")
    reply = assistant("hi", *as_parts([Piece(text="hi", thought_signature="c2lnbmVk")]))
    context = [prompt, hook_context.kept_in(reply, ["on branch main"], prompt.id)]
    handover = GEMINI.hand_over(
        launch_for(GEMINI, sealed), GEMINI.adapt(context, Target()).messages
    )
    assert b'{"text":"hi","thoughtSignature":"c2lnbmVk"}' in handover.file.read_bytes()
    assert GEMINI.read(handover.file).entries == context


@pytest.mark.slow
async def test_only_a_subagent_that_waits_for_an_approval_ends_the_turn(sealed, monkeypatch):
    async def problem_of(*steps):
        task = json.dumps({"agent_name": "generalist", "prompt": " THEN ".join(steps)})
        # The script must not take the sub-agent's steps for the agent's.
        *_, ended = await driver.turn("TOOL invoke_agent " + task.replace(" THEN", r"\u0020THEN"))
        return ended.problem

    monkeypatch.setattr(subagents, "_POLL_SECONDS", 0.2)
    monkeypatch.setattr(subagents, "_STUCK_SECONDS", 2)
    async with gemini(sealed, permissions="all") as driver:
        assert not await problem_of("RUN sleep 3; touch slow", "WRITE quick text", "SLOW 30")
        # Gemini asks before a change to a build file, and before a build after such a change.
        assert "write_file Makefile" in (await problem_of("WRITE Makefile all:")).message
        assert {path.name for path in sealed.project.iterdir()} == {"slow", "quick"}
    async with gemini(sealed, permissions="all") as driver:
        await driver.turn("WRITE Makefile all:")
        problem = await problem_of(in_background("sleep 600"), "RUN make")
        assert "run_shell_command make" in problem.message
