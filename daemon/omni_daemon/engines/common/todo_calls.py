"""The to-do list of an engine whose tool writes the whole list each time."""

from collections.abc import Sequence

from omni_protocol.messages import Message
from omni_protocol.views import Todo


def latest_todos(history: Sequence[Message], tool: str, text_key: str) -> tuple[Todo, ...]:
    """Returns what the last successful call of `tool` wrote."""
    succeeded = set()
    for message in reversed(history):
        if message.result and not message.result.is_error:
            succeeded.add(message.result.call_id)
        for call in reversed(message.calls):
            if call.name == tool and call.id in succeeded and isinstance(call.input, dict):
                return todos_in(call.input.get("todos"), text_key)
    return ()


def todos_in(items: object, text_key: str) -> tuple[Todo, ...]:
    """A cancelled item is left out, and one in any other unknown state is pending."""
    todos = []
    for item in items if isinstance(items, list) else ():
        if isinstance(item, dict) and (status := item.get("status")) != "cancelled":
            text = str(item.get(text_key, ""))
            todos.append(
                Todo(text, status) if status in ("in_progress", "completed") else Todo(text)
            )
    return tuple(todos)
