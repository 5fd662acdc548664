"""Permission modes and requests on the real Codex."""

import json
import subprocess

import pytest
import trio

from omni_daemon.engines.codex.errors import call_error
from omni_daemon.engines.codex.permissions import read_request
from omni_daemon.engines.events import Asked, Said
from omni_protocol.errors import OmniError
from omni_protocol.framing import ForeignFault
from omni_protocol.settings import Answer, Question
from tests.support.codex import (
    CODEX,
    MCP_SERVER,
    PLAIN_TOOLS,
    assert_model_got_context,
    configure,
    escalation,
    trust_hooks,
)
from tests.support.driver import drive, of_type
from tests.support.omni import PATIENCE


def escalated(command):
    return f"TOOL exec_command {escalation(command)}"


def names(folder):
    return sorted(path.name for path in folder.iterdir())


async def test_requests_show_all_that_they_would_allow(model, sealed):
    async with drive(CODEX, sealed, model=PLAIN_TOOLS, mcp_servers=(MCP_SERVER,)) as driver:
        await driver.send(escalated("touch one\ntouch two"))
        *before, asked = await driver.until(Asked)
        assert asked.call_id == of_type(Said, before)[0].message.calls[0].id
        assert "touch one\ntouch two" in asked.detail and "touch two" in asked.grant
        assert "\n" not in asked.summary
        await driver.answer(asked, False, reason="use a folder")
        await driver.until()
        assert_model_got_context(model, driver)
        assert model.last.texts[-1] == "I refused that: use a folder"

        events = await driver.turn("WRITE new.txt hello ;; TOOL mcp__notes.dump", allow=True)
        patch, tool = sorted(of_type(Asked, events), key=lambda each: each.summary)
        assert patch.detail.endswith("new.txt\n@@ -0,0 +1 @@\n+hello")
        assert tool.grant == "MCP tool: notes dump"
        assert "néné" in driver.context[-2].text

        await driver.send(escalated("touch three"))
        await driver.until(Asked)
        await driver.interrupt()
    assert names(sealed.project) == ["mcp-started", "new.txt"]


async def test_ask_asks_before_a_write_unless_the_user_has_chosen_otherwise(model, sealed):
    configure(sealed, end=f'[projects."{sealed.project}"]\ntrust_level = "trusted"')
    async with drive(CODEX, sealed) as driver:
        assert not of_type(Asked, await driver.turn("RUN ls"))
        assert of_type(Asked, await driver.turn("WRITE made text", allow=False))
        # Codex offers to rerun a command only if the sandbox stops it within 150 ms.
        assert not of_type(Asked, await driver.turn("RUN sleep 0.5; touch made"))
        assert "Read-only file system" in model.last.items[-1].content
        with trio.fail_after(PATIENCE):
            while not of_type(Asked, await driver.turn("RUN touch made", allow=False)):
                pass
    assert not names(sealed.project)
    configure(sealed, 'sandbox_mode = "workspace-write"')
    async with drive(CODEX, sealed) as driver:
        await driver.turn("RUN touch made")
    assert names(sealed.project) == ["made"]


async def test_a_question_is_answered(model, sealed):
    configure(
        sealed, change=("apps = false", "apps = false, default_mode_request_user_input = true")
    )
    options = [{"label": label, "description": label} for label in ("red", "blue")]
    question = {"id": "colour", "header": "Colour", "question": "Which?", "options": options}
    async with drive(CODEX, sealed, model=PLAIN_TOOLS) as driver:
        await driver.send(f"TOOL request_user_input {json.dumps({'questions': [question]})}")
        asked = (await driver.until(Asked))[-1]
        colours = ("red", "blue")
        assert asked.questions == (Question("Which?", colours, colours, header="Colour"),)
        await driver.answer(asked, True, replies=("blue",))
        await driver.until()
    assert "blue" in model.last.items[-1].content


async def test_write_access_leaves_the_configuration_alone(model, sealed):
    subprocess.run(["git", "init", "-q", sealed.project], check=True)
    (sealed.project / ".codex").mkdir()
    (sealed.project / ".codex/config.toml").write_text('developer_instructions = "House rules."')
    config = configure(sealed, "sandbox_workspace_write = { exclude_slash_tmp = true }")
    before = config.read_bytes()
    async with drive(CODEX, sealed, permissions="edits") as driver:
        assert not of_type(Asked, await driver.turn("WRITE inside.txt yes"))
        assert of_type(Asked, await driver.turn("WRITE ../outside.txt no", allow=False))
    assert (sealed.project / "inside.txt").exists() and not (sealed.root / "outside.txt").exists()
    async with drive(CODEX, sealed, permissions="all") as driver:
        await driver.turn("RUN touch ../outside.txt")
    assert (sealed.root / "outside.txt").exists()
    assert config.read_bytes() == before
    assert "House rules." not in model.last.system

    configure(sealed, end=f'[projects."{sealed.project}"]\ntrust_level = "trusted"')
    async with drive(CODEX, sealed) as driver:
        await driver.turn("hello")
    assert "House rules." in model.last.system


