"""A question put to a throw-away, read-only engine. Its session never hears of it."""

from collections.abc import Awaitable, Callable, Sequence

import trio
from msgspec.structs import replace

from omni_daemon.engines import events as heard
from omni_daemon.history.context import ChainEntry
from omni_daemon.runtime.pool.pool import Pool
from omni_daemon.runtime.spec import EngineSpec
from omni_daemon.runtime.watchdog import Watchdog
from omni_daemon.system.processes import sole_cause
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Text
from omni_protocol.settings import Answer, Usage

_REFUSAL = Answer(allow=False, reason="This is a read-only aside. Answer from what you know.")


async def ask(
    pool: Pool,
    spec: EngineSpec,
    links: Sequence[ChainEntry],
    question: str,
    on_text: Callable[[str], None],
    charge: Callable[[Usage], Awaitable[None]],
) -> str:
    """Returns the whole answer. `charge` is given the usage even if there is none to return."""
    if "read-only" not in spec.adapter.permission_modes:
        message = f"{spec.launch.name} cannot run read-only, which this needs."
        raise OmniError("unsupported", message, "Change the engine with `omni set -e`.")
    spec = replace(spec, launch=replace(spec.launch, permissions="read-only"))
    prompt = Message("user", (Text(question),), literal=True)
    context = await trio.to_thread.run_sync(spec.context, list(links), prompt)
    # Bounded, so that a flood waits for us. The room is for an engine that replies inside `send`.
    inbound, outbound = trio.open_memory_channel[heard.Event](1000)
    process = await pool.start(spec, inbound.send)
    watchdog = Watchdog(is_asking=lambda: False)

    async def notice_death() -> None:
        await inbound.send(heard.Ended(await process.death()))

    texts: list[str] = []
    usage = Usage()
    try:
        process.load(context)
        engine = await process.ready()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(notice_death)
            nursery.start_soon(watchdog.run, lambda notice: None)
            await engine.send(prompt)
            while not isinstance(event := await outbound.receive(), heard.Ended):
                watchdog.hear(event)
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
        process.release()
        if usage != Usage():
            with trio.CancelScope(shield=True):  # The tokens are spent even if the caller has left.
                await charge(usage)
    if event.problem:
        raise OmniError.of(event.problem)
    answer = "\n\n".join(texts)
    if shortfall := event.shortfall or (not answer.strip() and "The model's reply was empty."):
        raise OmniError("provider", shortfall, "Nothing was changed. Try again, or ask for less.")
    return answer
