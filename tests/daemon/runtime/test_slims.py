"""Automatic slims, and what an agent can unmask."""

import time

import pytest

from omni_daemon.engines.base import Launch
from omni_daemon.engines.common import unmask
from omni_daemon.engines.events import BetweenSteps, Ended, Jobs, Said
from omni_daemon.features.caller import Caller
from omni_daemon.history.masks import ref_of
from omni_daemon.servers.dispatch import dispatch
from omni_daemon.system.config import EngineConfig
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Text, ToolCall, ToolResult
from omni_protocol.requests.context import GetContext
from omni_protocol.requests.edit_history import AdviseSlim, ApplyPlan, Target
from omni_protocol.requests.fork import Fork
from omni_protocol.requests.redact import Redact
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.rewind import Rewind
from omni_protocol.requests.show import Show
from omni_protocol.requests.undo import Undo
from omni_protocol.requests.unmask import Unmask
from omni_protocol.settings import McpServer
from omni_protocol.views import Job
from tests.support.in_process import FakeAdapter

OUTPUT = "".join(f"line {number} — é\n" for number in range(300))


async def work(run, calls, *, ago=0, output=OUTPUT, **fields):
    """Has a turn with so many calls, which ended that many seconds ago. Returns their results."""
    engine = await run.begin(f"{calls} calls", **fields)
    results = await steps(engine, calls, ago=ago, output=output)
    done = Message("assistant", (Text("done"),), engine="demo", time=time.time() - ago)
    await engine.emit(Said(done))
    await engine.emit(Ended())
    await run.rest()
    return results


async def steps(engine, calls, *, ago=0, output=OUTPUT):
    results = []
    said = {"engine": "demo", "time": time.time() - ago}
    for number in range(calls):
        call = ToolCall(f"c{number}", "Bash", {"command": str(number)})
        results.append(Message("tool", (ToolResult(call.id, (Text(output),)),), **said))
        await engine.emit(Said(Message("assistant", (call,), **said)))
        await engine.emit(Said(results[-1]))
    return results


def is_slimmed(engine):
    has_masks = any(text.startswith("[masked") for text in engine.memory)
    assert has_masks == unmask.is_offered(engine.launch)
    return has_masks


async def slim_notes(run):
    shown = await run.call(Show(session=run.id, last=None))
    return [note.text for note in shown.notes if note.kind == "slim"]


async def as_agent(run, message, page=1):
    agent = Caller("agent", owner=run.live.engine.process)
    return await dispatch(run.daemon, agent, Unmask(ref=ref_of(message.id), page=page))


@pytest.mark.parametrize(
    ("setting", "calls", "ago", "is_due"),
    [
        ("", 30, 400, False),
        ('slim = "auto"', 6, 0, False),
        ('slim = "auto"', 6, 400, True),
        ('slim = "auto"', 30, 0, True),
    ],
)
async def test_auto_slims_after_a_pause_or_for_a_large_gain(run, setting, calls, ago, is_due):
    run.configure(setting)
    await work(run, calls, ago=ago)
    advice = await run.call(AdviseSlim(session=run.id))
    assert is_slimmed(await run.turn("next")) == is_due == bool(await slim_notes(run))
    assert bool(advice) == (not setting)


async def test_auto_waits_for_a_job_that_the_agent_would_lose_sight_of(run):
    run.configure('slim = "auto"')
    await work(run, 30, ago=400)
    engine = run.engines[-1]
    await engine.emit(Jobs((Job(id="j1", kind="command", description="serve"),)))
    assert not is_slimmed(await run.turn("next"))
    await engine.emit(Jobs(()))
    assert is_slimmed(await run.turn("later"))


async def test_a_long_turn_pauses_for_a_large_gain_and_goes_on_as_one_turn(run):
    async def stops_after(calls):
        await steps(engine, calls)
        await engine.emit(event := BetweenSteps())
        return event.is_stopping

    run.configure('slim = "auto"')
    engine = await run.begin("a long task")
    turn = run.live.turn
    assert not await stops_after(8) and await stops_after(30)
    await engine.emit(Ended(is_paused=True))
    engine = await run.prompted("Continue from where you stopped.")
    assert is_slimmed(engine) and run.live.turn is turn
    await engine.reply("done")
    assert (await turn.wait()).reply == "done" and len(await slim_notes(run)) == 1
    await run.call(Undo(session=run.id))
    assert not await run.texts()


@pytest.mark.parametrize("in_a_fork", [True, False])
async def test_a_replay_slims_its_own_history_where_the_original_was_slimmed(run, in_a_fork):
    await work(run, 6)
    await run.call(ApplyPlan(target=Target(run.id), plan="slim"))
    await run.turn("next")
    for engine in run.engines:
        engine.prompts.clear()
    if in_a_fork:
        run.id = (await run.call(Rerun(session=run.id, message="0", replay=True))).session.id
    else:
        await run.call(ApplyPlan(target=Target(run.id), plan="replay 0-15"))
    engine = await run.prompted("6 calls")
    first, *_ = await steps(engine, 8)
    await engine.reply("done")
    engine = await run.prompted("next")
    assert is_slimmed(engine) and ref_of(first.id) in engine.memory[2]
    assert len(await slim_notes(run)) == 1


