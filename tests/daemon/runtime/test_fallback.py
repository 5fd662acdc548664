"""`on_limit`: moving to another engine and waiting for a reset, by a clock that the test sets."""

import json
import os
import time
from types import SimpleNamespace

import pytest
import trio

from omni_daemon.engines.base import Health, Supplied
from omni_daemon.engines.events import Delta, Ended, Planning, Said
from omni_daemon.runtime.turn import fallback, turn
from omni_daemon.store import turns
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Message, Text
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.race import Race
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.retry import Retry
from omni_protocol.requests.send import Send
from omni_protocol.requests.set import Set
from omni_protocol.requests.show import Show
from omni_protocol.requests.undo import Undo
from omni_protocol.settings import Settings
from tests.support.in_process import FakeAdapter, eventually
from tests.support.repository import Repository

HOUR = 3600
ENV = {"PATH": os.defpath}
LOCAL = '[engines.local]\nkind = "chat"\nmodel = "small"'
GO_ON = "Continue from where you stopped."


@pytest.fixture
def clock(monkeypatch):
    """Only the wall clock moves, as it does while a machine is suspended."""
    clock = SimpleNamespace(now=time.time())
    monkeypatch.setattr(fallback, "time", SimpleNamespace(time=lambda: clock.now))
    monkeypatch.setattr(fallback, "_GLANCE_SECONDS", 0.002)
    return clock


@pytest.fixture
def told(monkeypatch):
    told = []
    monkeypatch.setattr(turn, "notify", lambda *given: told.append(given[-1]))
    return told


async def begin(run, *steps, text="one", tables="", timeout=None, env=None, **settings):
    run.configure(f"on_limit = {json.dumps(steps)}\nstart_ahead = false\n{tables}")
    settings = Settings(**{"engine": "claude"} | settings)
    request = Send(text=text, new=True, settings=settings, timeout=timeout)
    run.id = (await run.call(request, env)).session.id
    return await run.prompted(text)


async def send(run, text, **fields):
    return await run.call(Send(text=text, session=run.id, **fields))


async def limit(engine, resets_at=None):
    await engine.emit(Ended(Problem("rate_limit", "Later.", resets_at=resets_at), sound=True))
    await eventually(lambda: not engine.is_open)


async def waiting(run):
    await eventually(lambda: run.session.resets_at)
    assert run.session.status == "running"


async def notes(run):
    shown = await run.call(Show(session=run.id, last=None))
    return "\n".join(note.text for note in shown.notes)


async def test_a_turn_moves_and_its_queue_follows(run, told):
    first = await begin(run, "claude", "codex")
    await send(run, "two")
    await limit(first)
    second = await run.prompted("one")
    assert (second.launch.name, second.memory) == ("codex", ["one"])
    await second.reply("1")
    assert await run.prompted("two") is second
    assert "Moved from claude to codex." in await notes(run)
    assert told == ["moved to codex at a usage limit", "finished"]


async def test_work_before_a_move_is_kept_and_undone_with_the_turn(run):
    first = await begin(run, "codex")
    await first.call_tool()
    await first.end_tool()
    await first.emit(Delta("text", "half"))
    await limit(first)
    second = await run.prompted(GO_ON)
    assert second.memory == ["one", "", "output", "half", GO_ON]
    await second.reply("1")
    await run.rest()
    await run.call(Undo(session=run.id))
    assert await run.texts() == []


async def test_a_wait_ends_by_the_wall_clock(run, clock, told):
    first = await begin(run, "wait")
    await limit(first, reset := clock.now + HOUR)
    await waiting(run)
    assert "waits for claude's usage limit" in (await send(run, "two")).notices[0]
    clock.now = reset - 1
    await trio.sleep(0.02)
    assert (run.session.resets_at, len(run.engines)) == (reset, 1)
    clock.now = reset + 1
    await (await run.prompted("one")).reply("1")
    assert (await run.prompted("two")).memory == ["one", "1", "two"]
    assert run.session.resets_at is None
    assert told[0].startswith("waits for claude, whose usage limit resets")


