"""The dialogs that pi's extensions open: omni's own before each tool call, and the user's."""

from pathlib import Path

from msgspec import Struct

from omni_daemon.engines.base import Emit, Launch
from omni_daemon.engines.common.permissions import denial, one_line
from omni_daemon.engines.events import Asked, Withdrawn
from omni_daemon.engines.pi import permissions, tool_calls
from omni_daemon.engines.pi.client import Client
from omni_daemon.engines.pi.wire import Dialog
from omni_protocol.decoding import decode_json
from omni_protocol.settings import Answer, Question

METHODS = ("select", "confirm", "input", "editor")


class Dialogs(Struct):
    client: Client
    emit: Emit
    calls: tool_calls.ToolCalls
    readable: set[Path] = set()
    """The places outside the directory that the model may read unasked."""
    _open: dict[str, Dialog] = {}

    async def open(self, dialog: Dialog, launch: Launch) -> None:
        if dialog.title == tool_calls.ENDED:
            await self.calls.ended(dialog.placeholder)
            await self.cancel(dialog.id)
            return
        if dialog.title != permissions.TITLE:
            asked = _question(dialog)
        else:
            call = decode_json(dialog.placeholder.encode(), permissions.Call)
            if (verdict := permissions.verdict(call, launch, self.readable)) is not None:
                reason = "this session may only read, and only in its directory."
                await self._reply(dialog, Answer(allow=verdict, reason=reason))
                return
            asked = permissions.question(dialog.id, call, launch)
        self._open[dialog.id] = dialog
        await self.emit(asked)

    async def answer(self, dialog_id: str, answer: Answer) -> None:
        if dialog := self._open.pop(dialog_id, None):
            await self._reply(dialog, answer)

    async def cancel(self, dialog_id: str) -> None:
        await self.client.answer_dialog(dialog_id, cancelled=True)

    async def withdraw_all(self) -> None:
        while self._open:
            dialog_id, _ = self._open.popitem()
            await self.cancel(dialog_id)
            await self.emit(Withdrawn(dialog_id))

    async def _reply(self, dialog: Dialog, answer: Answer) -> None:
        if dialog.title == permissions.TITLE:
            if answer.allow:
                await self.calls.starting(
                    decode_json(dialog.placeholder.encode(), permissions.Call)
                )
            value = permissions.ALLOW if answer.allow else denial(answer.reason)
            await self.client.answer_dialog(dialog.id, value=value)
        elif dialog.method == "confirm":
            await self.client.answer_dialog(dialog.id, confirmed=answer.allow)
        elif answer.allow and answer.replies:
            await self.client.answer_dialog(dialog.id, value=answer.replies[0])
        else:
            await self.cancel(dialog.id)


def _question(dialog: Dialog) -> Asked:
    detail = "\n\n".join(filter(None, (dialog.title, dialog.message, dialog.prefill)))
    question = Question(dialog.title, dialog.options, only_options=dialog.method == "select")
    questions = () if dialog.method == "confirm" else (question,)
    return Asked(id=dialog.id, summary=one_line(detail), detail=detail, questions=questions)
