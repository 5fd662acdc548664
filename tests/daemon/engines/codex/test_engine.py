"""Live turns on the real Codex."""

import base64
import json
import os
import shlex
import socket
import sqlite3
from contextlib import closing

import pytest

from omni_daemon.engines.codex import turns
from omni_daemon.engines.codex.client import open_server
from omni_daemon.engines.codex.reader import SUMMARY_OPENING, Reader
from omni_daemon.engines.codex.records import data_url
from omni_daemon.engines.events import (
    Activity,
    CommandRan,
    Compacted,
    Delta,
    Ended,
    Jobs,
    Noted,
    Said,
    Todos,
    Used,
)
from omni_daemon.mock_model.apis import responses
from omni_daemon.mock_model.apis.wire import event
from omni_daemon.mock_model.items import flatten
from omni_daemon.mock_model.script import THOUGHT, Call
from omni_daemon.system.config import EngineConfig
from omni_protocol.errors import OmniError
from omni_protocol.messages import Attachment, Text, Thinking, ToolCall
from tests.support.codex import (
    CODEX,
    DAMAGED,
    IMAGE,
    MCP_SERVER,
    PLAIN_TOOLS,
    assert_model_got_context,
    assistant,
    configure,
    png,
    result,
    user,
    without_ids,
)
from tests.support.driver import drive, launch_for, of_type
from tests.support.omni import for_each_below


@pytest.mark.parametrize("name", [None, PLAIN_TOOLS])
async def test_a_rebuilt_request_begins_as_its_source_did(model, sealed, name):
    configure(sealed, 'developer_instructions = "Be brief."')
    settings = {"model": name, "permissions": "all", "thinking": "high", "system": "Be kind."}
    async with drive(CODEX, sealed, **settings) as driver:
        events = await driver.turn(user("THINK FAST 2 ;; RUN echo one ;; RUN seq 99999", IMAGE))
        await driver.turn("again")
        assert_model_got_context(model, driver)
    source = model.last

    deltas = of_type(Delta, events)
    assert deltas[:3] == [Delta("thinking", THOUGHT), Delta("text", "w0 "), Delta("text", "w1 ")]
    reply, first, second, _ = (said.message for said in of_type(Said, events))
    assert (reply.engine, reply.model, len(reply.calls)) == ("codex", source.model, 2)
    assert "one" in first.text and "truncated" in second.text
    used = of_type(Used, events)
    assert sum(each.usage.output_tokens for each in used) == 20
    assert used[-1].context_tokens == model.requests[1].tokens
    assert reply.request_tokens == model.requests[0].tokens
    assert events[-1] == Ended()
    assert source.body["reasoning"]["effort"] == "high"
    assert "Be brief.\n\nBe kind." in source.system

    async with drive(CODEX, sealed, driver.context[:-2], **settings) as rebuilt:
        await rebuilt.turn("again")
    assert without_ids(model.last) == without_ids(source)


async def test_a_foreign_history_arrives_whole_and_live_output_stays_short(model, sealed):
    calls = ToolCall("toolu/1", "mcp:odd name", {"a": "é"}), ToolCall("x" * 90, "patch", "text")
    history = [
        user("/compact", IMAGE),
        assistant("Two at once.", *calls),
        result(calls[0].id, "y" * 500_000),
        result(calls[1].id, "a picture", IMAGE),
    ]
    async with drive(CODEX, sealed, history, permissions="all") as driver:
        await driver.turn("RUN seq 99999")
        assert_model_got_context(model, driver)
    old, _, live = (item.content for item in model.last.items if item.kind == "result")
    assert len(old) == 500_000 and len(live) < 50_000


async def test_outputs_are_reported_as_codex_cut_them(model, sealed):
    settings = {"permissions": "all", "mcp_servers": (MCP_SERVER,)}
    async with drive(CODEX, sealed, model=PLAIN_TOOLS, **settings) as driver:
        await driver.turn("TOOL mcp__notes.dump")
        assert_model_got_context(model, driver)
        assert "néné" in driver.context[2].text and len(driver.context[2].text) < 50_000
    source = model.last
    async with drive(CODEX, sealed, driver.context, model=PLAIN_TOOLS, **settings) as driver:
        await driver.turn(f"TOOL exec_command {json.dumps({'cmd': 'exit 3'})}")
        assert driver.context[-2].result.is_error
    assert without_ids(model.last)[: len(source.body["input"])] == without_ids(source)


