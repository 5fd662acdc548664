"""Tries each way in which omni changes a running engine, where it would otherwise replace it."""

from collections.abc import Awaitable, Callable

import trio

from omni_daemon.doctor.conversation import REMOVED, Conversation
from omni_protocol.errors import OmniError
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.set import Set
from omni_protocol.settings import Settings

_POLL_SECONDS = 0.02


async def try_all(talk: Conversation, has_jobs: bool) -> dict[str, bool]:
    """Returns whether each control works, by name. Raises if one delivers a wrong history."""
    works = {"jobs": await _can_list_and_stop_a_job(talk)} if has_jobs else {}
    # The change of mode comes last, because the others run commands that it would ask about.
    for name, use in ("soft interrupt", _interrupt), ("reload", _edit), ("configure", _set_mode):
        works[name] = await _keeps_engine(talk, name, use)
    return works


async def _keeps_engine(
    talk: Conversation, name: str, use: Callable[[Conversation], Awaitable[None]]
) -> bool:
    before = talk.live.engine.scratch_folders  # Each process has a folder of its own.
    await use(talk)
    await talk.say("Go on.")
    if fault := await talk.fault():
        raise OmniError("unsupported", f"After a {name}, {fault}.")
    return talk.live.engine.scratch_folders == before


async def _interrupt(talk: Conversation) -> None:
    turn = await talk.begin("HANG")
    while talk.live.turn is turn and not any(turn.streaming):
        await trio.sleep(_POLL_SECONDS)
    await talk.call(Interrupt(session=talk.id))


async def _edit(talk: Conversation) -> None:
    """Rewrites a prompt, keeps the tool call that follows it, and drops the last exchange."""
    prompt = await talk.length()
    await talk.say(f"{REMOVED}\nRUN echo kept")
    end = await talk.length()
    await talk.say(REMOVED)
    plan = f"pick 0-{prompt - 1}\nedit {prompt}\npick {prompt + 1}-{end - 1}"
    await talk.edit(plan, {prompt: "Rewritten."})


async def _set_mode(talk: Conversation) -> None:
    await talk.call(Set(session=talk.id, settings=Settings(permissions="edits")))


async def _can_list_and_stop_a_job(talk: Conversation) -> bool:
    await talk.say("JOB sleep 600")
    try:
        for job in (listed := talk.live.jobs):
            await talk.live.stop_job(job.id)
    except OmniError:
        await talk.live.stop_jobs()
        await talk.say("Start again.")  # The other controls need a running engine.
        return False
    return bool(listed)
