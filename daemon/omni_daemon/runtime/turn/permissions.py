"""A turn's permission requests and questions, while they wait for a person."""

import os
from collections.abc import Callable

from omni_daemon.engines.events import Asked
from omni_daemon.runtime.resources import Resources
from omni_daemon.runtime.turn.owner import Owner
from omni_daemon.runtime.watchdog import limit_exceeded
from omni_daemon.store.writer import Writer
from omni_protocol import events, limits
from omni_protocol.errors import OmniError
from omni_protocol.settings import Answer
from omni_protocol.views import InboxItem


class PermissionRequests:
    def __init__(
        self, resources: Resources, session: Owner, answer: Callable[[str, Answer], None]
    ) -> None:
        self._resources = resources
        self._session = session
        self._answer = answer
        self._open: dict[str, tuple[InboxItem, Asked]] = {}

    @property
    def items(self) -> list[InboxItem]:
        return [item for item, _ in self._open.values()]

    async def add(self, asked: Asked) -> InboxItem | None:
        """Returns its inbox item, or None if the user has allowed this for the whole session."""
        record = self._resources.record(self._session.id)
        if asked.grant in record.grants and not asked.questions:
            self._answer(asked.id, Answer(allow=True))
            return None
        if len(self._open) >= limits.OPEN_QUESTIONS:
            raise limit_exceeded(f"over {limits.OPEN_QUESTIONS} questions at once")
        item = InboxItem(
            id="p" + os.urandom(3).hex(),
            kind="question" if asked.questions else "permission",
            session=self._session.id,
            summary=asked.summary,
            detail=asked.detail,
            questions=asked.questions,
            can_allow_for_session=asked.grant is not None and not asked.questions,
            call=asked.call_id,
        )

        def wait(writer: Writer) -> None:
            writer.record.state = "waiting"
            writer.events.append(events.InboxAdded(writer.id, item))

        await self._session.update(wait)
        self._open[item.id] = item, asked
        return item

    async def decide(self, item_id: str, answer: Answer) -> None:
        item, asked = self._open[item_id]
        if answer.allow and len(answer.replies) != len(item.questions):
            message = f"{item_id} takes {len(item.questions)} answers, not {len(answer.replies)}."
            raise OmniError("usage", message, "Give one --answer TEXT for each question.")
        if answer.allow and answer.for_session and not item.can_allow_for_session:
            message = f"{item_id} can be allowed only once."
            raise OmniError("unsupported", message, "Approve it without --for-session.")
        grant = asked.grant if answer.allow and answer.for_session else None
        resolved = events.InboxResolved(
            self._session.id, item_id, "allowed" if answer.allow else "denied"
        )
        await self._resolve(resolved, grant)
        self._answer(asked.id, answer)

    async def withdraw(self, asked_id: str) -> None:
        for item, asked in list(self._open.values()):
            if asked.id == asked_id:
                await self._resolve(events.InboxResolved(self._session.id, item.id, "withdrawn"))

    def withdraw_all(self) -> None:
        gone, self._open = self._open, {}
        self._resources.hub.publish(
            events.InboxResolved(self._session.id, key, "withdrawn") for key in gone
        )

    async def _resolve(self, resolved: events.InboxResolved, grant: str | None = None) -> None:
        # It is taken out before the first wait, so that the first answer wins.
        taken = self._open.pop(resolved.id)

        def go_on(writer: Writer) -> None:
            if grant:
                writer.record.grants.append(grant)
            if writer.record.state == "waiting" and not self._open:
                writer.record.state = "running"
            writer.events.append(resolved)

        try:
            await self._session.update(go_on)
        except OmniError:
            self._open[resolved.id] = taken
            raise
