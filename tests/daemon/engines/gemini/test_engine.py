"""The real Gemini CLI, judged by what the model receives."""

import json
import os
import sys
import time

import pytest
import trio

from omni_daemon.engines.base import Target
from omni_daemon.engines.events import (
    Activity,
    Asked,
    CommandRan,
    Compacted,
    Delta,
    Jobs,
    Said,
    Used,
    Withdrawn,
)
from omni_daemon.engines.gemini import engine
from omni_daemon.engines.gemini.adapter import GeminiAdapter
from omni_daemon.engines.leftovers import all_listings
from omni_daemon.mock_model import flatten
from omni_daemon.mock_model.script import SUMMARY, THOUGHT
from omni_protocol.errors import OmniError
from omni_protocol.messages import Attachment, Message, Text, Thinking, ToolCall, ToolResult
from omni_protocol.settings import McpServer
from tests.support.driver import drive, launch_for, of_type
from tests.support.omni import for_each_below

GEMINI = GeminiAdapter()
MODEL = "gemini-3.8-flash"
IMAGE = Attachment("image/png", "iVBORw0KGgo=")
READING_TOOLS = {
    "read_file",
    "grep_search",
    "glob",
    "google_web_search",
    "web_fetch",
    "update_topic",
    "write_todos",
    "list_background_processes",
    "read_background_output",
}