async def test_a_scripts_output_is_reported_as_codex_cut_it(model, sealed, monkeypatch):
    script = (
        '// @exec: {"max_output_tokens": 100000}\n'
        f'text("é".repeat(30001)); image("{data_url(IMAGE)}"); text("a".repeat(9e4)); text("b")'
    )
    monkeypatch.setattr(responses, "run", lambda request, command: Call("exec", script))
    async with drive(CODEX, sealed) as driver:
        await driver.turn("RUN it")
        assert_model_got_context(model, driver)
    assert driver.context[2].text.endswith("[omitted 2 text items ...]")


async def test_literal_text_is_not_acted_on_and_a_damaged_image_is_named(model, sealed):
    skill = sealed.project / ".agents/skills/tidy/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: tidy\ndescription: Tidies.\n---\nSweep the floor.\n")
    async with drive(CODEX, sealed, [user("unanswered")]) as driver:
        for text in ("/compact", "use $tidy"):
            await driver.turn(user(text, literal=True))
            assert model.last.texts[-1] == text
        await driver.turn("use $tidy")
        assert_model_got_context(model, driver)
        assert driver.context[-2].own_text == "use $tidy" and "Sweep" in driver.context[-2].text

        events = await driver.turn(user("look", DAMAGED))
        assert "could not decode" in of_type(Noted, events)[0].text


async def test_a_large_image_in_a_history_is_scaled_down(model, sealed):
    history = [user("look", Attachment("image/png", png(4000))), assistant("Seen.")]
    async with drive(CODEX, sealed, history) as driver:
        await driver.turn("hello")
    (sent,) = (item.content for item in model.last.items if item.kind == "attachment")
    width = int.from_bytes(base64.b64decode(sent)[16:20])
    assert width == 3200


async def test_a_call_shows_while_it_runs_and_may_outlast_the_turn(model, sealed):
    wait = {"cmd": "until [ -e go ]; do sleep 0.05; done", "yield_time_ms": 250}
    async with drive(CODEX, sealed, model=PLAIN_TOOLS, permissions="all") as driver:
        events = await driver.turn(f"TOOL exec_command {json.dumps(wait)}")
        ((job,),) = (each.running for each in of_type(Jobs, events))
        assert job.kind == "command" and f"session ID {job.id}" in driver.context[-2].text
        assert events[-1] == Ended()
        (sealed.project / "go").touch()
        assert await driver.until(Jobs) == [Jobs(())]

        await driver.send("RUN sleep 600")
        assert (await driver.until(Said))[-1].message.calls[0].input == {"cmd": "sleep 600"}
        (cut_off,) = of_type(Said, await driver.interrupt())
        assert cut_off.message.result.is_error and "aborted by user" in cut_off.message.text


async def test_an_interrupt_keeps_reasoning_and_the_words_after_it(model, sealed):
    async with drive(CODEX, sealed) as driver:
        await driver.send("THINK HANG")
        while (await driver.until(Delta))[-1].text != "w2 ":
            pass
        await driver.interrupt()
    assert isinstance(driver.context[-1].parts[0], Thinking)
    assert driver.context[-1].text == "w0 w1 w2 "
    async with drive(CODEX, sealed, driver.context) as driver:
        await driver.send("HANG")
        await driver.interrupt()


async def test_compactions_equal_what_the_model_then_gets(model, sealed):
    history = [user("dropped"), user("é" * 60_000), assistant("Long."), user("two", Text("parts"))]
    history += [user("picture", IMAGE), user("last")]
    async with drive(CODEX, sealed, history, permissions="all") as driver:
        await driver.until(Todos)
        events = await driver.turn("/compact")
        kinds = [type(each) for each in events if not isinstance(each, Activity | Used)]
        assert kinds == [CommandRan, Compacted, Ended]
        assert driver.context[-2] == history[-1]
        assert driver.context[-1].text.startswith(SUMMARY_OPENING)
        await driver.turn("USAGE 250000")
        assert_model_got_context(model, driver)

        for prompt in ("before a turn", "USAGE 250000 ;; RUN echo within a turn"):
            assert of_type(Compacted, await driver.turn(prompt))
            assert_model_got_context(model, driver)
    async with drive(CODEX, sealed, driver.context) as driver:
        await driver.turn("rebuilt")
        assert_model_got_context(model, driver)


