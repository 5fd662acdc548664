"""Windows that engines report, and requests that providers refuse."""

import pytest
import trio

from omni_daemon.engines.base import Remedy
from omni_daemon.engines.events import Ended, Said
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Attachment, Message, Text, ToolCall, ToolResult
from omni_protocol.requests.ask import Ask
from omni_protocol.requests.context import GetContext
from omni_protocol.requests.new import New
from omni_protocol.requests.show import Show
from omni_protocol.settings import Settings
from omni_protocol.views import Window
from tests.support.in_process import FakeAdapter, FakeEngine, eventually

TOO_LONG = Problem("context_too_long", "prompt is too long: 4000 tokens > 2000 maximum")
PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "YPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)


@pytest.fixture
def report(monkeypatch):
    def report(reserved=0, **sizes):
        async def window(engine):
            return Window(reserved=reserved, **sizes)

        monkeypatch.setattr(FakeEngine, "window", window)

    return report


async def fill(run):
    """Has ten turns of 400 tokens each."""
    for number in range(10):
        await run.turn(f"t{number} {'x' * 790}")


async def refuse(run, engine, problem):
    """Returns the engine that is given the next request."""
    await engine.emit(Ended(problem))
    return await eventually(lambda: run.engines[-1].prompts and other(run.engines[-1], engine))


def other(found, engine):
    return found if found is not engine else None


async def context(run):
    return await run.call(GetContext(session=run.id))


async def context_texts(run):
    return [message.text for message in (await context(run)).messages]


async def note_kinds(run):
    return [note.kind for note in (await run.call(Show(session=run.id))).notes]


async def test_a_window_that_is_smaller_than_assumed_cuts_the_very_next_request(run, report):
    await fill(run)
    report(tokens=2000)
    engine = await run.turn("next")
    assert engine.memory == await context_texts(run)
    assert engine.memory[0].startswith("t0") and len(engine.memory) < 12


async def test_a_window_that_is_larger_than_assumed_leaves_no_cut(run, report, monkeypatch):
    await fill(run)
    await run.live.engine.release()
    monkeypatch.setattr(FakeAdapter, "window", lambda adapter, model: 2000)
    report(tokens=100_000)
    assert len((await run.turn("next")).memory) == 22
    assert await note_kinds(run) == []


@pytest.mark.parametrize("reserved", [0, None])
async def test_an_engine_gets_the_chance_to_compact(run, report, reserved):
    report(tokens=4500, compacts_at=4200, reserved=reserved)
    await fill(run)
    assert len((await run.turn("next")).memory) == 22


async def test_a_session_shows_the_size_at_which_its_engine_compacts(run, report):
    report(tokens=4500, compacts_at=3000)
    await run.turn("one")
    assert (run.session.window, (await context(run)).window) == (3000, 4500)


async def test_a_window_is_remembered_for_sessions_that_have_had_no_turn(run, report):
    report(tokens=4500)
    await run.turn("one")
    run.id = (await run.call(New(settings=Settings(engine="demo")))).session.id
    assert (await context(run)).window == 4500


async def test_a_prompt_that_a_server_would_cut_silently_is_not_sent(run, report):
    report(tokens=1000, enforced=True)
    await run.send("x" * 8000)
    await run.rest()
    assert "Your message alone is too large" in run.session.problem.hint
    assert not any(engine.prompts for engine in run.engines)


async def test_an_overflow_is_cut_and_tried_again_and_stays_cut(run):
    await fill(run)
    engine = await refuse(run, await run.begin("next"), TOO_LONG)
    await engine.reply("done")
    await run.rest()
    assert len(sent := engine.memory) < 12
    assert (sent, run.session.message_count) == (await context_texts(run), 22)
    await run.live.engine.release()
    assert (await run.turn("more")).memory[:-2] == sent


async def test_a_session_shows_the_window_that_a_refusal_named(run):
    await fill(run)
    await (await refuse(run, await run.begin("next"), TOO_LONG)).reply("done")
    await run.rest()
    assert run.session.window == (await context(run)).window == 2000


@pytest.mark.parametrize(("enforced", "window"), [(False, 2000), (True, 100_000)])
async def test_only_the_server_can_overrule_its_refusal(run, report, enforced, window):
    await fill(run)
    await (await refuse(run, await run.begin("next"), TOO_LONG)).reply("done")
    await run.rest()
    report(tokens=100_000, enforced=enforced)
    await run.turn("more")
    assert (await context(run)).window == window


async def test_a_second_overflow_ends_the_turn(run):
    await fill(run)
    engine = await refuse(run, await run.begin("next"), TOO_LONG)
    await engine.emit(Ended(TOO_LONG))
    await run.rest()
    assert "cuts more" in run.session.problem.hint


async def test_an_overflow_inside_a_turn_goes_on_with_the_output_trimmed(run):
    engine = await run.begin("read it")
    await engine.emit(Said(Message("assistant", (ToolCall("c", "cat", {}),))))
    await engine.emit(Said(Message("tool", (ToolResult("c", (Text("x" * 16_000),)),))))
    task, _, output, go_on = (await refuse(run, engine, TOO_LONG)).memory
    assert (task, go_on) == ("read it", "Continue from where you stopped.")
    assert "trimmed" in output


async def test_a_refused_attachment_is_left_out_and_stays_in_the_transcript(run):
    engine = await run.begin("look", attachments=[Attachment("image/png", PNG, "a.png")])
    await engine.emit(Ended(Problem("attachment_refused", "No.")))
    await eventually(lambda: "left out: a.png" in "".join(run.engines[-1].prompts))
    (stored,) = (await run.call(Show(session=run.id))).messages
    assert any(isinstance(part, Attachment) for part in stored.parts)


async def test_an_adapters_remedy_reaches_its_engine_and_the_context(run, monkeypatch):
    monkeypatch.setattr(FakeAdapter, "remedy", lambda *_: Remedy("plain", "it is sent plain"))
    engine = await refuse(run, await run.begin("one"), Problem("shape_refused", "No."))
    assert engine.repairs == {"plain"}
    assert (await context(run)).notes[0].text.endswith("so it is sent plain.")


async def test_a_refusal_with_no_repair_suggests_no_plain_retry(run):
    await (await run.begin("one")).emit(Ended(Problem("shape_refused", "No.")))
    await run.rest()
    assert f"`omni retry {run.id}`" not in run.session.problem.hint
    assert "no repair left" in run.session.problem.hint


async def test_an_aside_is_repaired_and_the_session_keeps_the_repair(run):
    await fill(run)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(run.call, Ask(text="why?", session=run.id))
        engine = await refuse(run, await run.prompted("why?"), TOO_LONG)
        await engine.reply("because")
    assert engine.memory[:-2] == await context_texts(run)
    assert await note_kinds(run) == ["repair", "aside"]


async def test_an_aside_is_tried_only_twice(run):
    async def ask():
        with pytest.raises(OmniError, match="too long"):
            await run.call(Ask(text="why?", session=run.id))

    await fill(run)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask)
        engine = await refuse(run, await run.prompted("why?"), TOO_LONG)
        await engine.emit(Ended(TOO_LONG))
