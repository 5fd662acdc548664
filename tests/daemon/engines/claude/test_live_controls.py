"""Interrupts, rewinds and changes of settings on the real CLI, which all keep its process."""

import psutil
import pytest
import trio
from msgspec.structs import replace

from omni_daemon.engines.base import Target
from omni_daemon.engines.claude import turns
from omni_daemon.engines.claude.settings import permission_mode
from omni_daemon.engines.events import Asked, Delta, Ended, Jobs, OwnMode, Said
from omni_daemon.history.changes import edited, unbound
from omni_protocol.messages import Opaque, ToolCall
from tests.support.claude import (
    CLAUDE,
    PIXEL,
    exact_turn,
    reload,
    reply,
    result,
    tool,
    user,
    wire,
    write_files,
)
from tests.support.driver import drive, launch_for, of_type
from tests.support.hooks import adding, install

EARLIER = [user("one"), reply("1"), user("two"), reply("2")]


async def assert_a_new_engine_continues(model, sealed, context, **launch):
    """The last request must be the start of a new engine's, so that the provider's cache hits."""
    source = wire(model.last)
    async with drive(CLAUDE, sealed, context, **launch) as driver:
        await exact_turn(driver, model, "again")
    assert wire(model.last)[2 : len(source)] == source[2:]


async def test_an_interrupted_reply_leaves_exactly_what_was_reported(model, sealed):
    async with drive(CLAUDE, sealed, EARLIER) as driver:
        await driver.send("THINK HANG")
        while (await driver.until(Delta))[-1].text != "w2 ":
            pass
        assert (await driver.interrupt())[-1] == Ended(sound=True)
        assert await reload(driver, driver.context)
        await exact_turn(driver, model, "next")
        assert b"[Request interrupted" not in model.last.raw
    await assert_a_new_engine_continues(model, sealed, driver.context)


async def test_an_interrupt_ends_the_foreground_command(model, sealed):
    pid = sealed.project / "pid"
    async with drive(CLAUDE, sealed, permissions="all") as driver:
        await driver.send("RUN echo $$ > new; mv new pid; sleep 600; true")
        await driver.until(Said)
        while not pid.exists():
            await trio.sleep(0.02)
        command = psutil.Process(int(pid.read_text()))
        assert (await driver.interrupt())[-1] == Ended(sound=True)
        await trio.to_thread.run_sync(command.wait, 5)
        assert driver.context[-1].result.is_error
        assert await reload(driver, driver.context)
        await exact_turn(driver, model, "next")


async def test_a_prompt_that_is_interrupted_at_once_stays_in_the_history(model, sealed):
    async with drive(CLAUDE, sealed, EARLIER) as driver:
        for _ in range(2):
            await driver.send("HANG")
            assert (await driver.interrupt())[-1] == Ended(sound=True)
            assert await reload(driver, driver.context)
            await exact_turn(driver, model, "next")


async def test_it_goes_on_after_a_limit_but_not_after_a_refused_login(model, sealed):
    async with drive(CLAUDE, sealed, EARLIER) as driver:
        model.fail_next(429)
        assert (await driver.turn("hello"))[-1].sound
        prompt = driver.context[-1]
        assert await reload(driver, EARLIER)
        await exact_turn(driver, model, prompt)
        assert not (await driver.turn("FAIL 401"))[-1].sound


async def test_it_stops_waiting_for_a_distant_retry_and_goes_on(model, sealed, monkeypatch):
    monkeypatch.setattr(turns, "RETRY_SECONDS", 0)
    sealed.env["CLAUDE_CODE_MAX_RETRIES"] = "4"
    async with drive(CLAUDE, sealed, EARLIER) as driver:
        assert (await driver.turn("FAIL 429"))[-1].sound
        assert await reload(driver, driver.context)
        await exact_turn(driver, model, "next")
    assert len(model.requests) == 2


async def test_it_rewinds_live_and_loaded_turns(model, sealed):
    async with drive(CLAUDE, sealed, EARLIER) as driver:
        await exact_turn(driver, model, "RUN echo three")
        first = wire(model.requests[0])
        for kept in (EARLIER, EARLIER[:2], []):
            assert await reload(driver, kept)
            await exact_turn(driver, model, "RUN echo three")
            if kept is EARLIER:
                assert wire(model.requests[-2]) == first
    await assert_a_new_engine_continues(model, sealed, driver.context)


async def test_an_edited_tail_is_fed_as_text_without_calling_the_model(model, sealed):
    write_files(sealed.project, {"notes.txt": "PRIVATE"})
    calls = [ToolCall(name, "Bash", {"command": "ls"}) for name in ("first", "second")]
    tail = [user("/clear @notes.txt"), reply("So", *calls), result("first", "long " * 20_000)]
    tail += [result("second", "short"), reply("done"), user("notice", synthetic=True)]
    async with drive(CLAUDE, sealed, EARLIER) as driver:
        await exact_turn(driver, model, "three")
        changed = edited(unbound(driver.context[-1]), "not so", "assistant")
        assert await reload(driver, [*driver.context[:-1], changed, *tail])
        assert len(model.everything) == 1
        await exact_turn(driver, model, "four")
        assert b"PRIVATE" not in model.last.raw
    await assert_a_new_engine_continues(model, sealed, driver.context)


