"""Turns on the real CLI."""

import pytest
from msgspec.structs import replace

from omni_daemon.engines.events import (
    Activity,
    Asked,
    Began,
    CommandRan,
    Compacted,
    Delta,
    Ended,
    Jobs,
    Said,
    Used,
)
from omni_daemon.mock_model import SUMMARY, THOUGHT, flatten
from omni_daemon.system.config import EngineConfig
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Text
from tests.support.claude import (
    CLAUDE,
    PIXEL,
    exact_turn,
    reply,
    results,
    said,
    tool,
    user,
    wire,
    write_files,
)
from tests.support.driver import drive, launch_for, of_type


async def test_a_turn_reports_in_order_all_that_the_model_later_gets(model, sealed):
    settings = {"model": "sonnet", "thinking": "low", "system": "Answer like a pirate."}
    async with drive(CLAUDE, sealed, **settings) as driver:
        prompt = user("THINK RUN sleep 0.2; echo one ;; RUN echo two THEN FAST 2", PIXEL)
        events = await exact_turn(driver, model, prompt)
        second = await exact_turn(driver, model, "USAGE 1000")

    shown = [
        event.text if isinstance(event, Delta) else event.message.role
        for event in of_type(Delta | Said, events)
    ]
    assert shown == [THOUGHT, "assistant", "tool", "tool", "w0 ", "w1 ", "assistant"]
    assert {(m.engine, m.model) for m in said(second)} == {("claude", model.last.model)}
    assert "sonnet" in model.last.model
    assert "Answer like a pirate." in model.last.system
    assert b'"effort":"low"' in model.last.raw
    first_use, use = of_type(Used, events)[-1], of_type(Used, second)[-1]
    assert (use.usage.input_tokens, use.usage.output_tokens, use.context_tokens) == (1000, 10, 1000)
    assert 0 < use.usage.cost < first_use.usage.cost
    assert use.window >= CLAUDE.window("sonnet")
    assert not list(sealed.home.glob(".claude/projects/**/*.jsonl"))


async def test_commands_and_mentions_act_only_when_typed(model, sealed):
    files = {"notes.txt": "PRIVATE", ".claude/commands/greet.md": "Greet $ARGUMENTS"}
    write_files(sealed.project, files)
    async with drive(CLAUDE, sealed) as driver:
        for data in (
            user("/greet Ann", literal=True),
            user("see @notes.txt", literal=True),
            Message("user", (Text("see @notes.txt", "attached.md"), Text("What is this?"))),
            user("/no-such-command"),
        ):
            assert not of_type(CommandRan, await exact_turn(driver, model, data))
        assert b"PRIVATE" not in model.last.raw

        events = await driver.turn("/model sonnet")
        driver.context.pop()
        assert not said(events)
        await driver.turn("/greet Bob")
        (local,) = of_type(CommandRan, driver.events)
        assert local.model == "sonnet"
        assert "Sonnet" in local.output
        assert model.last.texts[-1] == "Greet Bob"
        assert model.last.items == flatten(driver.context[:-1])

        await exact_turn(driver, model, "see @notes.txt")
        assert b"PRIVATE" in model.last.raw

        # Another name for /clear must not leave the engine and the store apart.
        events = await driver.turn("/reset")
        assert [type(event) for event in of_type(CommandRan | Said, events)] == [CommandRan]
        assert events[-1] == Ended(diverged=True)


async def test_a_compaction_is_what_the_model_gets_also_after_a_rebuild(model, sealed):
    async with drive(CLAUDE, sealed, [user("forgotten"), reply("ok")]) as driver:
        await driver.turn("RUN echo hi THEN USAGE 990000")
        events = await exact_turn(driver, model, "THINK more")
        assert len(of_type(Compacted, events)) == 1
        assert Activity("compacting") in events
        assert SUMMARY in model.last.texts[0]
        assert "forgotten" not in model.last.texts
        automatic, source = driver.context[:], wire(model.last)

        events = await driver.turn("/compact")
        assert [type(event) for event in of_type(CommandRan | Compacted | Said, events)] == [
            CommandRan,
            Compacted,
        ]
        manual = driver.context
        # The summary no longer names the session file, so the engine's own copy is out of date.
        assert events[-1] == Ended(diverged=True)
        assert ".jsonl" not in manual[0].text

    async with drive(CLAUDE, sealed, automatic) as driver:
        await exact_turn(driver, model, "next")
        assert wire(model.last)[2 : len(source)] == source[2:]
    async with drive(CLAUDE, sealed, manual) as driver:
        await exact_turn(driver, model, "next")
    assert not model.refusals


async def test_an_older_model_keeps_the_reasoning_that_a_compaction_keeps(model, sealed):
    async with drive(CLAUDE, sealed, [user("old"), reply("ok")], model="claude-opus-4-7") as driver:
        await driver.turn("THINK USAGE 990000")
        assert of_type(Compacted, await exact_turn(driver, model, "more"))
        assert "thinking" in [item.kind for item in model.last.items]


