"""A turn's permission requests, questions and plans, while they wait for a person."""

import os
from collections.abc import Callable

from omni_daemon.engines import registry
from omni_daemon.engines.events import Asked
from omni_daemon.runtime.resources import Resources
from omni_daemon.runtime.turn import answers
from omni_daemon.runtime.turn.owner import Owner
from omni_daemon.runtime.watchdog import limit_exceeded
from omni_daemon.store import modes
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Writer
from omni_protocol import events, limits
from omni_protocol.errors import OmniError
from omni_protocol.messages import Note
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
        """Returns its inbox item, or None if the user has allowed this already."""
        record = self._resources.record(self._session.id)
        if _is_granted(record, asked):
            self._answer(asked.id, Answer(allow=True))
            return None
        if asked.is_plan and modes.chosen(record.session) == "all":
            # The user asked for no plan and for no questions, and a script would wait for ever.
            await self._session.update(lambda writer: modes.go_on_in(writer, "all"))
            self._answer(asked.id, Answer(allow=True, permissions="all"))
            return None
        if len(self._open) >= limits.OPEN_QUESTIONS:
            raise limit_exceeded(f"over {limits.OPEN_QUESTIONS} questions at once")
        grant = asked.grant if _can_be_granted(record, asked) else None
        item = InboxItem(
            id="p" + os.urandom(3).hex(),
            kind="plan" if asked.is_plan else "question" if asked.questions else "permission",
            session=self._session.id,
            summary=asked.summary,
            detail=asked.detail,
            questions=asked.questions,
            can_allow_for_session=grant is not None,
            call=asked.call_id,
            grant=grant,
        )

        def wait(writer: Writer) -> None:
            writer.record.state = "waiting"
            writer.events.append(events.InboxAdded(writer.id, item))

        await self._session.update(wait)
        self._open[item.id] = item, asked
        return item

    async def decide(self, item_id: str, answer: Answer) -> None:
        item, asked = self._open[item_id]
        record = self._resources.record(self._session.id)
        adapter, _ = registry.lookup(self._resources.config.last_good(), record.session.engine)
        if answer.allow and answer.for_session and item.grant and _is_restricted(record):
            message = f"Nothing can be allowed for the session in {record.session.permissions}."
            raise OmniError("conflict", message, "Approve it without --for-session.")
        answer = answers.completed(
            item,
            asked,
            answer,
            after_plan=modes.outside_plan(record.session),
            modes=adapter.permission_modes,
        )
        resolved = events.InboxResolved(
            self._session.id, item_id, "allowed" if answer.allow else "denied"
        )
        await self._resolve(resolved, lambda writer: _keep(writer, asked, answer))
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

    async def _resolve(
        self, resolved: events.InboxResolved, also: Callable[[Writer], None] | None = None
    ) -> None:
        # It is taken out before the first wait, so that the first answer wins.
        taken = self._open.pop(resolved.id)

        def go_on(writer: Writer) -> None:
            if writer.record.state == "waiting" and not self._open:
                writer.record.state = "running"
            writer.events.append(resolved)
            if also:
                also(writer)

        try:
            await self._session.update(go_on)
        except OmniError:
            self._open[resolved.id] = taken
            raise


def _is_restricted(record: StoredSession) -> bool:
    return record.session.permissions in ("plan", "read-only")


def _can_be_granted(record: StoredSession, asked: Asked) -> bool:
    """A grant may allow a change, so none counts in a mode that changes nothing."""
    return not (asked.questions or asked.is_plan or _is_restricted(record))


def _is_granted(record: StoredSession, asked: Asked) -> bool:
    has_rules = bool(asked.rules) and set(asked.rules) <= set(record.grants)
    return _can_be_granted(record, asked) and (has_rules or asked.grant in record.grants)


def _keep(writer: Writer, asked: Asked, answer: Answer) -> None:
    """Stores what outlasts an answer: a new mode or a grant."""
    if answer.permissions:
        modes.go_on_in(writer, answer.permissions)
    elif answer.for_session and asked.grant:
        granted = (*writer.record.grants, *(asked.rules or (asked.grant,)))
        writer.record.grants = list(dict.fromkeys(granted))
    if answer.for_session:
        writer.append(Note("settings", f"Allowed for this session: {asked.grant}"))
