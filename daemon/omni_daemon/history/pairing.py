"""Every tool call has exactly one result, straight after it. Providers refuse anything else."""

from collections import defaultdict
from collections.abc import Sequence

from omni_daemon.history.conversation import stable_id
from omni_protocol.messages import Message, Text, ToolResult

REMOVED = "[result removed]"
INTERRUPTED = "[interrupted before the tool finished]"


def stand_in(caller: Message, call_id: str, repeat: int, text: str) -> Message:
    result = ToolResult(call_id, (Text(text),), is_error=text == INTERRUPTED)
    own_id = stable_id(caller.id, call_id, repeat)
    return Message("tool", (result,), id=own_id, time=caller.time, synthetic=True)


def unanswered(messages: Sequence[Message]) -> list[tuple[Message, str, int]]:
    """The calls that have no result: each one's message, its id, and which use of that id it is.

    Some servers give parallel calls one id.
    """
    waiting: defaultdict[str, list[Message]] = defaultdict(list)
    for message in messages:
        if (result := message.result) and waiting[result.call_id]:
            waiting[result.call_id].pop()
        for call in message.calls:
            waiting[call.id].append(message)
    return [(m, call_id, n) for call_id, callers in waiting.items() for n, m in enumerate(callers)]


def paired(messages: Sequence[Message]) -> tuple[list[Message], int, int]:
    """The mended history, how many stand-ins it needed, and how many results had no call."""
    exchanges: list[list[Message]] = []
    waiting: defaultdict[str, list[list[Message]]] = defaultdict(list)
    orphans = 0
    for message in messages:
        if message.role != "tool":
            exchanges.append([message])
            for call in message.calls:
                waiting[call.id].append(exchanges[-1])
        elif (result := message.result) and waiting[result.call_id]:
            waiting[result.call_id].pop().append(message)
        else:
            orphans += 1
    mended: list[Message] = []
    for exchange in exchanges:
        mended += exchange
        if exchange[0].calls:
            mended += [stand_in(*call, REMOVED) for call in unanswered(exchange)]
    return mended, len(mended) - len(messages) + orphans, orphans
