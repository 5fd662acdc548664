"""Asks the editor's user whether a folder's own hooks, servers and settings may run."""

import os
from collections.abc import Callable
from typing import Any

from omni_client.acp.display import Display, tool_content
from omni_client.terminal import TRUST_QUESTION
from omni_protocol.errors import Problem

_OPTIONS = [
    {"optionId": "trust", "kind": "allow_always", "name": "Trust this folder"},
    {"optionId": "deny", "kind": "reject_once", "name": "Do not trust it"},
]


def ask_to_trust(display: Display, problem: Problem, on_answer: Callable[[bool], None]) -> None:
    call, title = f"trust-{os.urandom(4).hex()}", f"Trust {problem.folder}?"

    def answered(result: Any) -> None:
        match result:
            case {"outcome": {"outcome": "selected", "optionId": "trust"}}:
                is_trusted = True
            case _:
                is_trusted = False
        display.end_call(call, failed=not is_trusted)
        on_answer(is_trusted)

    display.call(call, title)
    content = tool_content(f"{problem.message}\n{TRUST_QUESTION}")
    shown = {"toolCallId": call, "status": "pending", "title": title, "content": content}
    params = {"sessionId": display.id, "toolCall": shown, "options": _OPTIONS}
    display.editor.ask("session/request_permission", params, answered)