async def test_it_waits_for_the_engine_that_resets_first_with_its_model(run, clock):
    await limit(await begin(run, "local", "wait", tables=LOCAL, model="opus"), clock.now + HOUR)
    second = await run.prompted("one")
    assert second.launch.model == "small"
    await limit(second, clock.now + 9 * HOUR)
    await waiting(run)
    clock.now += HOUR + 1
    third = await run.prompted("one")
    assert (third.launch.name, third.launch.model) == ("claude", "opus")
    await limit(third, clock.now + HOUR)
    await waiting(run)  # The other engine's limit still holds, so it is not tried.
    assert len(run.engines) == 3


async def test_a_limit_that_never_ends_ends_the_turn(run, clock):
    await begin(run, "codex", "claude", "wait")
    await send(run, "two")
    while run.live.turn:
        if (engine := run.engines[-1]).is_open and engine.prompts:
            await limit(engine, clock.now - 5)
        clock.now += 1000
        await trio.sleep(0.002)
    assert len(run.engines) == 8
    assert (run.session.status, run.session.held) == ("failed", 1)
    assert "outlasted 3 waits" in await notes(run)


async def test_a_turn_that_gets_further_may_wait_again(run, clock):
    engine = await begin(run, "wait")
    for _ in range(4):
        await engine.emit(Said(Message("assistant", (Text("a step"),))))
        await limit(engine, clock.now + HOUR)
        await waiting(run)
        clock.now += HOUR + 1
        engine = await run.prompted(GO_ON)


@pytest.mark.parametrize(
    ("seconds", "timeout", "why"), [(None, None, "not known"), (HOUR, 600, "time limit")]
)
async def test_a_pointless_wait_is_not_begun(run, clock, seconds, timeout, why):
    reset = seconds and clock.now + seconds
    await limit(await begin(run, "wait", timeout=timeout), reset)
    await run.rest()
    assert (run.session.problem.kind, run.session.resets_at) == ("rate_limit", reset)
    assert why in await notes(run)


async def test_an_interrupt_ends_a_wait_and_holds_the_queue(run, clock):
    await limit(await begin(run, "wait"), reset := clock.now + HOUR)
    await waiting(run)
    await send(run, "two")
    session = (await run.call(Interrupt(session=run.id))).session
    assert (session.status, session.held, session.resets_at) == ("stopped", 1, reset)
    accepted = await send(run, "three")
    assert accepted.notices[0].startswith("This message goes first. Queued messages on hold: 1")
    assert accepted.session.resets_at is None


async def test_a_new_daemon_holds_the_wait_and_knows_the_reset(run, clock):
    await limit(await begin(run, "wait"), reset := clock.now + HOUR)
    await waiting(run)
    await send(run, "two")
    await run.daemon.update(run.id, turns.recover)
    assert (run.session.status, run.session.held, run.session.resets_at) == ("stopped", 1, reset)


@pytest.mark.parametrize(("kind", "engine"), [(Retry, None), (Retry, "codex"), (Set, "codex")])
async def test_the_user_ends_a_wait_within_the_turn(run, clock, kind, engine):
    await limit(await begin(run, "wait"), clock.now + HOUR)
    await waiting(run)
    turn_id = run.session.turn
    await run.call(kind(session=run.id, settings=Settings(engine=engine)), {"KEY": "new"})
    launch = (await run.prompted("one")).launch
    assert (launch.name, run.session.turn) == (engine or "claude", turn_id)
    assert ("KEY" in launch.env) == (kind is Retry)
    with pytest.raises(OmniError, match="A turn is running"):
        await run.call(Retry(session=run.id))


async def test_a_retry_limits_the_time_of_a_waiting_turn(run, clock):
    await limit(await begin(run, "wait"), clock.now + HOUR)
    await waiting(run)
    await run.call(Retry(session=run.id, timeout=0.01))
    await run.rest()
    assert "its time limit" in await notes(run)


