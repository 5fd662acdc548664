"""Compares what a thread remembers with the context that it should have."""

from collections.abc import Sequence

from omni_daemon.engines.codex import truncation
from omni_daemon.engines.codex.records import Json, to_items
from omni_protocol.messages import Message


def items_of(messages: Sequence[Message]) -> list[Json]:
    return [item for _, own in to_items(messages) for item in own]


def missing_items(remembered: Sequence[Message], context: Sequence[Message]) -> list[Json] | None:
    """Returns the items that the thread lacks at its end, or None if it differs before that.

    Items are compared, and not messages, because a thread keeps only the finished items of a reply
    that was cut off.
    """
    held, wanted = items_of(remembered), items_of(context)
    return wanted[len(held) :] if wanted[: len(held)] == held else None


def has_only_a_prompt_more(remembered: Sequence[Message], context: Sequence[Message]) -> bool:
    """Whether the thread is as a retry finds it, with the unanswered prompt still at its end."""
    ends_in_prompt = bool(remembered) and remembered[-1].role == "user"
    return ends_in_prompt and missing_items(remembered[:-1], context) == []


def output_limit(context: Sequence[Message]) -> int:
    """Returns the lowest limit at which Codex truncates no tool result."""
    costs = (truncation.cost(result.content) for each in context if (result := each.result))
    return truncation.limit_for(max(costs, default=0))
