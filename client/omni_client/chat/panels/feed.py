"""The end of another session's conversation, kept up to date for a preview or a race's column."""

from collections.abc import Callable
from contextlib import suppress

from omni_client.chat.link import Link
from omni_client.chat.panels.drawing import Line, wrap
from omni_client.chat.panels.points import call_titles
from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.messages import ToolResult, first_line
from omni_protocol.views import InboxItem, Session, ShownMessage

_MESSAGES = 30


class Feed:
    def __init__(self, session: Session, on_change: Callable[[events.Event | None], None]) -> None:
        """`on_change` gets each event, and None when all has been read afresh."""
        self.session, self._on_change = session, on_change
        self.messages: list[ShownMessage] = []
        self.requests: list[InboxItem] = []
        self._reply = self._activity = ""
        self._link = Link(self._hear, self._read_afresh)

    @property
    def last_prompt(self) -> ShownMessage | None:
        typed = (m for m in reversed(self.messages) if m.role == "user" and not m.synthetic)
        return next(typed, None)

    def follow(self, session: Session) -> None:
        if session.id != self.session.id:
            self.session, self.messages, self.requests, self._reply = session, [], [], ""
            self._activity = ""
            self._read_afresh()

    def close(self) -> None:
        self._link.close()

    def _read_afresh(self) -> None:
        if self._link.is_up:
            with suppress(OmniError):  # It was removed, or the link is down and will come back.
                snapshot = self._link.follow(self.session.id, _MESSAGES)
                self.session = snapshot.transcript.session
                self.messages, self.requests = snapshot.transcript.messages, snapshot.inbox
                self._reply = snapshot.text
        self._on_change(None)

    def _hear(self, event: events.Event) -> None:
        if isinstance(event, events.Delta | events.MessageAdded | events.TurnEnded):
            self._activity = ""
        match event:
            case events.Activity(text=text):
                self._activity = text
            case events.SessionChanged(state=state):
                self.session = state
            case events.Delta(kind="text", text=text):
                self._reply += text
            case events.MessageAdded(message=message):
                self.messages = [*self.messages[1 - _MESSAGES :], message]
                if message.role == "assistant":
                    self._reply = ""
            case events.TurnEnded():
                self._reply = ""
            case events.InboxAdded(item=item):
                self.requests.append(item)
            case events.InboxResolved(id=resolved):
                self.requests = [item for item in self.requests if item.id != resolved]
            case events.HistoryChanged():
                self._read_afresh()
        self._on_change(event)

    def lines(self, cells: int, room: int, after: ShownMessage | None = None) -> list[Line]:
        """Returns the last `room` lines. With `after`, they are of later messages only."""
        most = cells * room
        lines = wrap(self._reply[-most:], cells) if self._reply.strip() else []
        if self.requests:
            lines += wrap(self.requests[0].summary[:most], cells, "yellow", "? ")[:3]
        elif problem := self.session.problem:
            lines += wrap(problem.message[:most], cells, "red", "✗ ")[:3]
        elif self._activity:
            lines.append([(f"{self._activity}…", "dim")])
        for message in reversed(self.messages):
            if len(lines) >= room or message is after:
                break
            lines[:0] = self._lines_of(message, cells, most)
        return lines[-room:] if room > 0 else []

    def _lines_of(self, message: ShownMessage, cells: int, most: int) -> list[Line]:
        if message.role == "user":
            prompt = f"> {first_line(message.text, 300)}"
            return [[(prompt, "dim" if message.synthetic else "cyan")]]
        if message.role == "tool":
            failed = any(isinstance(part, ToolResult) and part.is_error for part in message.parts)
            return [[(f"  {t}", "red" if failed else "dim")] for t in message.result_summary[:1]]
        said = wrap(message.text[-most:], cells) if message.text.strip() else []
        calls: list[Line] = [[("● ", "green"), t] for t in call_titles(message, self.session.cwd)]
        return said + calls