async def test_an_encrypted_compaction_survives_a_rebuild(model, sealed, monkeypatch):
    encrypted = {"type": "compaction", "id": "cmp_1", "encrypted_content": "c2VhbGVk"}
    answer = responses.answer

    def compact_as_openai_does(request, reply):
        if request.body["input"][-1]["type"] != "compaction_trigger":
            return answer(request, reply)
        done = {"type": "response.output_item.done", "item": encrypted}
        return iter(map(event, [done, {"type": "response.completed", "response": {"id": "r"}}]))

    monkeypatch.setattr(responses, "answer", compact_as_openai_does)
    configure(sealed, change=('name = "rehearsal"', 'name = "OpenAI"'))
    history = [user("kept", IMAGE), assistant("Go.", ToolCall("1", "ls", {})), result("1", "gone")]
    async with drive(CODEX, sealed, history) as driver:
        assert (await driver.turn("/compact"))[-1] == Ended()
        compacted = list(driver.context)
        await driver.turn("next")
        assert_model_got_context(model, driver)
    assert compacted[0] == history[0]
    async with drive(CODEX, sealed, compacted) as driver:
        await driver.turn("USAGE 250000")
        assert_model_got_context(model, driver)
        assert any(item.items() >= encrypted.items() for item in model.last.body["input"])

        # An automatic one is reported while its turn still runs.
        encrypted["encrypted_content"] = "bGF0ZXI="
        await driver.send("HANG")
        await driver.until(Delta)
        assert "bGF0ZXI=" in repr(driver.context)
        assert model.last.items == flatten(driver.context)


async def test_a_subagents_report_is_shown_and_survives_a_rebuild(model, sealed):
    task = {"task_name": "count", "fork_turns": "none", "message": "Count."}
    spawn = f"TOOL collaboration.spawn_agent {json.dumps(task)}"
    async with drive(CODEX, sealed) as driver:
        await driver.turn(f"{spawn} THEN TOOL collaboration.wait_agent")
        await driver.turn("next")
    source = model.last
    (report,) = (message for message in driver.context if message.synthetic)
    assert "Sender: /root/count" in report.text
    async with drive(CODEX, sealed, driver.context[:-2]) as driver:
        await driver.turn("next")
    history = [item for item in without_ids(source) if item.get("role") != "developer"]
    assert without_ids(model.last)[-7:] == history[-7:]


async def test_the_window_follows_the_model_and_the_users_settings(model, sealed):
    configure(sealed, "model_auto_compact_token_limit = 300000")
    async with drive(CODEX, sealed, model="gpt-6-sol") as driver:
        small = await driver.engine.window()
        assert await driver.engine.configure(launch_for(CODEX, sealed, model="gpt-6.2-sol"))
        large = await driver.engine.window()
        assert not model.everything
        assert of_type(Used, await driver.turn("hello"))[-1].window == large.tokens
    assert (small.tokens, small.compacts_at) == (258_400, 244_800)
    assert (large.tokens, large.compacts_at) == (475_000, 300_000)


async def test_another_providers_reasoning_and_ids_do_not_reach_openai(model, sealed):
    plain = {"type": "reasoning", "id": "rs_1", "summary": []}
    plain["content"] = [{"type": "reasoning_text", "text": "Hmm."}]
    said = {"type": "message", "role": "assistant", "id": "a/b=" * 30}
    said["content"] = [{"type": "output_text", "text": "Hi."}]
    reader = Reader()
    for item in (plain, said):
        reader.take(item, {"id": "m1", "model": "gpt-oss"})
    async with drive(CODEX, sealed, [user("Hello."), *reader.finish_reply()]) as driver:
        await driver.turn("next")
    assert not model.refusals and model.last.texts == ["Hello.", "Hi.", "next"]


