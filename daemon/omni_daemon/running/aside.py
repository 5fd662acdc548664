"""A question put to a throw-away, read-only engine. Its session never hears of it."""

from collections.abc import Callable, Sequence

import trio
from msgspec.structs import replace

from omni_daemon.children import sole_cause
from omni_daemon.engines import events as heard
from omni_daemon.history.context import Link
from omni_daemon.running.core import Core
from omni_daemon.running.setups import Setup
from omni_daemon.running.vigil import Vigil
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Message, Text
from omni_protocol.settings import Answer, Usage

_REFUSAL = Answer(allow=False, reason="This is a read-only aside. Answer from what you know.")


async def ask_aside(
    core: Core,
    setup: Setup,
    links: Sequence[Link],
    question: str,
    on_text: Callable[[str], None] = lambda text: None,
    payer: str | None = None,
) -> str:
    """The whole answer, or an error. The session `payer` is charged in either case."""
    if "read-only" not in setup.adapter.permission_modes:
        message = f"{setup.launch.name} cannot run read-only, which this needs."
        raise OmniError("unsupported", message, "Change the engine with `omni set -e`.")
    setup = replace(setup, launch=replace(setup.launch, permissions="read-only"))
    prompt = Message("user", (Text(question),), literal=True)
    context = await trio.to_thread.run_sync(setup.context, list(links), prompt)
    # Bounded, so that a flood waits for us. The room is for an engine that replies inside `send`.
    inbound, outbound = trio.open_memory_channel[heard.Event](1000)
    hosted = await core.pool.start(setup, inbound.send)
    vigil = Vigil(is_asking=lambda: False)

    async def notice_death() -> None:
        await hosted.gone.wait()
        problem = hosted.problem or Problem("engine_died", "The engine ended.")
        await inbound.send(heard.Ended(problem))

    texts: list[str] = []
    usage = Usage()
    try:
        hosted.load(context)
        engine = await hosted.ready()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(notice_death)
            nursery.start_soon(vigil.keep, lambda notice: None)
            await engine.send(prompt)
            while not isinstance(event := await outbound.receive(), heard.Ended):
                vigil.hear(event)
                match event:
                    case heard.Delta("text", text):
                        on_text(text)
                    case heard.Said(said) if said.role == "assistant" and said.text:
                        texts.append(said.text)
                    case heard.Asked():
                        await engine.answer(event.id, _REFUSAL)
                    case heard.Used():
                        usage += event.usage
            nursery.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise sole_cause(group) from None
    finally:
        hosted.release()
        if payer and usage != Usage():
            await _charge(core, payer, usage)
    if event.problem:
        raise OmniError.of(event.problem)
    answer = "\n\n".join(texts)
    if shortfall := event.shortfall or (not answer.strip() and "The model's reply was empty."):
        raise OmniError("provider", shortfall, "Nothing was changed. Try again, or ask for less.")
    return answer


async def _charge(core: Core, session_id: str, usage: Usage) -> None:
    def add(writer: Writer) -> None:
        writer.session.usage += usage

    # The tokens are spent even if the caller has left.
    with trio.CancelScope(shield=True):
        await core.update(session_id, add)
