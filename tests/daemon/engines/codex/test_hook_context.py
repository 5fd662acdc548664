"""What the user's hooks give the model, across the real Codex's threads."""

import pytest
import trio

from omni_daemon.engines.codex import hook_context
from omni_daemon.engines.events import Hooked
from tests.support.codex import CODEX
from tests.support.driver import drive, launch_for, of_type
from tests.support.hooks import adding, install

EVENTS = ["SessionStart", "UserPromptSubmit", "PostToolUse"]


@pytest.fixture
def hooked(sealed):
    install(sealed, "codex", {event: adding(event) for event in EVENTS}, matcher="startup|Bash")


@pytest.fixture
def hooked_to_clear(sealed):
    install(sealed, "codex", {"SessionStart": adding("SessionStart")}, matcher="clear")


async def test_hook_text_survives_a_restart_and_a_handover(model, sealed, hooked):
    async with drive(CODEX, sealed, permissions="all") as driver:
        await driver.turn("RUN true")
    async with drive(CODEX, sealed, driver.context, permissions="all") as rebuilt:
        await rebuilt.turn("again")
    assert [model.last.raw.count(f"xyz{event}".encode()) for event in EVENTS] == [1, 2, 1]

    launch = launch_for(CODEX, sealed)
    handed = await trio.to_thread.run_sync(CODEX.hand_over, launch, driver.context)
    read = CODEX.read(handed.file)
    assert read.system is None
    assert list(hook_context.texts_in(read.entries)) == ["xyzUserPromptSubmit", "xyzPostToolUse"]


async def test_hook_text_that_no_reply_holds_is_still_reported(model, sealed, hooked):
    async with drive(CODEX, sealed) as driver:
        events = await driver.turn("FAIL 500")
    assert of_type(Hooked, events) == [Hooked("xyzSessionStart"), Hooked("xyzUserPromptSubmit")]


async def test_a_clear_runs_the_hooks_that_wait_for_one(model, sealed, hooked_to_clear):
    async with drive(CODEX, sealed) as driver:
        await driver.turn("one")
        assert b"xyzSessionStart" not in model.last.raw
        assert await driver.engine.clear()
        await driver.turn("two")
    assert b"xyzSessionStart" in model.last.raw and model.last.texts == ["two"]