async def test_failures_name_their_cause(model, sealed):
    failures = {
        "FAIL 401": "not_logged_in",
        "FAIL 429": "rate_limit",
        "FAIL 429 insufficient_quota": "rate_limit",
        "FAIL 404 model_not_found": "unknown_model",
        "FAIL 400 invalid_encrypted_content": "reasoning_refused",
        "FAIL 400 It came without its required following item.": "reasoning_refused",
        "FAIL 404 Item with id 'rs_1' not found. Items are not persisted": "reasoning_refused",
        "FAIL 400 Invalid 'input[3].content': array too long.": "reasoning_refused",
        "FAIL 400 Invalid 'input[3].id': string too long.": "reasoning_refused",
        "FAIL 400 The image data does not represent a valid image.": "attachment_refused",
        "FAIL 500": "provider",
        "FAIL 400 context_length_exceeded": "context_too_long",
    }
    async with drive(CODEX, sealed) as driver:
        for prompt, kind in failures.items():
            assert (await driver.turn(prompt))[-1].problem.kind == kind


async def test_an_unreachable_provider_ends_the_turn(model, sealed, monkeypatch):
    monkeypatch.setattr(turns, "RETRY_SECONDS", 0)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        configure(sealed, change=(model.url, f"http://127.0.0.1:{closed.getsockname()[1]}"))
        async with drive(CODEX, sealed) as driver:
            problem = (await driver.turn("hello"))[-1].problem
    assert problem.kind == "provider" and "network" in problem.message


async def test_what_cannot_work_is_refused_before_any_request(model, sealed):
    async def refusal(**changes):
        with pytest.raises(OmniError) as caught:
            async with drive(CODEX, sealed, **changes):
                pass
        return caught.value.problem

    assert "no thinking level max" in (await refusal(model=PLAIN_TOOLS, thinking="max")).message
    health = await CODEX.health(launch_for(CODEX, sealed, env=sealed.env | {"OPENAI_API_KEY": ""}))
    assert (health.version, health.logged_in) == (CODEX.tested_version, False)
    configure(sealed, change=('env_key = "OPENAI_API_KEY"', "requires_openai_auth = true"))
    assert (await refusal()).kind == "not_logged_in"
    configure(sealed, "model = 7")
    assert (await refusal()).kind == "config"
    assert not model.everything


@pytest.mark.parametrize("version", ["0.146.0", "9.0.0"])
async def test_a_release_that_lacks_what_omni_needs_is_refused(sealed, version):
    replies = [
        {"id": 1, "result": {"userAgent": f"omni/{version} (Linux)"}},
        {"id": 2, "error": {"code": -32600, "message": "unknown variant `config/read`"}},
    ]
    first, second = (shlex.quote(json.dumps(reply)) for reply in replies)
    script = f"read a; echo {first}; read a; read a; echo {second}; read a"
    with pytest.raises(OmniError, match=f"lacks .* tested with {CODEX.tested_version}"):
        async with drive(CODEX, sealed, config=EngineConfig(command=("sh", "-c", script))):
            pass


async def test_a_killed_codex_leaves_no_prompt_or_output_in_its_home(model, sealed):
    secret = "swordfish"
    env = sealed.env | {"TOKEN": secret}
    with pytest.raises(OmniError) as caught:
        async with drive(CODEX, sealed, [user(secret)], env=env, permissions="all") as driver:
            await driver.turn(f"RUN echo {secret}")
            await driver.send("HANG")
            await driver.until(Delta)
            for_each_below(os.getpid(), lambda each: each.name() == "codex" and each.kill())
            await driver.until(Ended)
    assert caught.value.problem.kind == "engine_died"
    files = [path for path in sealed.root.rglob("*") if path.is_file() and not path.is_symlink()]
    assert any(path.suffix == ".sqlite" for path in files)
    assert [path for path in files if secret.encode() in path.read_bytes()] == []


@pytest.mark.slow
async def test_the_health_check_does_not_wait_for_the_users_index_of_sessions(sealed):
    launch = launch_for(CODEX, sealed)
    async with open_server(CODEX.command(launch.config, launch.env), launch):
        pass
    # A Codex that dies while it reads the user's rollouts leaves its index like this.
    with closing(sqlite3.connect(next(sealed.home.glob(".codex/state_*.sqlite")))) as db, db:
        db.execute("UPDATE backfill_state SET status = 'running', updated_at = strftime('%s')")
    assert (await CODEX.health(launch)).version == CODEX.tested_version