async def test_a_steer_and_a_mode_from_the_wait_reach_the_engine(run, clock):
    await limit(await begin(run, "wait", permissions="all"), clock.now + HOUR)
    await waiting(run)
    await send(run, "but gently", steer=True)
    await run.set_mode("ask")
    assert run.session.resets_at
    clock.now += 2 * HOUR
    engine = await run.prompted("but gently")
    assert (engine.memory, engine.launch.permissions) == (["one", "but gently"], "ask")


async def test_an_engine_without_a_login_is_passed_over(run, monkeypatch):
    async def health(self, launch):
        return Health(logged_in=False if launch.name == "codex" else None)

    monkeypatch.setattr(FakeAdapter, "health", health)
    await limit(await begin(run, "codex", "gemini"))
    second = await run.prompted("one")
    assert second.launch.name == "gemini"
    await second.emit(Ended(Problem("not_logged_in", "No key.")))
    await run.rest()
    assert (run.session.engine, run.session.problem.kind) == ("claude", "rate_limit")
    assert "codex: It is not logged in." in await notes(run)
    assert "gemini: No key." in await notes(run)


async def test_a_move_drops_grants_and_takes_no_wider_mode(run, monkeypatch):
    monkeypatch.setattr(FakeAdapter, "permission_modes", ("ask", "edits", "auto", "all"))
    first = await begin(run, "codex", permissions="auto")
    await run.daemon.update(run.id, lambda writer: writer.record.grants.append("Bash"))
    monkeypatch.setattr(FakeAdapter, "permission_modes", ("ask", "edits", "all"))
    await limit(first)
    second = await run.prompted("one")
    assert (second.launch.permissions, second.grants) == ("edits", [])
    assert "no longer counts" in await notes(run)


async def test_a_plan_that_the_model_began_still_needs_approval(run):
    first = await begin(run, "codex", permissions="edits")
    await first.emit(Planning(True))
    await limit(first)
    assert (await run.prompted("one")).launch.permissions == "plan"
    assert run.session.after_plan == "edits"


async def test_a_move_trusts_no_folder(run, monkeypatch):
    hook = Supplied(".codex/hooks.json", "a hook")
    first = await begin(run, "codex")
    monkeypatch.setattr(
        FakeAdapter, "supplied", lambda self, launch: [hook][: launch.name == "codex"]
    )
    await limit(first)
    await run.rest()
    assert len(run.engines) == 1 and "have not trusted" in await notes(run)


HOOK = '{"hooks": {"PreToolUse": [{"hooks": [{"command": "guard"}]}]}}'
SKIP = "[engines.codex]\nskip_tool_hooks = true"
LOOSE = '{"permissions": {"defaultMode": "bypassPermissions"}}'


@pytest.mark.parametrize(
    ("old", "new", "file", "text", "tables", "moves"),
    [
        ("claude", "codex", ".claude/settings.json", HOOK, "", False),
        ("claude", "codex", ".claude/settings.json", HOOK, SKIP, True),
        ("claude", "codex", ".claude/settings.json", HOOK.replace("PreToolUse", "Stop"), "", True),
        ("claude", "pi", ".claude/settings.json", '{"permissions": {"deny": ["Bash"]}}', "", False),
        ("claude", "pi", ".claude/settings.json", '{"permissions": {"deny": []}}', "", True),
        ("codex", "pi", ".codex/rules/a.rules", 'prefix_rule(decision="forbidden")', "", False),
        ("gemini", "pi", ".gemini/policies/a.toml", 'decision = "deny"', "", False),
        ("opencode", "pi", ".config/opencode/opencode.json", '{"bash": "deny"}', "", False),
        ("pi", "codex", ".pi/agent/extensions/a.ts", 'pi.on("tool_call", guard)', "", False),
        ("codex", "claude", ".claude/settings.json", LOOSE, "", False),
        ("pi", "codex", ".codex/config.toml", 'sandbox_mode = "danger-full-access"', SKIP, False),
        ("pi", "codex", ".codex/config.toml", 'sandbox_mode = "read-only"', "", True),
        ("pi", "acp", "nothing", "", '[engines.acp]\ncommand = ["/bin/sh"]', False),
    ],
)
async def test_a_move_escapes_no_guard(run, tmp_path, old, new, file, text, tables, moves):
    (path := tmp_path / "home" / file).parent.mkdir(parents=True)
    path.write_text(text)
    await limit(await begin(run, new, engine=old, tables=tables, env={"HOME": f"{tmp_path}/home"}))
    await eventually(lambda: run.engines[1:] or not run.live.turn)
    assert run.session.engine == (new if moves else old), await notes(run)
    assert moves or str(path) in await notes(run) or "as much as" in await notes(run)