def add_hooks(sealed, *events):
    install(sealed, "claude", {event: adding(event) for event in events})


async def test_images_are_fed_as_a_new_engine_would_send_them(model, sealed):
    call = ToolCall("shot", "Read", {"file_path": "shot.png"})
    async with drive(CLAUDE, sealed, EARLIER) as driver:
        await exact_turn(driver, model, user("look", PIXEL))
        tail = [*map(unbound, driver.context[4:]), user("more")]
        tail += [reply(call), result("shot", PIXEL), reply("seen")]
        assert await reload(driver, [*EARLIER[:2], *tail])
        await exact_turn(driver, model, "next")
        assert model.last.raw.count(b"[Image: source") == 1
    await assert_a_new_engine_continues(model, sealed, driver.context)


async def test_an_edited_reply_leaves_the_context_of_hooks_before_it_in_place(model, sealed):
    add_hooks(sealed, "UserPromptSubmit", "PostToolUse")
    async with drive(CLAUDE, sealed, permissions="all") as driver:
        await exact_turn(driver, model, "THINK RUN echo one THEN RUN echo two")
        changed = edited(driver.context[-1], "not so", "assistant")
        assert await reload(driver, [*driver.context[:-1], changed])
        await exact_turn(driver, model, "next")
        assert model.last.raw.count(b"context: xyzPostToolUse") == 1
    await assert_a_new_engine_continues(model, sealed, driver.context, permissions="all")


async def test_a_running_subagent_lives_through_a_redo_of_hooks_context_and_a_file(model, sealed):
    add_hooks(sealed, "UserPromptSubmit", "PreToolUse")
    write_files(sealed.project, {"notes.txt": "NOTED"})
    agent = tool("Agent", description="chore", prompt="HANG", run_in_background=True)
    async with drive(CLAUDE, sealed, permissions="all") as driver:
        await driver.turn(agent)
        before = driver.context[:]
        await driver.turn("@notes.txt\nRUN echo one")
        whole, sent = driver.context[:], model.last.raw
        assert await reload(driver, before) and await reload(driver, whole)
        await driver.turn("next")
        assert [len(jobs.running) for jobs in of_type(Jobs, driver.events)] == [1]
    assert not model.refusals and b"NOTED" in model.last.raw
    for word, new in ((b"xyzUserPromptSubmit", 1), (b"xyzPreToolUse", 0)):
        assert model.last.raw.count(word) == sent.count(word) + new


async def test_a_change_of_model_needs_no_rewind_for_the_reasoning_that_it_drops(model, sealed):
    async with drive(CLAUDE, sealed, model="sonnet") as driver:
        await exact_turn(driver, model, "THINK")
        whole = driver.context[:]
        for name, thoughts in (("opus", 0), ("sonnet", 1)):
            assert await driver.engine.configure(launch_for(CLAUDE, sealed, model=name))
            driver.context = list(CLAUDE.adapt(whole, Target(model=name)).messages)
            assert await driver.engine.reload(tuple(driver.context))
            await exact_turn(driver, model, "next")
            assert [item.kind for item in model.last.items].count("thinking") == thoughts


async def test_it_asks_to_be_replaced_for_what_it_cannot_take_exactly_or_quickly(sealed):
    async with drive(CLAUDE, sealed, EARLIER) as driver:
        added = {"type": "hook_additional_context", "content": ["Mind the gap."]}
        hooked = Opaque({"line": {"type": "attachment", "uuid": "a", "attachment": added}})
        assert not await reload(driver, [*EARLIER, user("look"), reply(hooked, "ok")])
        assert not await reload(driver, [each(str(n)) for n in range(99) for each in (user, reply)])


async def test_a_rewind_does_not_let_the_model_overwrite_what_it_has_not_seen(model, sealed):
    names = ("changed", "untouched", "unread")
    write_files(sealed.project, dict.fromkeys(names, "old\n"))
    read = {name: tool("Read", file_path=str(sealed.project / name)) for name in names}
    async with drive(CLAUDE, sealed, permissions="edits") as driver:
        await exact_turn(driver, model, f"{read['changed']} ;; {read['untouched']}")
        kept = driver.context[:]
        write_files(sealed.project, {"changed": "mine\n", "untouched": "old\n"})
        await exact_turn(driver, model, " ;; ".join(read.values()))
        assert await reload(driver, kept)
        await exact_turn(driver, model, " ;; ".join(f"WRITE {name} new" for name in names))
        texts = [(sealed.project / name).read_text() for name in names]
        assert texts == ["mine\n", "new", "old\n"]
        await exact_turn(driver, model, f"{read['changed']} THEN WRITE changed new")
    assert (sealed.project / "changed").read_text() == "new"