async def test_background_work_starts_a_turn_and_a_subagent_stays_out_of_it(model, sealed):
    task = tool("Agent", description="chore", prompt="WRITE made.txt by-subagent")
    async with drive(CLAUDE, sealed) as driver:
        await driver.send(task)
        # The request may come in the prompt's turn or after it, but always inside some turn.
        while not isinstance(event := (await driver.until(Asked | Ended))[-1], Asked):
            pass
        await driver.answer(event, True)
        while not any("<task-notification>" in message.text for message in driver.context):
            await driver.until(Ended)
        context, source = driver.context[:], wire(model.last)
        await driver.turn("next")

    assert (sealed.project / "made.txt").read_text() == "by-subagent"
    listed = [[job.kind for job in jobs.running] for jobs in of_type(Jobs, driver.events)]
    assert listed == [["agent"], []]
    assert len(of_type(Ended, driver.events)) == len(of_type(Began, driver.events)) + 2
    assert [call.name for message in context for call in message.calls] == ["Agent"]
    assert all(message.synthetic for message in context[1:] if message.role == "user")
    async with drive(CLAUDE, sealed, context) as driver:
        await driver.turn("next")
    assert wire(model.last)[: len(source)] == source


async def test_a_prompt_that_meets_a_turn_begun_by_itself_ends_once_and_asks_for_a_rebuild(
    model, sealed
):
    job = tool("Bash", command="until [ -e go ]; do sleep 0.05; done", run_in_background=True)
    sealed.env["CLAUDE_CODE_MAX_RETRIES"] = "2"
    async with drive(CLAUDE, sealed, permissions="all") as driver:
        await driver.turn(job)
        model.fail_next(500)  # The retry keeps that turn open.
        (sealed.project / "go").touch()
        await driver.until(Began)
        events = await driver.turn("mine")
    assert events[-1] == Ended(diverged=True)
    assert said(events)[-1].text == "echo: mine"
    assert "mine" not in [message.text for message in said(events)]


async def test_an_interrupt_keeps_the_work_and_not_the_engines_marker(model, sealed):
    async with drive(CLAUDE, sealed) as driver:
        await driver.send("RUN echo done THEN HANG")
        while (await driver.until(Delta))[-1].text != "w2 ":
            pass
        assert (await driver.interrupt())[-1].problem is None
    assert [message.text for message in said(driver.events)] == ["", "done", "w0 w1 w2 "]

    async with drive(CLAUDE, sealed) as driver:
        await driver.send("RUN touch never")
        await driver.until(Asked)
        assert (await driver.interrupt())[-1].problem is None
    # Claude Code cannot forget the result that it gives a stopped call, so the history has it too.
    assert [message.role for message in said(driver.events)] == ["assistant", "tool"]
    assert results(driver.events)[0].is_error


async def test_failures_name_their_cause(model, sealed):
    sealed.env["CLAUDE_CODE_MAX_RETRIES"] = "1"
    async with drive(CLAUDE, sealed) as driver:
        events = await driver.turn("FAIL 429")
        assert "retrying" in of_type(Activity, events)[0].text
        for prompt in ("FAIL 401", "FAIL 400 context_length_exceeded"):
            await driver.turn(prompt)
    assert not said(driver.events)
    kinds = [ended.problem.kind for ended in of_type(Ended, driver.events)]
    assert kinds == ["rate_limit", "not_logged_in", "context_too_long"]

    async with drive(CLAUDE, sealed, model="no-such-model") as driver:
        assert (await driver.turn("hello"))[-1].problem.kind == "unknown_model"


async def test_a_death_and_a_missing_flag_are_explained(sealed):
    with pytest.raises(OmniError, match="exited with status") as death:
        async with drive(CLAUDE, sealed, permissions="all") as driver:
            await driver.turn("RUN kill -9 $PPID")
    assert death.value.problem.kind == "engine_died"

    config = EngineConfig(kind="claude", command=("claude", "--from-the-future"))
    with pytest.raises(OmniError, match="lacks --from-the-future") as refusal:
        async with drive(CLAUDE, sealed, config=config):
            pass
    assert CLAUDE.tested_version in refusal.value.problem.hint


async def test_health_gives_the_version_and_the_login(model, sealed):
    launch = launch_for(CLAUDE, sealed)
    health = await CLAUDE.health(launch)
    assert (health.version, health.logged_in, health.fix) == (CLAUDE.tested_version, True, None)

    keyless = {name: value for name, value in sealed.env.items() if name != "ANTHROPIC_API_KEY"}
    health = await CLAUDE.health(replace(launch, env=keyless))
    assert health.logged_in is False
    assert "login" in health.fix
    assert not model.everything
