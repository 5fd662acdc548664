import pytest
import trio.testing

from omni_daemon.engines.events import Jobs, Used
from omni_daemon.runtime.pool import pool
from omni_daemon.runtime.pool.process import EngineProcess, EngineState, Purpose
from omni_daemon.runtime.spec import EngineSpec
from omni_protocol.requests.new import New
from omni_protocol.requests.send import Send
from omni_protocol.requests.set import Set
from omni_protocol.settings import Settings, Usage
from omni_protocol.views import Window
from tests.support.in_process import JOB, FakeAdapter, FakeEngine, eventually

PURPOSE = Purpose("next turn", "s")


async def new_session(run):
    run.id = (await run.call(New(settings=Settings(engine="demo")))).session.id


async def test_a_new_session_finds_its_prepared_spare(run):
    await new_session(run)
    [spare] = await eventually(lambda: run.engines)
    assert await run.begin("one") is spare


async def test_a_prepared_spare_is_asked_for_its_window_before_its_turn(run, monkeypatch):
    asked = []

    async def window(engine):
        asked.append(engine)

    monkeypatch.setattr(FakeEngine, "window", window)
    await new_session(run)
    await eventually(lambda: asked)


async def test_no_spare_starts_when_they_are_turned_off(run):
    run.configure("start_ahead = false")
    await new_session(run)
    assert run.daemon.engine_count == 0


async def test_only_two_spares_stay_prepared(run):
    for _ in range(4):
        await new_session(run)
    await eventually(lambda: len(run.engines) == 4 and run.daemon.engine_count == 2)


async def test_a_full_pool_releases_the_engine_that_has_been_idle_longest(run):
    run.configure("max_engines = 2")
    engines = [await run.turn(text, new=True) for text in ("one", "two", "three")]
    assert [engine.is_open for engine in engines] == [False, True, True]


async def test_a_turn_waits_for_an_engine_with_background_work(run):
    run.configure("max_engines = 1")
    busy = await run.turn("one")
    await busy.emit(Jobs((JOB,)))
    await run.send("two", new=True)
    assert run.engines == [busy]
    await busy.emit(Jobs(()))
    assert await run.prompted("two") is not busy


async def test_a_spare_is_claimed_and_then_rests():
    process = EngineProcess(spec=None)
    states = [process.state]
    for step in (
        lambda: process.prepare(None, PURPOSE, None, deadline=1e12),
        lambda: process.claim(None, owner=None),
        lambda: process.rest(deadline=1e12),
        process.release,
    ):
        step()
        states.append(process.state)
    assert [state.name for state in states] == ["BLANK", "PREPARED", "WORKING", "IDLE", "CLOSING"]


async def test_an_engine_that_has_worked_never_becomes_a_spare():
    process = EngineProcess(spec=None)
    process.work()
    with pytest.raises(AssertionError):
        process.prepare(None, PURPOSE, None, deadline=1e12)


async def test_a_closing_engine_cannot_be_put_back_to_work():
    process = EngineProcess(spec=None)
    process.release()
    process.work()
    assert process.state is EngineState.CLOSING


async def test_a_send_to_a_nearly_full_history_derives_its_context_once(run, monkeypatch):
    run.configure("[engines.demo]\ncontext_tokens = 100_000")
    engine = await run.turn("one")
    await run.begin("two")
    await engine.emit(Used(Usage(), context_tokens=80_000))
    await engine.reply("re: two")
    await run.rest()
    derived, context = [], EngineSpec.context
    monkeypatch.setattr(EngineSpec, "context", lambda *all: derived.append(all) or context(*all))
    assert await run.begin("three") is engine
    assert len(derived) == 1


@pytest.fixture
def with_blank_spares(monkeypatch):
    async def window(engine):
        return Window(tokens=500_000)

    monkeypatch.setattr(pool, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(FakeAdapter, "is_inert_until_loaded", lambda *_: True)
    monkeypatch.setattr(FakeAdapter, "account_file", "login")
    monkeypatch.setattr(FakeEngine, "window", window)


@pytest.mark.parametrize(("written", "is_kept"), [("alice", True), ("bruce", False)])
async def test_a_spare_outlives_an_account_file_that_is_written_as_it_was(
    with_blank_spares, run, tmp_path, written, is_kept
):
    (tmp_path / "login").write_text("alice")
    await run.turn("one")
    [spare] = await eventually(lambda: run.engines[1:])
    (tmp_path / "draft").write_text(written)
    (tmp_path / "draft").replace(tmp_path / "login")
    assert (await run.begin("two", new=True) is spare) == is_kept


@pytest.mark.parametrize("change", [None, "settings", "model"])
async def test_a_blank_spare_is_told_the_window_only_if_it_started_alike(
    with_blank_spares, run, tmp_path, change
):
    run.controls.add("configure")
    run.configure("start_ahead = false")
    first = await run.turn("one")
    await trio.testing.wait_all_tasks_blocked()
    if change == "settings":
        (tmp_path / "login").write_text("alice")
    settings = Settings(engine="demo", model="large" if change == "model" else None)
    await run.call(Set(session=run.id, settings=settings))
    assert await run.begin("two") is first
    run.configure("")
    await first.reply("re: two")
    [spare] = await eventually(lambda: run.engines[1:])
    await run.call(Send(text="three", new=True, settings=settings))
    assert await run.prompted("three") is spare
    assert spare.known_window == (None if change else Window(tokens=500_000))
