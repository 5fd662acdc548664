"""Short ways to build messages and histories in unit tests."""

from omni_daemon.history.context import ChainEntry
from omni_daemon.history.outline import row_of
from omni_protocol.messages import Message, Text, ToolCall, ToolResult


def prompt(text, *parts, **fields):
    return Message("user", (Text(text), *parts), **fields)


def reply(text, *parts, **fields):
    return Message("assistant", (Text(text), *parts), **fields)


def call(*ids, name="read"):
    return Message("assistant", tuple(ToolCall(each, name, {}) for each in ids))


def result(call_id, text="output", *parts):
    return Message("tool", (ToolResult(call_id, (Text(text), *parts)),))


def texts(messages):
    return [message.text for message in messages]


def outline(*entries):
    """Each row's key is its entry's place among the arguments."""
    return [row_of(entry, key) for key, entry in enumerate(entries)]


def chained(*entries, intact=True):
    chain, count = [], 0
    for entry in entries:
        if isinstance(entry, Message):
            count += 1
        chain.append(ChainEntry(entry, intact, count))
    return chain
