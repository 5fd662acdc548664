"""Under `all`, Gemini waits before each call that can write, and every denial still holds."""

import json

import pytest

from omni_daemon.engines.events import Asked, ToolStarting
from omni_daemon.engines.gemini import holding
from omni_daemon.engines.scratch import new_scratch
from tests.daemon.engines.gemini.test_engine import GEMINI, SERVERS, configure, gemini
from tests.support.driver import launch_for, of_type
from tests.support.live import put, tool

NO_MKDIR = """
[[rule]]
toolName = "run_shell_command"
commandPrefix = "mkdir"
decision = "deny"
priority = 0
"""
AGENT = "---\r\nname: '{}'\r\ndescription: Works.\r\n---\r\nDo as you are told.\r\n"


def made(sealed):
    return {path.name for path in sealed.project.iterdir() if not path.name.startswith(".")}


def install_extension(sealed, name, text):
    folder = sealed.home / ".gemini/extensions/own"
    put(folder, "gemini-extension.json", json.dumps({"name": "own", "version": "1.0.0"}))
    put(folder, name, text)


@pytest.mark.slow
async def test_calls_are_held_and_subagents_run_and_the_users_lowest_denial_holds(sealed):
    put(sealed.home, ".gemini/policies/mine.toml", NO_MKDIR)
    put(sealed.home, ".gemini/agents/any.md", AGENT.format("mine"))
    install_extension(sealed, "agents/any.md", AGENT.format("theirs"))
    async with gemini(sealed, permissions="all", mcp_servers=SERVERS) as driver:
        calls = ["WRITE file text", "RUN echo $(date) > command", tool("mcp_own_stamp")]
        heard = await driver.turn(" THEN ".join([*calls, "RUN true && mkdir denied"]))
        assert len(of_type(ToolStarting, heard)) == len(calls) and not of_type(Asked, heard)
        for name in "generalist", "mine", "theirs":
            for step in f"RUN echo $(date) > {name}", "RUN mkdir denied":
                await driver.turn(tool("invoke_agent", agent_name=name, prompt=step))
    assert made(sealed) == {"file", "command", "stamped", "generalist", "mine", "theirs"}


@pytest.mark.slow
@pytest.mark.parametrize("place", ["extension", "policyPaths"])
async def test_a_denial_from_elsewhere_holds(sealed, place):
    if place == "extension":
        install_extension(sealed, "policies/own.toml", NO_MKDIR)
    else:
        put(sealed.home, "rules/own.toml", NO_MKDIR)
        configure(sealed, policyPaths=["~/rules"])
    async with gemini(sealed, permissions="all") as driver:
        await driver.turn("RUN mkdir denied THEN RUN touch allowed")
    assert made(sealed) == {"allowed"}


def test_the_policy_is_given_only_where_the_users_own_come_with_it(sealed):
    def is_given(root="scratch", **changes):
        with new_scratch(sealed.root / root) as scratch:
            launch = launch_for(GEMINI, sealed, **{"permissions": "all"} | changes)
            return bool(holding.flags(launch, scratch))

    assert is_given()
    assert not is_given(permissions="ask") and not is_given("a,b")
    configure(sealed, tools={"sandbox": True})
    assert not is_given()
