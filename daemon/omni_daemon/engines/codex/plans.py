"""A plan's approval. Codex asks for none: its interface does, and then starts another turn."""

from omni_daemon.engines.events import Asked
from omni_protocol.messages import Message, Text, first_line, new_message_id
from omni_protocol.settings import Answer

_IMPLEMENT = "Implement the plan."
"""These are the words that Codex's interface sends."""


def approval_of(plan: str) -> Asked:
    title = first_line(plan).lstrip("# ")
    return Asked(id=new_message_id(), summary=f"Plan: {title}", detail=plan.strip(), is_plan=True)


def next_prompt(answer: Answer) -> Message | None:
    """Returns None for a refusal without words, after which the model has nothing to do."""
    if not answer.allow:
        words = answer.reason
    elif answer.plan:
        words = f"{_IMPLEMENT} I have edited it, so follow this version:\n\n{answer.plan}"
    else:
        words = _IMPLEMENT
    return Message("user", (Text(words),), synthetic=True) if words else None
