"""Puts a turn's requests, questions and plans to the user. Another client may answer first."""

from collections.abc import Callable
from functools import partial
from typing import Any

from omni_client.acp import questions
from omni_client.acp.display import Display, tool_content
from omni_client.acp.questions import Offer
from omni_client.acp.rpc import explained
from omni_client.terminal import visible
from omni_protocol import events
from omni_protocol.acp import Json, text_block
from omni_protocol.errors import OmniError
from omni_protocol.messages import first_line
from omni_protocol.requests.inbox import Decide
from omni_protocol.settings import Answer
from omni_protocol.views import InboxItem

_PLAN_OFFERS = {
    "allow": Offer("allow_once", "Approve", Answer(allow=True)),
    "edits": Offer("allow_always", "Approve, and allow edits", Answer(True, permissions="edits")),
}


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
        self._put(item)

    def _put(self, item: InboxItem) -> None:
        if item.questions and self._display.editor.takes_forms:
            self._show_form(item)
        else:
            self._ask(item, Answer(allow=True))

    def resolved(self, event: events.InboxResolved) -> None:
        if event.id not in self._open:
            return
        call, request_id = self._open.pop(event.id)
        if request_id is not None:
            self._display.editor.withdraw(request_id)
        if call == event.id:
            self._display.end_call(call, failed=event.resolution != "allowed")
        elif call in self._display.open_calls:
            status = "in_progress" if event.resolution == "allowed" else "failed"
            self._display.update_call(call, status=status)

    def withdraw_all(self) -> None:
        for item_id in list(self._open):
            self.resolved(events.InboxResolved("", item_id, "withdrawn"))

    def _ask(self, item: InboxItem, so_far: Answer, ticked: tuple[str, ...] = ()) -> None:
        call, _ = self._open[item.id]
        row = self._display.row_of(call)
        shown: Json = {"toolCallId": row, "status": "pending", "title": item.summary}
        refusal = "Deny"
        if item.kind == "plan":
            plan = {"type": "content", "content": text_block(visible(item.detail))}
            shown |= {"kind": "switch_mode", "content": [plan]}
            offers, refusal = _PLAN_OFFERS, "Keep planning"
        elif item.questions:
            question = item.questions[len(so_far.choices)]
            lines = (questions.explanation(question), f"In your own words: {_in_a_terminal(item)}")
            shown |= {"title": question.text, "content": tool_content("\n\n".join(lines).strip())}
            offers = questions.offers(question, so_far, ticked)
        else:
            shown["content"] = self._display.proposal(call, item.detail)
            offers = {"allow": Offer("allow_once", "Allow", so_far)}
            if item.can_allow_for_session:
                name = f"Allow for this session: {first_line(item.grant or item.summary)}"
                offers["always"] = Offer("allow_always", name, Answer(allow=True, for_session=True))
        offers = offers | {"deny": Offer("reject_once", refusal, Answer(allow=False))}
        options = [{"optionId": key, "kind": o.kind, "name": o.name} for key, o in offers.items()]
        request_id = self._display.editor.ask(
            "session/request_permission",
            {"sessionId": self._display.id, "toolCall": shown, "options": options},
            partial(self._chosen, item, offers),
        )
        self._open[item.id] = call, request_id

    def _chosen(self, item: InboxItem, offers: dict[str, Offer], result: Any) -> None:
        match result:
            case {"outcome": {"outcome": "selected", "optionId": str(key)}} if key in offers:
                answer = offers[key].answer
                if answer.allow and len(answer.choices) < len(item.questions):
                    self._ask(item, answer, offers[key].ticked or ())
                else:
                    self._answer(item, answer)
            case _:
                self._leave_unanswered(item)

    def _show_form(self, item: InboxItem) -> None:
        call, _ = self._open[item.id]
        form = {
            "sessionId": self._display.id,
            "toolCallId": self._display.row_of(call),
            "mode": "form",
            "message": visible(item.summary),
            "requestedSchema": questions.form(item.questions),
        }
        on_answer = partial(self._filled, item)
        self._open[item.id] = call, self._display.editor.ask("elicitation/create", form, on_answer)

    def _filled(self, item: InboxItem, result: Any) -> None:
        match result:
            case {"action": "accept", "content": dict(content)}:
                self._answer(item, questions.filled(item.questions, content))
            case {"action": "decline"}:
                self._answer(item, Answer(allow=False))
            case _:
                self._leave_unanswered(item)

    def _answer(self, item: InboxItem, answer: Answer) -> None:
        try:
            self._decide(Decide(id=item.id, answer=answer))
        except OmniError as error:
            # Any other error says that someone else was first.
            if error.problem.kind in ("usage", "unsupported"):
                self._display.remark("That answer was not taken.", explained(error.problem))
                self._put(item)

    def _leave_unanswered(self, item: InboxItem) -> None:
        answers_to_it = f"`{_in_a_terminal(item)}` or `omni deny {item.id}`"
        self._display.remark(f"Not answered. While the turn waits: {answers_to_it}.")


def _in_a_terminal(item: InboxItem) -> str:
    return f"omni approve {item.id}{' --answer TEXT' * len(item.questions)}"
