"""What each turn takes of the context, after compactions, cuts and the engine's own omissions."""

from collections.abc import Iterable

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_revision
from omni_daemon.features.registry import operation
from omni_daemon.history.context import ChainEntry
from omni_daemon.history.outline import messages_in
from omni_daemon.history.ranges import written
from omni_daemon.history.turns import Turn, turns_in
from omni_daemon.history.visible import in_plain_words
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.spec import EngineSpec, spec_for
from omni_daemon.store import chain
from omni_daemon.store.chain import Head
from omni_daemon.store.database import Db
from omni_protocol.messages import Message, first_line
from omni_protocol.requests.context_sizes import ContextSizes, MeasureContext
from omni_protocol.views import TurnSize


@operation
async def measure_context(daemon: Daemon, caller: Caller, request: MeasureContext) -> ContextSizes:
    record = find_revision(daemon, caller, request.session).record
    spec = spec_for(daemon.config.get(), record.session, record.system, {})
    return await daemon.database.read(lambda db: _measure(db, record.head, spec))


def _measure(db: Db, head: Head, spec: EngineSpec) -> ContextSizes:
    links = chain.entries_since_clear(db, head)
    derived = spec.context(links)
    messages = list(map(in_plain_words, derived.messages))
    sized = zip(messages, map(derived.recipient.scale.of, messages), strict=True)
    return ContextSizes(turns=turn_sizes(db, head, links, sized), window=derived.window)


def turn_sizes(
    db: Db, head: Head, links: list[ChainEntry], sized: Iterable[tuple[Message, int]]
) -> list[TurnSize]:
    """`sized` has each message of the context that `links` give, with its tokens."""
    turn_at = [turn for turn in turns_in(messages_in(chain.outline(db, head))) for _ in turn.rows]
    turn_of = {k.entry.id: turn_at[k.count - 1] for k in links if isinstance(k.entry, Message)}
    sizes: list[TurnSize] = []
    for message, tokens in sized:
        turn = turn_of.get(message.id)
        # A placeholder for a missing result is in no history, and counts with its call.
        is_placeholder = turn is None and message.role == "tool"
        if not sizes or not (is_placeholder or sizes[-1].number == (turn.number if turn else None)):
            sizes.append(_empty(turn, message))
        size = sizes[-1]
        if message.role == "user":
            size.prompt_tokens += tokens
        elif message.role == "assistant":
            size.reply_tokens += tokens
        else:
            size.tool_tokens += tokens
    return sizes


def _empty(turn: Turn | None, first: Message) -> TurnSize:
    if turn is None:
        return TurnSize(number=None, message=None, messages="", prompt=first_line(first.text))
    return TurnSize(
        number=turn.number,
        message=first.id,
        messages=written(turn.indexes),
        prompt=turn.rows[0].preview,
    )
