"""Giving each tool call exactly one result, straight after it, as providers require."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from omni_daemon.history.conversation import stable_id
from omni_protocol.messages import Message, Text, ToolCall, ToolResult

REMOVED = "[result removed]"
SUPPLIED = "supplied_"
"""Begins the call id of a tool result that a person supplied, and that answers no call."""
INTERRUPTED = "[interrupted before the tool finished]"
UNKNOWN = "[interrupted, outcome unknown]"


def placeholder(caller: Message, call_id: str, repeat: int, text: str) -> Message:
    """Makes a result for a call that has none. `repeat` tells calls with the same id apart."""
    result = ToolResult(call_id, (Text(text),), is_error=text != REMOVED)
    own_id = stable_id(caller.id, call_id, repeat)
    return Message("tool", (result,), id=own_id, time=caller.time, synthetic=True)


def _stand_in_call(result: Message, call_id: str) -> Message:
    """Makes a call for a supplied result, since no provider takes a result without one."""
    call = ToolCall(call_id, "external_tool", {})
    own_id = stable_id(result.id, call_id)
    return Message("assistant", (call,), id=own_id, time=result.time, synthetic=True)


def unanswered(messages: Iterable[Message]) -> list[tuple[Message, str, int]]:
    """Lists the calls that have no result, each as its message, its id and a repeat number.

    The number is needed because some servers give parallel calls the same id.
    """
    waiting: defaultdict[str, list[Message]] = defaultdict(list)
    for message in messages:
        if (result := message.result) and waiting[result.call_id]:
            waiting[result.call_id].pop()
        for call in message.calls:
            waiting[call.id].append(message)
    return [(m, call_id, n) for call_id, callers in waiting.items() for n, m in enumerate(callers)]


def paired(messages: Sequence[Message]) -> tuple[list[Message], int, int]:
    """Returns the repaired history, the count of placeholders added and that of results removed."""
    exchanges: list[list[Message]] = []
    waiting: defaultdict[str, list[list[Message]]] = defaultdict(list)
    orphans = supplied = 0
    for message in messages:
        if message.role != "tool":
            exchanges.append([message])
            for call in message.calls:
                waiting[call.id].append(exchanges[-1])
        elif (result := message.result) and waiting[result.call_id]:
            waiting[result.call_id].pop().append(message)
        elif result and result.call_id.startswith(SUPPLIED):
            exchanges.append([_stand_in_call(message, result.call_id), message])
            supplied += 1
        else:
            orphans += 1
    mended: list[Message] = []
    for exchange in exchanges:
        mended += exchange
        if exchange[0].calls:
            mended += [
                placeholder(caller, call_id, repeat, _why_missing(caller, call_id))
                for caller, call_id, repeat in unanswered(exchange)
            ]
    return mended, len(mended) - len(messages) + orphans - supplied, orphans


def _why_missing(caller: Message, call_id: str) -> str:
    never_came = any(call.id == call_id and call.interrupted for call in caller.calls)
    return UNKNOWN if never_came else REMOVED
