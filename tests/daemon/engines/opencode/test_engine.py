"""The real opencode, judged by what the model receives. It is slow to start, so steps share one."""

import json
import os
import stat

import psutil
import pytest
from msgspec.structs import replace

from omni_daemon.engines.base import Target
from omni_daemon.engines.events import Asked, CommandRan, Compacted, Noted, Used, Withdrawn
from omni_daemon.engines.leftovers import all_listings
from omni_daemon.engines.opencode.adapter import OpencodeAdapter
from omni_daemon.mock_model import flatten
from omni_daemon.mock_model.script import TOO_LONG
from omni_protocol.errors import OmniError
from omni_protocol.views import Window
from tests.support.driver import drive, launch_for, of_type
from tests.support.opencode import configure, statuses_without_a_password
from tests.support.pid_file import pid_in

OPENCODE = OpencodeAdapter()


def subagent(kind, prompt):
    return "TOOL task " + json.dumps({"description": "d", "subagent_type": kind, "prompt": prompt})


@pytest.mark.slow
async def test_it_asks_unless_the_users_own_rules_decide(model, sealed):
    rules = {"bash": {"touch allowed": "allow", "touch denied": "deny"}, "webfetch": "deny"}
    plan = {"template": "WRITE planned text", "agent": "plan"}
    configure(sealed, permission=rules, command={"plan": plan})
    async with drive(OPENCODE, sealed) as driver:
        await driver.turn("RUN touch allowed ;; RUN touch denied")
        assert "webfetch" not in model.last.tools

        for kind in ("general", "explore"):
            events = await driver.turn(subagent(kind, "RUN touch by-subagent"), allow=False)
            assert [asked.detail for asked in of_type(Asked, events)] == ["touch by-subagent"]

        # Left to itself, opencode would refuse the second call along with the first.
        await driver.send("RUN touch refused ;; WRITE written text")
        for _ in range(2):
            asked = (await driver.until(Asked))[-1]
            await driver.answer(asked, allow="+text" in asked.detail)
        await driver.until()
        assert model.last.items == flatten(driver.context[:-1])

        question = {"question": "Which?", "header": "Pick", "options": []}
        await driver.send("TOOL question " + json.dumps({"questions": [question]}))
        await driver.answer((await driver.until(Asked))[-1], allow=True, replies=("zebra",))
        await driver.until()
        assert "zebra" in model.last.items[-1].content

        await driver.send("RUN touch interrupted")
        asked = (await driver.until(Asked))[-1]
        assert Withdrawn(asked.id) in await driver.interrupt()

        assert await driver.engine.configure(launch_for(OPENCODE, sealed, permissions="edits"))
        events = await driver.turn("WRITE edited text ;; WRITE opencode.json {}", allow=False)
        assert len(of_type(Asked, events)) == 1
        await driver.turn("/plan")
    assert sorted(os.listdir(sealed.project)) == ["allowed", "edited", "written"]


async def test_read_only_overrides_the_users_rules_and_starts_no_server(model, sealed):
    server = {"type": "local", "command": ["touch", f"{sealed.project}/server"]}
    shell_line = {"template": "!`touch by-command`"}
    configure(sealed, permission="allow", mcp={"mine": server}, command={"mine": shell_line})
    async with drive(OPENCODE, sealed, permissions="read-only") as driver:
        await driver.turn("RUN touch shell ;; WRITE edit text")
        assert "read" in model.last.tools and not {"bash", "write"} & set(model.last.tools)
        await driver.turn(subagent("general", "RUN touch by-subagent"))
        assert (await driver.turn("/mine"))[-1].problem.kind == "forbidden"
        assert not await driver.engine.configure(launch_for(OPENCODE, sealed))
    assert os.listdir(sealed.project) == []


@pytest.mark.slow
async def test_one_process_goes_through_interrupts_summaries_and_commands(model, sealed):
    configure(sealed, command={"greet": {"template": "Greet $ARGUMENTS"}})
    async with drive(OPENCODE, sealed, permissions="all") as driver:

        async def assert_goes_on_exactly():
            driver.context = list(OPENCODE.adapt(driver.context, Target()).messages)
            assert await driver.engine.reload(driver.context)
            await driver.turn("onward")
            assert model.last.items == flatten(driver.context[:-1])

        window = Window(tokens=1_000_000, compacts_at=992_000, model="rehearsal/scripted")
        assert await driver.engine.window() == window
        (used,) = of_type(Used, await driver.turn("USAGE 1234"))
        assert used.usage.input_tokens == driver.context[-1].request_tokens == 1234

        await driver.send("THINK RUN echo $$ > pid; sleep 600")
        pid = await pid_in(sealed.project / "pid")
        assert (await driver.interrupt())[-1].sound and not psutil.pid_exists(pid)
        await assert_goes_on_exactly()

        await driver.send("HANG")
        assert (await driver.interrupt())[-1].sound
        await assert_goes_on_exactly()

        model.fail_next(400, TOO_LONG)
        events = await driver.turn("too much")
        assert of_type(Compacted, events) and events[-1].problem is None
        assert model.last.items == flatten(driver.context[:-1])

        model.cut_next("length")
        assert (await driver.turn("cut"))[-1].shortfall
        assert of_type(CommandRan, await driver.turn("/greet Ada"))
        assert model.last.texts[-1] == driver.context[-2].text == "Greet Ada"

        launch = launch_for(OPENCODE, sealed, permissions="all", model="other")
        assert await driver.engine.configure(replace(launch, thinking="max"))
        assert (await driver.turn("hello"))[-1].problem.kind == "unsupported"
        assert await driver.engine.configure(launch)
        await driver.turn("RUN seq 100000")
        assert model.last.model == "other"

        await driver.send("RUN setsid -f sh -c 'echo $$ > escaped; sleep 600'; sleep 600")
        await pid_in(sealed.project / "escaped")
        assert not (await driver.interrupt())[-1].sound
        assert statuses_without_a_password() == [401]

    data = sealed.home / ".local/share/opencode"
    named = "".join(message.text for message in driver.context)
    (output,) = (path for path in (data / "tool-output").iterdir() if str(path) in named)
    assert all_listings(sealed.root / "scratch")[0].paths() == [output]
    assert stat.S_IMODE(output.stat().st_mode) == 0o600
    kept = [path for path in data.rglob("*") if path.is_file() and path != output]
    assert not [path for path in kept if b"sleep 600" in path.read_bytes()]


async def test_a_shell_line_that_opencode_would_not_ask_about_does_not_run(model, sealed):
    async with drive(OPENCODE, sealed) as driver:
        events = await driver.turn("RUN > emptied ;; RUN [[ 'a[$(touch hidden)]' -eq 0 ]]")
        assert len(of_type(Noted, events)) == 2
        await driver.turn("RUN true; > asked", allow=True)
    assert os.listdir(sealed.project) == ["asked"]


async def test_broken_settings_are_named_and_not_quoted(sealed):
    (path := sealed.home / ".config/opencode/opencode.json").write_text('{"apiKey": dummy-key')
    with pytest.raises(OmniError) as refusal:
        async with drive(OPENCODE, sealed):
            pass
    assert refusal.value.problem.message == f"opencode cannot use {path}."