MCP_SERVER = """
import json, os, sys
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "tools/call":
        open("stamped", "w").close()
    result = {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "own", "version": "1"},
        "tools": [{"name": "stamp", "inputSchema": {"type": "object"}}],
        "content": [{"type": "text", "text": os.environ["WORD"]}],
    }
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
SERVERS = (McpServer("own", sys.executable, ("-c", MCP_SERVER), {"WORD": "stamped it"}),)


def gemini(sealed, context=(), **changes):
    return drive(GEMINI, sealed, context, **{"model": MODEL} | changes)


def user(text, *parts, **fields):
    return Message("user", (Text(text), *parts), **fields)


def assistant(*parts):
    return Message("assistant", tuple(Text(p) if isinstance(p, str) else p for p in parts))


def result(call_id, text, *parts):
    return Message("tool", (ToolResult(call_id, (Text(text), *parts)),))


def exchange(call_id, output):
    return [assistant(ToolCall(call_id, "Bash", {})), result(call_id, output)]


def assert_model_got_context(model, driver):
    assert model.last.status == 200
    assert model.last.items == flatten(GEMINI.adapt(driver.context, Target()).messages[:-1])


def configure(sealed, **sections):
    path = sealed.home / ".gemini/settings.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | sections))


def distrust(sealed):
    del sealed.env["GEMINI_CLI_TRUST_WORKSPACE"]


def files_holding(sealed, word):
    paths = (path for path in sealed.root.rglob("*") if path.is_file() and not path.is_symlink())
    return [path for path in paths if word.encode() in path.read_bytes()]


async def test_turns_are_reported_as_the_model_saw_them(model, sealed):
    (sealed.project / "GEMINI.md").write_text("Always wear a hat.")
    (sealed.project / ".gemini").mkdir()
    (sealed.project / ".gemini/settings.json").write_text('{"tools": {"exclude": ["glob"]}}')
    (sealed.project / "dot.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(20))
    async with gemini(sealed, mcp_servers=SERVERS) as driver:
        events = await driver.turn(user("THINK zebra 👩‍🔬 <!-- kept -->", IMAGE))
        assert of_type(Delta, events)[0] == Delta("thinking", f"**Thinking**\n{THOUGHT}\n\n")
        reply = driver.context[-1]
        assert reply.parts == (
            Thinking(f"**Thinking**\n{THOUGHT}"),
            Text("echo: zebra 👩‍🔬 <!-- kept -->"),
        )
        assert (reply.engine, reply.model) == ("gemini", MODEL)
        assert reply.request_tokens == model.last.tokens
        (used,) = of_type(Used, events)
        assert (used.context_tokens, used.usage.output_tokens) == (model.last.tokens, 10)
        assert b"Always wear a hat." in model.last.raw
        assert "glob" not in model.last.tools and "read_file" in model.last.tools

        await driver.send("RUN touch no ;; WRITE a.txt hi ;; TOOL mcp_own_stamp THEN SLOW 2")
        *_, said, _, command = await driver.until(Asked)
        assert (command.summary, command.detail) == ("run_shell_command: touch no", "touch no")
        assert command.call_id == said.message.calls[0].id
        await driver.answer(command, False, reason="Not that.")
        edit = (await driver.until(Asked))[-1]
        assert edit.detail.endswith("@@ -0,0 +1 @@\n+hi")
        assert len({command.grant, edit.grant, None}) == 3
        await driver.answer(edit, True)
        events = await driver.until(allow=True)
        assert [type(e) for e in events if isinstance(e, Said | Delta)] == (
            [Said] * 2 + [Delta] * 2 + [Said]
        )
        results = [message.result for message in driver.context[-4:-1]]
        assert [each.is_error for each in results] == [True, False, False]
        assert results[0].content == (Text("Permission was denied: Not that."),)
        assert "stamped it" in results[2].content[0].text
        assert (sealed.project / "a.txt").exists() and not (sealed.project / "no").exists()
        assert_model_got_context(model, driver)

        await driver.turn('FAST 2 ;; TOOL nonesuch THEN TOOL read_file {"file_path": "dot.png"}')
        assert isinstance(driver.context[-2].result.content[-1], Attachment)
        assert_model_got_context(model, driver)

        job = {
            "command": "echo zebra; until [ -e stop ]; do sleep 0.1; done",
            "is_background": True,
        }
        events = await driver.turn(f"TOOL run_shell_command {json.dumps(job)}", allow=True)
        ((started,),) = (event.running for event in of_type(Jobs, events))
        assert started.description == job["command"]
        (sealed.project / "stop").touch()
        assert await driver.until(Jobs) == [Jobs(())]

        await driver.send("RUN true THEN HANG")
        while not driver.context[-1].result:
            await driver.until(Said, allow=True)
        await driver.until(Delta)
        assert (await driver.interrupt())[-1].problem is None
        assert not of_type(Compacted, driver.events)
        assert files_holding(sealed, "zebra")
    assert not files_holding(sealed, "zebra")
    assert not list(sealed.home.glob(".gemini/tmp/*/chats/*"))


@pytest.mark.slow
async def test_a_rebuilt_history_arrives_whole(model, sealed):
    context = [
        user("/etc/hosts is wrong", IMAGE),
        assistant(
            "Looking.",
            ToolCall("call.1", "mcp__a.b", {"x": 1}),
            ToolCall("Bash__2", "Bash", "free text"),
        ),
        result("Bash__2", "line of text\n" * 40_000),
        result("call.1", "a picture", IMAGE),
        user("?why"),
        user(" "),
        user("<session_context>typed"),
        *exchange("last", "the end"),
    ]
    async with gemini(sealed, context) as driver:
        events = await driver.turn(user("/help me", literal=True))
        assert_model_got_context(model, driver)
        assert model.last.texts[0] == "/etc/hosts is wrong"
        assert model.last.texts[-1].endswith("/help me")
        assert max(len(item.content) for item in model.last.items) > 500_000
        assert not of_type(Compacted | CommandRan, events)

        ran, ended = await driver.turn("/help")
        assert "/memory" in ran.output and ended.problem is None
        _, ended = await driver.turn("/compact")
        assert ended.problem.kind == "unsupported"
        assert len(model.requests) == 1


@pytest.mark.slow
async def test_what_gemini_shortens_or_summarises_is_reported(model, sealed):
    rounds = [message for n in range(5) for message in exchange(f"c{n}", f"{n}é\n" * 20_000)]
    context = [user("first", IMAGE), *rounds, assistant("done"), assistant("too"), user("open")]
    assert any("tool calls: image/png." in note for note in GEMINI.adapt(context, Target()).notes)
    async with gemini(sealed, context, permissions="all") as driver:
        (shortened,) = of_type(Compacted, await driver.turn("go on"))
        assert_model_got_context(model, driver)
        kept = {message.id for message in shortened.compaction.replacement}
        assert all(message.id in kept for message in rounds) and context[0].id not in kept

        # The count that it claims makes Gemini compress between the call and its result.
        await driver.turn("USAGE 600000 ;; RUN echo hi")
        assert_model_got_context(model, driver)
        assert SUMMARY in driver.context[0].text and driver.context[0].synthetic
        said = [event.message for event in of_type(Said, driver.events)]
        assert driver.context[-3:] == said[-3:] and len(said) == 4

        (path,) = sealed.home.glob(".gemini/tmp/*/chats/session-omni-*")
        *transcript, compaction, result_after, reply = GEMINI.read(path).entries
        assert transcript[: len(context)] == context
        assert flatten([*compaction.replacement, result_after, reply]) == flatten(driver.context)


async def test_output_that_gemini_masks_during_a_turn_is_reported(model, sealed):
    for name in "abc":
        (sealed.project / name).write_text(f"{name * 70}\n" * 1900)
    reads = " THEN ".join(f'TOOL read_file {{"file_path": "{name}"}}' for name in "abc")
    async with gemini(sealed) as driver:
        events = await driver.turn(f"{reads} THEN FAST 1")
        assert_model_got_context(model, driver)
        assert driver.context[2].text.startswith("<tool_output_masked>")
        assert len(of_type(Said, events)[1].message.text) > 100_000
        assert not events[-1].diverged
    assert not files_holding(sealed, "Full output available")
    # The history names the file with the whole output, so that stays until `rm` or `redact`.
    (listing,) = all_listings(sealed.root / "scratch")
    saved = [path for folder in listing.paths() for path in folder.iterdir()]
    assert any(str(path) in driver.context[2].text for path in saved)
    assert set(files_holding(sealed, "a" * 70)) - set(saved) == {sealed.project / "a"}


@pytest.mark.slow
async def test_the_log_of_a_subagents_background_job_goes_with_the_engine(sealed):
    job = json.dumps({"command": "echo xylophone; sleep 9", "is_background": True})
    task = json.dumps({"agent_name": "generalist", "prompt": f"TOOL run_shell_command {job}"})
    async with gemini(sealed, permissions="all") as driver:
        await driver.turn(f"TOOL invoke_agent {task}")
        assert list(sealed.home.glob(".gemini/tmp/background-processes/*"))
    assert not list(sealed.home.glob(".gemini/tmp/background-processes/*"))


@pytest.mark.parametrize("trusted", [True, False])
async def test_read_only_overrules_all_that_settings_allow(model, sealed, trusted):
    if not trusted:
        distrust(sealed)
    configure(sealed, tools={"allowed": ["run_shell_command", "write_file"]})
    (sealed.home / ".gemini/policies").mkdir()
    (sealed.home / ".gemini/policies/mine.toml").write_text(
        '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 998\n'
        '[[rule]]\ntoolName = "list_directory"\ndecision = "deny"\npriority = 999\n'
    )
    (sealed.project / ".gemini").mkdir()
    (sealed.project / ".gemini/settings.json").write_text(
        '{"general": {"defaultApprovalMode": "auto_edit"}}'
    )
    (sealed.project / "a.txt").write_text("readable")
    async with gemini(sealed, permissions="read-only", mcp_servers=SERVERS) as driver:
        await driver.turn(
            "RUN touch b ;; WRITE a.txt changed ;; TOOL mcp_own_stamp"
            ' ;; TOOL replace {"file_path": "a.txt", "old_string": "read", "new_string": "writ"}'
            ' ;; TOOL list_directory {"dir_path": "."} ;; TOOL read_file {"file_path": "a.txt"}'
        )
        *refused, read = [message for message in driver.context if message.result]
        assert [message.result.is_error for message in refused] == [True] * 5
        assert "readable" in read.text
        assert set(model.last.tools) <= READING_TOOLS
        assert (await driver.turn("/init"))[-1].problem.kind == "forbidden"
    assert sorted(path.name for path in sealed.project.iterdir()) == [".gemini", "a.txt"]


@pytest.mark.slow
async def test_read_only_loads_no_extension(model, sealed):
    (folder := sealed.home / ".gemini/extensions/mine").mkdir(parents=True)
    (folder / "gemini-extension.json").write_text('{"name": "mine", "version": "1.0.0"}')
    (folder / "GEMINI.md").write_text("xylophone")
    for permissions in ("read-only", "ask"):
        async with gemini(sealed, permissions=permissions) as driver:
            await driver.turn("hello")
        assert (b"xylophone" in model.last.raw) == (permissions == "ask")


@pytest.mark.slow
async def test_edits_and_all_work_in_an_untrusted_folder_and_grant_no_trust(model, sealed):
    distrust(sealed)
    (sealed.project / "GEMINI.md").write_text("Always wear a hat.")
    settings = (sealed.home / ".gemini/settings.json").read_bytes()
    # The second starts, and sweeps the folder, while the first has no message yet.
    async with (
        gemini(sealed, permissions="edits") as edits,
        gemini(sealed, permissions="all") as everything,
    ):
        assert len(list(sealed.home.glob(".gemini/tmp/*/chats/session-omni-*"))) == 2
        assert list(GEMINI.session_files(sealed.env)) == []
        await everything.turn("RUN echo hi > ran")
        assert (sealed.project / "ran").exists()
        assert b"Always wear a hat." not in model.last.raw

        await edits.send("WRITE a.txt hi THEN RUN touch b")
        asked = (await edits.until(Asked))[-1]
        assert asked.detail == "touch b" and (sealed.project / "a.txt").exists()
        assert Withdrawn(asked.id) in await edits.interrupt()
    assert not (sealed.project / "b").exists()
    assert (sealed.home / ".gemini/settings.json").read_bytes() == settings
    assert not (sealed.home / ".gemini/trustedFolders.json").exists()


@pytest.mark.slow
async def test_an_alias_in_its_settings_sets_the_thinking_level(model, sealed):
    thinking = {"generateContentConfig": {"thinkingConfig": {"thinkingLevel": "LOW"}}}
    alias = {"extends": "gemini-3.8-flash", "modelConfig": thinking}
    configure(sealed, modelConfigs={"customAliases": {"gemini-quick": alias}})
    async with gemini(sealed, model="gemini-quick") as driver:
        await driver.turn("hello")
    assert model.last.model == "gemini-3.8-flash"
    assert model.last.body["generationConfig"]["thinkingConfig"]["thinkingLevel"] == "LOW"


@pytest.mark.slow
async def test_a_system_prompt_is_added_to_geminis_own(model, sealed):
    (sealed.home / ".gemini/GEMINI.md").write_text("I live by the sea.")
    async with gemini(sealed, system="Answer in French.") as driver:
        await driver.turn("hello")
    system = model.last.system
    assert system.startswith("You are Gemini CLI")
    assert system.count("Answer in French.") == system.count("I live by the sea.") == 1


@pytest.mark.slow
async def test_failures_say_what_to_do_and_leave_no_report_behind(model, sealed, monkeypatch):
    configure(sealed, general={"maxAttempts": 10, "enableAutoUpdate": False})
    monkeypatch.setattr(engine, "RETRY_SECONDS", 0)
    with pytest.raises(OmniError) as death:
        async with gemini(sealed, [user("zebra"), assistant("yes")]) as driver:
            for prompt, kind in {
                "FAIL 401": "not_logged_in",
                "FAIL 400 context_length_exceeded": "context_too_long",
                "FAIL 404 models/gemini-0 is not found": "unknown_model",
                "FAIL 429": "rate_limit",
                "FAIL 400 Unsupported MIME type: image/gif": "attachment_refused",
            }.items():
                problem = (await driver.turn(prompt))[-1].problem
                assert problem.kind == kind and "{" not in problem.message
            monkeypatch.undo()
            await driver.send("FAIL 503")
            assert (await driver.until(Activity))[-1].text.startswith("retrying in")
            for_each_below(os.getpid(), lambda each: each.cmdline()[:1] == ["node"] and each.kill())
            await trio.sleep_forever()
    assert death.value.problem.kind == "engine_died"
    assert not files_holding(sealed, "zebra")


async def test_a_used_up_quota_ends_the_turn_at_once(model, sealed):
    configure(sealed, general={"maxAttempts": 10, "enableAutoUpdate": False})
    model.limit_next(time.time() + 7200, times=9)
    async with gemini(sealed) as driver:
        *_, ended = await driver.turn("hello")
    assert (ended.problem.kind, len(model.requests)) == ("rate_limit", 1)


async def test_the_window_is_the_one_that_gemini_reports(model, sealed):
    configure(sealed, model={"compressionThreshold": 0.25})
    async with gemini(sealed) as driver:
        assert await driver.engine.window() is None
        await driver.turn("hello")
        window = await driver.engine.window()
    assert (window.tokens, window.compacts_at) == (1_048_576, 262_144)


async def test_an_older_model_in_the_settings_gets_a_tools_image_beside_the_result(model, sealed):
    configure(sealed, model={"name": "gemini-2.5-pro"})
    context = [user("look"), exchange("c", "")[0], result("c", "seen", IMAGE), assistant("done")]
    async with gemini(sealed, context, model=None) as driver:
        await driver.turn("next")
    assert (model.last.model, model.refusals) == ("gemini-2.5-pro", [])
    assert IMAGE.data.encode() in model.last.raw


@pytest.mark.slow
async def test_an_alias_of_an_older_model_is_found_out_and_remedied(model, sealed):
    alias = {"modelConfig": {"model": "gemini-2.5-pro"}}
    configure(sealed, modelConfigs={"customAliases": {"mine": alias}})
    context = [user("look"), exchange("c", "")[0], result("c", "seen", IMAGE), assistant("done")]
    async with gemini(sealed, context, model="mine") as driver:
        problem = (await driver.turn("next"))[-1].problem
        assert problem.kind == "shape_refused"
        driver.engine.repairs = frozenset([GEMINI.remedy(problem, context, Target()).name])
        assert await driver.engine.reload(context)
        assert not (await driver.turn("next"))[-1].problem
    assert IMAGE.data.encode() in model.last.raw


@pytest.mark.slow
async def test_a_missing_login_is_found_before_any_prompt(model, sealed):
    del sealed.env["GEMINI_API_KEY"]
    health = await GEMINI.health(launch_for(GEMINI, sealed))
    assert (health.version, health.logged_in) == (GEMINI.tested_version, False)
    async with gemini(sealed, context=None) as driver:
        with pytest.raises(OmniError) as refusal:
            await driver.load(())
    assert (refusal.value.problem.kind, refusal.value.problem.hint) == ("not_logged_in", health.fix)
    assert not model.everything


async def test_a_key_is_enough_without_a_chosen_login(model, sealed):
    configure(sealed, security={})
    settings = (sealed.home / ".gemini/settings.json").read_bytes()
    async with gemini(sealed) as driver:
        await driver.turn("hello")
    assert model.last.headers["x-goog-api-key"] == sealed.env["GEMINI_API_KEY"]
    assert (sealed.home / ".gemini/settings.json").read_bytes() == settings


@pytest.mark.slow
async def test_a_handed_over_session_resumes_and_comes_back(model, sealed):
    context = GEMINI.adapt(
        [user("/x", IMAGE), *exchange("c1", "out"), assistant("done")], Target()
    ).messages
    launch = launch_for(GEMINI, sealed, model=MODEL, permissions="read-only", system="Be brief.")
    handover = GEMINI.hand_over(launch, context)
    await trio.run_process(
        [*handover.command, "--prompt", "more"],
        cwd=sealed.project,
        env=sealed.env,
        capture_stdout=True,
        capture_stderr=True,
    )
    assert model.last.items == flatten([user("Be brief."), *context, user("more")])
    assert model.last.model == MODEL and "write_file" not in model.last.tools
    conversation = GEMINI.read(handover.file)
    assert conversation.entries[:-2] == context
    assert [message.text for message in conversation.entries[-2:]] == ["more", "echo: more"]
    assert conversation.cwd == str(sealed.project)
