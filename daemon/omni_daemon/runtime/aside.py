"""A question put to a throw-away, read-only engine. Its session never hears of it."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import trio
from msgspec.structs import replace

from omni_daemon.engines import events as heard
from omni_daemon.history.changes import trimmed
from omni_daemon.history.context import ChainEntry, Context
from omni_daemon.history.fitting import TRIM_STEPS
from omni_daemon.runtime.pool.pool import Pool
from omni_daemon.runtime.repairs import REFUSALS, diagnose
from omni_daemon.runtime.spec import EngineSpec
from omni_daemon.runtime.watchdog import Watchdog
from omni_daemon.system.processes import sole_cause
from omni_protocol.errors import ErrorKind, OmniError
from omni_protocol.messages import Message, Note, Text
from omni_protocol.settings import Answer
from omni_protocol.views import Window

_REFUSAL = Answer(allow=False, reason="This is a read-only aside. Answer from what you know.")
_IN_PARTS = "Squash them in parts, or shorten them first with `--trim-over`."
_ASK_LESS = "The question alone is too large. Ask a shorter one."
_NO_REPAIR = "Nothing was changed. `omni set --model` chooses another model."


async def ask(
    pool: Pool,
    spec: EngineSpec,
    links: Sequence[ChainEntry],
    question: str,
    *,
    on_text: Callable[[str], None],
    on_repair: Callable[[Note], Awaitable[None]],
    charge: Callable[[Sequence[heard.Used]], Awaitable[None]],
    may_cut: bool,
) -> str:
    """Returns the whole answer. `charge` is given the usage even if there is none to return.

    A refused request is repaired and tried once more. Unless it `may_cut`, the model gets every
    message, and only tool outputs are shortened.
    """
    if "read-only" not in spec.adapter.permission_modes:
        message = f"{spec.launch.name} cannot run read-only, which this needs."
        raise OmniError("unsupported", message, "Change the engine with `omni set -e`.")
    spec = replace(spec, launch=replace(spec.launch, permissions="read-only"))
    prompt = Message("user", (Text(question),), literal=True)
    chain, repaired = list(links), set[ErrorKind]()
    has_asked = False
    while True:
        derive = partial(_context, chain, prompt, may_cut=may_cut, may_trim=bool(repaired))
        try:
            return await _converse(pool, spec, derive, prompt, on_text, charge)
        except _OtherWindow as other:
            if has_asked:
                raise OmniError("provider", "The model's window keeps changing.") from None
            has_asked = True
            spec = replace(spec, reported=other.window)
        except OmniError as error:
            problem = error.problem
            if problem.kind not in REFUSALS or problem.hint == _IN_PARTS:
                raise
            found = await trio.to_thread.run_sync(diagnose, spec, chain, prompt, problem)
            if problem.kind in repaired or not found.repair:
                hint = _ASK_LESS if found.is_prompt_too_large else _NO_REPAIR
                raise OmniError.of(problem.with_hint(problem.hint or hint)) from None
            repaired.add(problem.kind)
            chain.append(ChainEntry(found.repair, True, chain[-1].count if chain else 0))
            await on_repair(found.repair)


class _OtherWindow(Exception):
    """The engine's window is not the one that its context was cut for."""

    def __init__(self, window: Window) -> None:
        self.window = window


def _context(
    chain: list[ChainEntry], prompt: Message, spec: EngineSpec, *, may_cut: bool, may_trim: bool
) -> Context:
    context = spec.context(chain, prompt)
    spec.require_room(context)
    if may_cut or not context.new_cut:
        return context
    for keep in TRIM_STEPS if may_trim else ():
        shorter = spec.context([_with_output_trimmed(item, keep) for item in chain], prompt)
        if not shorter.new_cut:
            return shorter
    message = (
        f"These messages are too large for the model (about {context.window:,} tokens), so a "
        "summary would miss the earlier ones."
    )
    raise OmniError("context_too_long", message, _IN_PARTS)


def _with_output_trimmed(item: ChainEntry, keep: int) -> ChainEntry:
    if isinstance(message := item.entry, Message) and message.role == "tool":
        return replace(item, entry=trimmed(message, keep))
    return item


async def _converse(
    pool: Pool,
    spec: EngineSpec,
    derive: Callable[[EngineSpec], Context],
    prompt: Message,
    on_text: Callable[[str], None],
    charge: Callable[[Sequence[heard.Used]], Awaitable[None]],
) -> str:
    context = await trio.to_thread.run_sync(derive, spec)
    # Bounded, so that a flood waits for us. The room is for an engine that replies inside `send`.
    inbound, outbound = trio.open_memory_channel[heard.Event](1000)
    process = await pool.start(spec, inbound.send)
    watchdog = Watchdog(is_asking=lambda: False)

    async def notice_death() -> None:
        await inbound.send(heard.Ended(await process.death()))

    texts: list[str] = []
    used: list[heard.Used] = []
    try:
        process.load(context)
        engine = await process.ready()
        if (window := await process.window()) and window != spec.reported:
            fitting = await trio.to_thread.run_sync(derive, replace(spec, reported=window))
            if fitting.messages != context.messages:
                raise _OtherWindow(window)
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
                        used.append(event)
            nursery.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise sole_cause(group) from None
    finally:
        process.release()
        if used:
            with trio.CancelScope(shield=True):  # The tokens are spent even if the caller has left.
                await charge(used)
    if event.problem:
        raise OmniError.of(event.problem)
    answer = "\n\n".join(texts)
    if shortfall := event.shortfall or (not answer.strip() and "The model's reply was empty."):
        raise OmniError("provider", shortfall, "Nothing was changed. Try again, or ask for less.")
    return answer
