"""Asks the editor's user to agree to something that omni itself would do."""

import os
from collections.abc import Callable
from typing import Any

from omni_client.acp.display import Display, tool_content
from omni_client.terminal import TRUST_QUESTION
from omni_protocol.acp import Json
from omni_protocol.errors import Problem

OnAnswer = Callable[[bool], None]


def confirm(
    display: Display, title: str, detail: str, yes: Json, no: str, on_answer: OnAnswer
) -> None:
    """`yes` is the option that agrees, and `no` the name of the other."""
    call = f"{yes['optionId']}-{os.urandom(4).hex()}"

    def answered(result: Any) -> None:
        match result:
            case {"outcome": {"outcome": "selected", "optionId": chosen}}:
                is_agreed = chosen == yes["optionId"]
            case _:
                is_agreed = False
        display.end_call(call, failed=not is_agreed)
        on_answer(is_agreed)

    display.call(call, title)
    content = tool_content(detail)
    shown = {"toolCallId": call, "status": "pending", "title": title, "content": content}
    options = [yes, {"optionId": "deny", "kind": "reject_once", "name": no}]
    params = {"sessionId": display.id, "toolCall": shown, "options": options}
    display.editor.ask("session/request_permission", params, answered)


def ask_to_trust(display: Display, problem: Problem, on_answer: OnAnswer) -> None:
    """Asks whether a folder's own hooks, servers and settings may run."""
    yes = {"optionId": "trust", "kind": "allow_always", "name": "Trust this folder"}
    detail = f"{problem.message}\n{TRUST_QUESTION}"
    confirm(display, f"Trust {problem.folder}?", detail, yes, "Do not trust it", on_answer)