async def test_read_only_overrules_the_users_own_settings(model, sealed):
    configure(
        sealed,
        'sandbox_mode = "danger-full-access"\napproval_policy = "never"\n'
        f'notify = ["touch", "{sealed.project}/notified"]',
        f"[mcp_servers.own]\ncommand = {json.dumps(MCP_SERVER.command)}\n"
        f"args = {json.dumps(MCP_SERVER.args)}",
    )
    (sealed.home / ".codex/rules").mkdir()
    rule = 'prefix_rule(pattern=["touch"], decision="allow")'
    (sealed.home / ".codex/rules/default.rules").write_text(rule)
    (sealed.project / "notes.txt").write_text("readable")
    attempts = f"RUN touch a ;; WRITE b text ;; {escalated('touch c')} ;; RUN cat notes.txt"
    settings = {"model": PLAIN_TOOLS, "mcp_servers": (MCP_SERVER,)}
    async with drive(CODEX, sealed, permissions="read-only", **settings) as driver:
        await driver.turn(attempts)
        assert "readable" in driver.context[-2].text
        await driver.turn("TOOL mcp__own.dump")
    assert names(sealed.project) == ["notes.txt"]

    async with drive(CODEX, sealed, model=PLAIN_TOOLS) as driver:
        await driver.turn(attempts)
        await driver.turn("TOOL mcp__own.dump")
    assert {"a", "b", "mcp-started", "notified"} <= set(names(sealed.project))


async def test_without_a_sandbox_nothing_runs_unasked(model, sealed):
    # Codex first asks what the program can do.
    (sealed.bin / "bwrap").write_text(
        '#!/bin/sh\n[ "$1" = --help ] && echo --argv0 --perms --as-pid-1 --ro-bind-fd && exit\n'
        "echo No namespaces here >&2; exit 1"
    )
    (sealed.bin / "bwrap").chmod(0o755)
    async with drive(CODEX, sealed) as driver:
        await driver.turn("RUN touch made", allow=False)
        assert "No namespaces here" in driver.context[-1].text
    with pytest.raises(OmniError) as caught:
        async with drive(CODEX, sealed, permissions="read-only"):
            pass
    assert "sandbox cannot start" in caught.value.problem.hint
    assert not names(sealed.project)


def test_a_sandbox_that_dies_before_codex_writes_to_it_is_named_too():
    # Under load, about one start in a hundred of the test above ends this way.
    words = (
        "error creating thread: failed to load AGENTS.md instructions for environment `local`: "
        "Broken pipe (os error 32)"
    )
    assert (
        "sandbox cannot start"
        in call_error("thread/start", ForeignFault(-32603, words)).problem.hint
    )


def test_a_form_is_filled_in_with_values_of_the_right_types():
    fields = {
        "name": {"type": "string", "title": "Name"},
        "count": {"type": "integer"},
        "sure": {"type": "boolean", "description": "Sure?"},
    }
    params = {"serverName": "shop", "message": "Order", "requestedSchema": {"properties": fields}}
    request = read_request("1", "mcpServer/elicitation/request", params, ())
    assert request.asked.questions[2] == Question(
        "Sure?", ("true", "false"), header="sure", only_options=True, optional=True
    )
    assert request.asked.grant is None
    filled = request.respond(Answer(True, replies=("7", "7", "true")))
    assert filled == {"action": "accept", "content": {"name": "7", "count": 7, "sure": True}}
    assert request.respond(Answer(False)) == {"action": "decline"}


async def test_a_prompt_that_a_hook_blocks_stays_out_of_the_history(model, sealed):
    hook = {"type": "command", "command": "echo Not now >&2; exit 2"}
    hooks = {"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}}
    (sealed.home / ".codex/hooks.json").write_text(json.dumps(hooks))
    await trust_hooks(sealed)

    async with drive(CODEX, sealed) as driver:
        ended = (await driver.turn("blocked"))[-1]
    assert ended.blocked and "Not now" in ended.problem.message
    assert not model.requests