async def test_model_and_effort_change_without_a_trace_in_the_history(model, sealed):
    async with drive(CLAUDE, sealed, model="sonnet", thinking="high") as driver:
        await exact_turn(driver, model, "THINK")
        before = wire(model.last)
        launch = launch_for(CLAUDE, sealed, model="sonnet", thinking="low")
        assert await driver.engine.configure(launch)
        await exact_turn(driver, model, "lower")
        assert model.last.body["output_config"]["effort"] == "low"
        assert wire(model.last)[: len(before)] == before

        assert await driver.engine.configure(replace(launch, model=None))
        await driver.turn("other")
        assert "opus" in model.last.model
        assert b"Set model to" not in model.last.raw
        assert model.last.texts == ["THINK", "echo: THINK", "lower", "echo: lower", "other"]


async def test_reasoning_is_fed_only_at_the_effort_that_it_was_made_with(model, sealed):
    async with drive(CLAUDE, sealed, thinking="high") as driver:
        await exact_turn(driver, model, "one")
        await exact_turn(driver, model, "THINK")
        whole = driver.context[:]
        for level, is_fed in (("high", True), ("low", False)):
            assert await reload(driver, whole[:2])
            assert await driver.engine.configure(launch_for(CLAUDE, sealed, thinking=level))
            assert await reload(driver, whole) == is_fed


async def test_the_mode_changes_except_to_and_from_read_only(model, sealed):
    launch = launch_for(CLAUDE, sealed)
    async with drive(CLAUDE, sealed) as driver:
        for mode, asks in (("edits", 1), ("all", 0), ("ask", 2)):
            assert await driver.engine.configure(replace(launch, permissions=mode))
            events = await exact_turn(driver, model, f"WRITE {mode} x THEN RUN python3 -c 1", True)
            assert len(of_type(Asked, events)) == asks
        assert not await driver.engine.configure(replace(launch, permissions="read-only"))


@pytest.mark.parametrize("mode", ["edits", "all"])
async def test_plan_mode_holds_until_the_model_leaves_it(model, sealed, mode):
    async with drive(CLAUDE, sealed, permissions=mode) as driver:
        await exact_turn(driver, model, f"{tool('EnterPlanMode')} THEN WRITE early x", False)
        launch = launch_for(CLAUDE, sealed, permissions=mode, thinking="low")
        assert await driver.engine.configure(launch)
        await exact_turn(driver, model, "WRITE early x", False)
        await exact_turn(driver, model, f"{tool('ExitPlanMode')} THEN WRITE late x", True)
    assert [file.name for file in sealed.project.iterdir()] == ["late"]


async def test_the_users_default_mode_holds_under_ask(model, sealed):
    settings = {"permissions": {"defaultMode": "acceptEdits"}}
    write_files(sealed.home, {".claude/settings.json": settings})
    async with drive(CLAUDE, sealed) as driver:
        await exact_turn(driver, model, "WRITE first x")
        for mode in ("all", "ask"):
            assert await driver.engine.configure(launch_for(CLAUDE, sealed, permissions=mode))
        await exact_turn(driver, model, "WRITE second x")
    assert [each.permissions for each in of_type(OwnMode, driver.events)] == [
        "edits",
        None,
        "edits",
    ]
    assert {file.name for file in sealed.project.iterdir()} == {"first", "second"}


def test_a_default_mode_that_refuses_root_is_not_taken(sealed, monkeypatch):
    own = {"permissions": {"defaultMode": "bypassPermissions"}}
    write_files(sealed.home, {".claude/settings.json": own})
    for uid, mode in ((0, "default"), (1000, None)):
        monkeypatch.setattr("os.getuid", lambda uid=uid: uid)
        assert permission_mode(launch_for(CLAUDE, sealed)) == mode


async def test_a_start_hook_runs_once_in_a_new_session_and_after_a_clear(model, sealed):
    hook = {"type": "command", "command": "echo x >> runs; echo RUN-$(wc -l < runs)"}
    hooks = {"SessionStart": [{"matcher": "startup|clear|compact", "hooks": [hook]}]}
    write_files(sealed.home, {".claude/settings.json": {"hooks": hooks}})
    async with drive(CLAUDE, sealed) as driver:
        await exact_turn(driver, model, "undone")
        assert await reload(driver, [])
        await exact_turn(driver, model, "one")
        assert model.last.raw.count(b"startup hook success: RUN-1") == 1

        assert await driver.engine.clear()
        driver.context = []
        await exact_turn(driver, model, "two")
        assert model.last.raw.count(b"clear hook success: RUN-2") == 1
        assert b"RUN-1" not in model.last.raw
        assert b"<command-name>/clear" not in model.last.raw
    await assert_a_new_engine_continues(model, sealed, driver.context)
    assert (sealed.project / "runs").read_text() == "x\nx\n"
    assert not list(sealed.home.glob(".claude/projects/**/*.jsonl"))
