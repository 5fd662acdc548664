"""Every tool call has exactly one result, straight after it. Providers refuse anything else."""

from collections.abc import Sequence

from omni_daemon.conversation import stable_id
from omni_protocol.messages import Message, Text, ToolResult

REMOVED = "[result removed]"
INTERRUPTED = "[interrupted before the tool finished]"


def stand_in(caller: Message, call_id: str, text: str) -> Message:
    result = ToolResult(call_id, (Text(text),), is_error=text == INTERRUPTED)
    own_id = stable_id(caller.id, call_id)
    return Message("tool", (result,), id=own_id, time=caller.time, synthetic=True)


def unanswered(messages: Sequence[Message]) -> list[tuple[Message, str]]:
    """The calls in `messages` that have no result, each as its message and its id."""
    waiting: dict[str, Message] = {}
    for message in messages:
        if result := message.result:
            waiting.pop(result.call_id, None)
        waiting.update((call.id, message) for call in message.calls)
    return [(message, call_id) for call_id, message in waiting.items()]


def paired(messages: Sequence[Message]) -> tuple[list[Message], int, int]:
    """The mended history, how many stand-ins it needed, and how many results had no call."""
    exchanges: list[list[Message]] = []
    waiting: dict[str, list[Message]] = {}
    orphans = 0
    for message in messages:
        if message.role != "tool":
            exchanges.append([message])
            for call in message.calls:
                waiting[call.id] = exchanges[-1]
        elif (result := message.result) and result.call_id in waiting:
            waiting.pop(result.call_id).append(message)
        else:
            orphans += 1
    mended: list[Message] = []
    for exchange in exchanges:
        mended += exchange
        if exchange[0].role == "assistant":
            mended += [stand_in(*call, REMOVED) for call in unanswered(exchange)]
    return mended, len(mended) - len(messages) + orphans, orphans
