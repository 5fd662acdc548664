"""Asks the editor's user a turn's permission requests. Another client may answer first."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from omni_client.acp.display import Display, tool_content
from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.requests.inbox import Decide
from omni_protocol.settings import Answer
from omni_protocol.views import InboxItem


class Permissions:
    def __init__(self, display: Display, decide: Callable[[Decide], object]) -> None:
        self._display, self._decide = display, decide
        self._open: dict[str, tuple[str, int | None]] = {}
        """Maps an inbox id to the tool call that shows it and the id of the editor's dialog."""

    def add(self, item: InboxItem) -> None:
        if not item.is_of_a_turn:
            # Editors can be told to allow everything, and this must reach a person.
            self._display.remark(f"`omni inbox` has a request to approve, {item.id}:", item.summary)
            return
        call = item.call
        if call is None or call not in self._display.open_calls:
            self._display.call(call := item.id, item.summary)
        self._open[item.id] = call, None
        self._ask(item, Answer(allow=True))

    def resolved(self, event: events.InboxResolved) -> None:
        if event.id not in self._open:
            return
        call, request_id = self._open.pop(event.id)
        if request_id is not None:
            self._display.editor.withdraw(request_id)
        if call == event.id:
            self._display.end_call(call, failed=event.resolution != "allowed")
        else:
            status = "in_progress" if event.resolution == "allowed" else "failed"
            self._display.update("tool_call_update", toolCallId=call, status=status)

    def withdraw_all(self) -> None:
        for item_id in list(self._open):
            self.resolved(events.InboxResolved("", item_id, "withdrawn"))

    def _ask(self, item: InboxItem, so_far: Answer) -> None:
        """An engine's questions are asked one by one, with their options as the choices."""
        call, _ = self._open[item.id]
        shown: dict[str, Any] = {"toolCallId": call, "status": "pending", "title": item.summary}
        offers: dict[str, tuple[str, str, Answer]] = {}
        if item.questions:
            question = item.questions[len(so_far.replies)]
            shown["title"] = question.text
            shown["content"] = tool_content(f"In your own words: {_in_a_terminal(item)}")
            for number, option in enumerate(question.options, 1):
                answer = replace(so_far, replies=(*so_far.replies, option))
                offers[f"option-{number}"] = "allow_once", option, answer
        else:
            shown["content"] = tool_content(item.detail)
            offers["allow"] = "allow_once", "Allow", so_far
            if item.can_allow_for_session:
                always = Answer(allow=True, for_session=True)
                offers["always"] = "allow_always", "Allow for this session", always
        offers["deny"] = "reject_once", "Deny", Answer(allow=False)
        options = [{"optionId": key, "kind": o[0], "name": o[1]} for key, o in offers.items()]
        request_id = self._display.editor.ask(
            "session/request_permission",
            {"sessionId": self._display.id, "toolCall": shown, "options": options},
            partial(self._answered, item, {key: offer[2] for key, offer in offers.items()}),
        )
        self._open[item.id] = call, request_id

    def _answered(self, item: InboxItem, answers: dict[str, Answer], result: Any) -> None:
        match result:
            case {"outcome": {"outcome": "selected", "optionId": str(key)}} if key in answers:
                answer = answers[key]
            case _:
                answers_to_it = f"`{_in_a_terminal(item)}` or `omni deny {item.id}`"
                self._display.remark(f"Not answered. While the turn waits: {answers_to_it}.")
                return
        if answer.allow and len(answer.replies) < len(item.questions):
            self._ask(item, answer)
            return
        with suppress(OmniError):  # Someone else was first.
            self._decide(Decide(id=item.id, answer=answer))


def _in_a_terminal(item: InboxItem) -> str:
    return f"omni approve {item.id}{' --answer TEXT' * len(item.questions)}"