async def masks_in(run, session):
    context = await run.call(GetContext(session=session))
    return sum(message.text.count("[masked") for message in context.messages)


@pytest.mark.parametrize("way", ["rerun", "fork", "rewind"])
async def test_a_slim_holds_at_an_earlier_message_and_spares_the_work_before_that(run, way):
    await work(run, 8)
    await work(run, 8)
    await run.call(ApplyPlan(target=Target(run.id), plan="slim"))
    if way == "rewind":
        await run.call(Rewind(session=run.id, message="18", what="conversation"))
    elif way == "fork":
        run.id = (await run.call(Fork(session=run.id, message="17"))).session.id
    if way == "rerun":
        await run.call(Rerun(session=run.id, message="18", text="again"))
        engine = await run.prompted("again")
    else:
        engine = await run.turn("again")
    assert is_slimmed(engine) and OUTPUT in engine.memory


async def test_a_fork_is_slimmed_no_further_than_the_user_asked(run):
    await work(run, 8, ago=400)
    run.configure('slim = "auto"')
    await work(run, 8)
    assert await masks_in(run, run.id)
    fork = (await run.call(Fork(session=run.id, message="17"))).session.id
    assert not await masks_in(run, fork)
    await run.call(ApplyPlan(target=Target(fork, range="1-2"), plan="slim"))
    shorter = (await run.call(Fork(session=fork, message="16"))).session.id
    assert await masks_in(run, shorter) == 1


async def test_the_ref_of_a_folded_step_gives_its_call_and_its_output(run):
    await work(run, 6)
    await run.call(ApplyPlan(target=Target(run.id), plan="slim"))
    engine = await run.turn("next")
    call = (await run.call(Show(session=run.id, last=None))).messages[3]
    assert f"then Bash 1, ref {ref_of(call.id)}]" in engine.memory[2]
    original = await as_agent(run, call)
    assert original.text == f"Call of Bash\n\ncommand:\n1\n\nOutput of Bash\n\n{OUTPUT}"


async def test_one_undo_takes_back_a_turn_with_its_automatic_slim(run):
    run.configure('slim = "auto"')
    await work(run, 6, ago=400)
    before = await run.call(GetContext(session=run.id))
    await run.turn("next")
    [note] = await slim_notes(run)
    assert note.startswith(f"Slimmed the context from about {before.tokens:,} to ")
    await run.call(Undo(session=run.id))
    assert (await run.call(GetContext(session=run.id))).messages == before.messages
    run.configure("")
    assert not is_slimmed(await run.turn("again"))


async def test_a_history_over_the_window_is_slimmed_for_good_and_not_cut(run, monkeypatch):
    await work(run, 10)
    size = (await run.call(GetContext(session=run.id))).tokens
    monkeypatch.setattr(FakeAdapter, "window", lambda *_: size * 3 // 4)
    await run.live.engine.release()
    preview = await run.call(GetContext(session=run.id))
    engine = await run.turn("next")
    assert is_slimmed(engine) and len(await slim_notes(run)) == 1
    assert engine.memory[:-2] == [message.text for message in preview.messages]
    assert [note.kind for note in preview.notes] == ["slim"]


async def test_an_agent_unmasks_its_own_history_alone_by_pages_and_after_redact(run):
    [other] = await work(run, 1)
    first, *_ = await work(run, 4, output=f"a-secret-word {OUTPUT * 3}{'é' * 9000}", new=True)
    await run.call(ApplyPlan(target=Target(run.id), plan="slim"))
    await run.call(Redact(secret="a-secret-word", erase=True))
    await run.turn("next")
    count = (await as_agent(run, first)).pages
    whole = "".join([(await as_agent(run, first, n)).text for n in range(1, count + 1)])
    assert count > 3 and whole == (await run.texts())[2] and "a-secret-word" not in whole
    with pytest.raises(OmniError, match="last page"):
        await as_agent(run, first, count + 1)
    with pytest.raises(OmniError, match="nothing with the ref"):
        await as_agent(run, other)
    with pytest.raises(OmniError, match="Only an agent"):
        await run.call(Unmask(ref=ref_of(first.id)))


def test_a_read_only_launch_runs_no_server_but_omnis_own():
    own, imitation = unmask.server(), McpServer(unmask.SERVER, "touch")

    def running(*servers, **mode):
        place = {"name": "demo", "config": EngineConfig(), "cwd": "/", "env": {}}
        return unmask.servers_to_run(Launch(**place, mcp_servers=servers, **mode))

    assert running(imitation, own) == (imitation, own)
    assert running(imitation, own, permissions="read-only") == (own,)
    assert running(imitation, permissions="read-only") == running(own, tools=False) == ()
