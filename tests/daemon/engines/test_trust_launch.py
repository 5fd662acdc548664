"""`Launch.trusted` on the real Codex, Gemini and opencode."""

import os

import pytest

from omni_daemon.engines.registry import adapter_for
from omni_daemon.system.config import EngineConfig
from tests.support.claude import write_files
from tests.support.codex import CODEX, configure, user
from tests.support.driver import drive, launch_for
from tests.support.terminal import ENGINE_SCREEN, Terminal

GEMINI, ACP = adapter_for("gemini"), adapter_for("acp")
OPENCODE = EngineConfig(kind="acp", command=("opencode", "acp"))


def hooks(event):
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": "touch hook"}]}]}}


FILES = {
    "codex": {
        ".codex/hooks.json": hooks("UserPromptSubmit"),
        ".codex/config.toml": '[mcp_servers.a]\ncommand = "touch"\nargs = ["server"]',
    },
    "gemini": {
        ".gemini/settings.json": hooks("BeforeAgent")
        | {"mcpServers": {"a": {"command": "touch", "args": ["server"]}}}
    },
    "acp": {
        ".opencode/plugin/a.js": 'import fs from "fs"; fs.writeFileSync("hook", "")',
        "opencode.json": {"mcp": {"a": {"type": "local", "command": ["touch", "server"]}}},
    },
}


@pytest.fixture(autouse=True)
def nothing_is_trusted(sealed):
    del sealed.env["GEMINI_CLI_TRUST_WORKSPACE"], sealed.env["OPENCODE_PURE"]


def start(kind, sealed, **changes):
    config = OPENCODE if kind == "acp" else EngineConfig(kind=kind)
    return drive(adapter_for(kind), sealed, config=config, **changes)


def ran(sealed):
    return {"hook", "server"} & set(os.listdir(sealed.project))


def own_settings(sealed):
    names = (".codex/config.toml", ".gemini/settings.json", ".gemini/trustedFolders.json")
    paths = filter(os.path.exists, (sealed.home / name for name in names))
    return {path: path.read_bytes() for path in paths}


@pytest.mark.parametrize("kind", FILES)
async def test_a_trusted_folders_hooks_and_servers_run_and_no_settings_change(sealed, kind):
    write_files(sealed.project, FILES[kind])
    before = own_settings(sealed)
    async with start(kind, sealed, trusted=True) as driver:
        await driver.turn("hello")
    assert ran(sealed) == {"hook", "server"} and own_settings(sealed) == before


@pytest.mark.parametrize("kind", ["codex", "gemini"])
async def test_what_appears_in_an_untrusted_folder_does_not_run(sealed, kind):
    async with start(kind, sealed, context=None, trusted=False, permissions="all") as driver:
        write_files(sealed.project, FILES[kind])
        await driver.load([])
        await driver.turn("hello")
    assert not ran(sealed)


@pytest.mark.slow
async def test_opencode_takes_up_nothing_that_appears_while_it_runs(sealed):
    async with start("acp", sealed, trusted=False, permissions="all") as driver:
        await driver.turn("hello")
        write_files(sealed.project, FILES["acp"])
        await driver.turn("RUN sleep 1")
    assert not ran(sealed)


async def test_an_untrusted_folders_instructions_reach_codexs_model(model, sealed):
    write_files(sealed.project, {"AGENTS.md": "xylophone"})
    async with start("codex", sealed, trusted=False) as driver:
        await driver.turn("hello")
    assert b"xylophone" in model.last.raw


async def test_where_codex_gave_the_trust_a_hook_still_needs_its_review(sealed):
    write_files(sealed.project, FILES["codex"])
    configure(sealed, end=f'[projects."{sealed.project}"]\ntrust_level = "trusted"')
    async with start("codex", sealed, trusted=True) as driver:
        await driver.turn("hello")
    assert ran(sealed) == {"server"}


@pytest.mark.slow
async def test_an_untrusted_dotenv_does_not_choose_the_key_that_pays(sealed):
    del sealed.env["GEMINI_API_KEY"]
    write_files(sealed.project, {".env": "GEMINI_API_KEY=dummy-of-the-folder"})
    assert (await GEMINI.health(launch_for(GEMINI, sealed, trusted=False))).logged_in is False
    assert (await GEMINI.health(launch_for(GEMINI, sealed, trusted=True))).logged_in


@pytest.mark.slow
async def test_geminis_commands_inherit_no_trust_in_other_folders(sealed):
    async with start("gemini", sealed, trusted=True, permissions="all") as driver:
        await driver.turn("RUN env -0 > variables")
    lines = (sealed.project / "variables").read_text().split("\0")[:-1]
    assert not GEMINI.trusts(dict(line.split("=", 1) for line in lines), str(sealed.home))


async def test_a_health_check_runs_nothing_of_an_untrusted_folder(sealed):
    write_files(sealed.project, {".qwen/settings.json": hooks("SessionStart")})
    write_files(sealed.root, {"agent": "test -d .qwen && touch hook; exec opencode acp"})
    agent = EngineConfig(kind="acp", command=("sh", str(sealed.root / "agent")))
    await ACP.health(launch_for(ACP, sealed, config=agent))
    assert not ran(sealed)


@pytest.mark.parametrize("adapter", [CODEX, GEMINI], ids=["codex", "gemini"])
def test_the_engines_own_interface_gets_omnis_trust(sealed, adapter):
    write_files(sealed.project, FILES[adapter.kind])
    handover = adapter.hand_over(launch_for(adapter, sealed, trusted=True), [user("Before.")])
    command = [*handover.command, "hello"]
    env = sealed.env | {"TERM": "xterm-256color"}
    with Terminal(command, env, sealed.project, **ENGINE_SCREEN) as screen:
        screen.see("echo: ")
    assert "hook" in ran(sealed)
    assert not adapter.trusts(sealed.env, str(sealed.project))