async def test_an_attempt_waits_and_keeps_its_engine(run, clock):
    run.configure('on_limit = ["codex", "wait"]')
    both = [Settings(engine=name, permissions="read-only") for name in ("claude", "gemini")]
    run.id = (await run.call(Race(attempts=both, send=Send(text="one", new=True))))[0].session.id
    [first] = await eventually(
        lambda: [each for each in run.engines if each.prompts and each.launch.name == "claude"]
    )
    await limit(first, clock.now + HOUR)
    await waiting(run)
    assert run.session.engine == "claude"


async def test_a_replay_goes_on_with_the_next_engine(run):
    await (await begin(run, "codex")).reply("1")
    await send(run, "two")
    await (await run.prompted("two")).reply("2")
    await run.rest()
    rerun = Rerun(session=run.id, message="0", text="uno", replay=True)
    run.id = (await run.call(rerun)).session.id
    await limit(await run.prompted("uno"))
    await (second := await run.prompted("uno")).reply("un")
    await eventually(lambda: second.memory == ["uno", "un", "two"])


async def test_an_edit_during_a_wait_is_not_the_turns(run, clock, tmp_path):
    (folder := tmp_path / "project").mkdir()
    repo = Repository(folder, tmp_path).init()
    await limit(await begin(run, "wait", cwd=str(folder), env=ENV), clock.now + HOUR)
    await waiting(run)
    repo.write({"mine": "a person's"})
    clock.now += 2 * HOUR
    engine = await run.prompted("one")
    await engine.call_tool()
    repo.write({"its": "the agent's"})
    await engine.end_tool()
    await engine.reply("1")
    await run.rest()
    assert (await notes(run)).endswith("Files changed: its (added)")


async def test_an_unknown_step_is_refused_at_once(run):
    with pytest.raises(OmniError, match="`on_limit` has 'codx'"):
        await begin(run, "codx")


async def test_a_later_turn_goes_back_to_the_users_engine_and_keeps_its_guards(run, tmp_path):
    (path := tmp_path / "home/.claude/settings.json").parent.mkdir(parents=True)
    path.write_text(HOOK)
    env = {"HOME": f"{tmp_path}/home"}
    await limit(await begin(run, "codex", "gemini", tables=SKIP, env=env, model="opus"))
    await (await run.prompted("one")).reply("1")
    await run.call(Send(text="two", session=run.id), env)
    await limit(await run.prompted("two"))
    back = await run.prompted("two")
    assert (back.launch.name, back.launch.model) == ("claude", "opus")
    await limit(back)
    await run.rest()
    assert "Not going on with gemini: A hook" in await notes(run)


async def test_an_engine_that_refuses_the_history_gives_way_to_the_wait(run, clock):
    await limit(await begin(run, "codex", "wait"), clock.now + HOUR)
    await (await run.prompted("one")).emit(Ended(Problem("context_too_long", "Too long.")))
    await waiting(run)
    assert run.session.engine == "claude"
