"""Storing what an engine says in a turn, and adding up the turn's reply and usage."""

from collections.abc import Callable

from omni_daemon.engines import events as heard
from omni_daemon.history.charges import Charge
from omni_daemon.runtime.resources import Resources
from omni_daemon.runtime.turn.owner import Owner
from omni_daemon.runtime.turn.partial_reply import PartialReply
from omni_daemon.store import charges, checkpoints, turns
from omni_daemon.store.database import Db
from omni_daemon.store.writer import Writer
from omni_protocol.messages import Entry, Message, Note, first_line
from omni_protocol.settings import Usage


class Recorder:
    def __init__(self, resources: Resources, session: Owner) -> None:
        self.reply = PartialReply(resources, session.id)
        self.used = heard.Used(Usage())
        self.was_command = False
        """The engine took the prompt as one of its own commands."""
        self._session = session
        self._texts: list[str] = []
        self._charges: list[Charge] = []
        """They wait for the next message, so that they need no transaction of their own."""

    @property
    def text(self) -> str:
        """All that the turn has replied so far."""
        return "\n\n".join(filter(None, [*self._texts, self.reply.text]))

    def count(self, event: heard.Used) -> None:
        self._charges += event.to_store
        self.used = heard.Used(
            usage=self.used.usage + event.usage,
            context_tokens=event.context_tokens or self.used.context_tokens,
            window=event.window or self.used.window,
        )

    def store_charges(self, writer: Writer) -> None:
        charges.add_to_session(writer.db, self._charges, writer.session)

    def close_reply(self) -> None:
        """It must follow the transaction that kept the partial reply as a message."""
        self._texts.append(self.reply.text)
        self.reply.clear()

    async def append(self, entry: Entry) -> None:
        await self._session.update(lambda writer: writer.append(entry))

    async def store_message(self, message: Message, along: Callable[[Db], object] | None) -> None:
        """`along` is a write that then needs no transaction of its own."""
        is_reply = message.role == "assistant"
        if is_reply and message.text and not self.reply.text:
            self.reply.add(heard.Delta("text", message.text))

        def store(writer: Writer) -> None:
            writer.append(message)
            if is_reply:
                checkpoints.clear(writer.db, writer.id)
                writer.session.answered_by = message.model or writer.session.answered_by
            charges.add_to_session(writer.db, spent, writer.session)
            if along:
                along(writer.db)

        spent = self._charges[:]
        await self._session.update(store)
        del self._charges[: len(spent)]
        if is_reply:
            self.reply.clear()
            self._texts.append(message.text)

    async def drop_reply(self) -> None:
        def store(writer: Writer) -> None:
            checkpoints.clear(writer.db, writer.id)
            writer.append(Note("interrupted", "A steer cut the reply short."))

        self.reply.clear()
        await self._session.update(store)

    async def store_command(self, event: heard.CommandRan, prompt: Message | None) -> None:
        def store(writer: Writer) -> None:
            if prompt:
                turns.turn_into_note(writer, prompt, event.output)
            if event.title:
                writer.session.title = first_line(event.title)
            if event.model:
                writer.session.model, writer.session.reported_window = event.model, None

        await self._session.update(store)
        self._texts.append(event.output)
        self.was_command = True
