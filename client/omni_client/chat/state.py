"""The session on the screen, kept in step with the daemon."""

import asyncio
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from omni_client.chat.catalog import Catalog
from omni_client.chat.composer import Composer
from omni_client.chat.fields import Field
from omni_client.chat.hints import in_chat_words
from omni_client.chat.link import Link
from omni_client.chat.other_sessions import Others
from omni_client.chat.panel import Panel
from omni_client.chat.permission_prompt import Asking
from omni_client.chat.scrollback import Scrollback
from omni_client.chat.slimming import SlimAdvice
from omni_client.sdk.connection import Connection
from omni_protocol import events
from omni_protocol.errors import OmniError, Problem
from omni_protocol.requests.attach import ListPrompts, Preview
from omni_protocol.requests.draft import GetDraft, SetDraft
from omni_protocol.requests.inbox import Decide
from omni_protocol.requests.log import Log
from omni_protocol.requests.ls import GetSession, ListSessions
from omni_protocol.requests.new import New, Settled
from omni_protocol.requests.rm import Remove
from omni_protocol.requests.set import GetChoices
from omni_protocol.requests.show import Show
from omni_protocol.requests.use import Use
from omni_protocol.requests.versions import ListVersions
from omni_protocol.requests.watch import Snapshot, Unsubscribe
from omni_protocol.settings import Answer, Permissions, Settings
from omni_protocol.views import IN_A_TURN, InboxItem, LiveWork, Queued, Session, Transcript

COMMAND_PREFIX = ":"
# How many messages are written on opening a session, and after its history has changed.
_BACKLOG, _BACKLOG_AFTER_CHANGE = 40, 6
_SESSIONS_RECALLED = 5
_COMMAND_SO_FAR = re.compile(r":|/[a-z]*\s*\Z|/(model|permissions|effort|rename) ")


class Chat:
    def __init__(
        self,
        daemon: Connection,
        session: Session,
        settings: Settings,
        submit: Callable[["Chat", str], None],
        redraw: Callable[[], None],
    ) -> None:
        self.session = session
        """Its id is empty until there is something to store."""
        self.settings = settings
        """A session that this chat starts gets these settings."""
        self.redraw = redraw
        self.scrollback = Scrollback()
        self.link = Link(self._hear, self._connection_changed, daemon)
        self.others = Others(redraw)
        self.composer = Composer(lambda text: submit(self, text), self._autosave, self.prompts)
        self.asking = Asking(self._decide, self._request_is_ready, lambda: self.session.after_plan)
        self.catalog = Catalog(redraw)
        self.work = LiveWork()
        self.extra_mode: Permissions | None = None
        """The mode outside Shift-Tab's usual ones that the key has taken this session out of."""
        self.overlay: Field | None = None
        self.panel: Panel | None = None
        self.stepped_to: str | None = None
        """The id of the message that the last step between versions led to."""
        self.queue: list[Queued] = []
        self.activity = ""
        self.turn_started = time.time()
        self.tip = ""
        """This is shown until the next key is pressed."""
        self.aside: asyncio.Task[None] | None = None
        self.aside_text = ""
        self.owes_bell = False
        self._slim_advice = SlimAdvice(self.scrollback, redraw)
        self._started_here: str | None = None
        self.account: str | None = None
        """The account that was last announced, so that only a change is announced again."""

    @property
    def field(self) -> Field:
        answer = self.asking.waiting[0] if self.asking.has_keyboard else None
        return self.overlay or self.panel or answer or self.composer

    @property
    def is_busy(self) -> bool:
        return self.session.status in IN_A_TURN and self.link.is_up

    def close_overlay(self) -> None:
        self.overlay = None

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except OmniError as error:
            if error.problem.hint or len(error.problem.message) > 70:
                self.scrollback.problem(in_chat_words(error.problem, self.session.id))
            else:
                self.tip = error.problem.message
        finally:
            self.redraw()

    def _show_hint(self, problem: Problem | None) -> None:
        if problem and (hint := in_chat_words(problem, self.session.id).hint):
            self.scrollback.remark(hint)

    # Opening and leaving sessions

    def open(self, reference: str) -> None:
        session = self.link.call(GetSession(session=reference))
        if session.id != self.session.id:
            self.leave()
            self.composer.forget()
        self.session = self.link.call(Use(session=session.id))
        self._show_afresh()
        self.announce(self.link.call(Preview(session=session.id)))
        self._show_hint(self.session.problem)

    def open_new(self, settled: Settled) -> None:
        self.link.call(Unsubscribe())
        self.session = settled.session
        self._adopt_inbox([])
        self.queue, self.work = [], LiveWork()
        self.scrollback.begin(Transcript(self.session, [], []), "New session")
        self.announce(settled)

    def announce(self, settled: Settled) -> None:
        for notice in settled.notices:
            self.scrollback.remark(notice, "yellow")
        if settled.account and settled.account != self.account:
            self.scrollback.remark(f"{settled.session.engine} uses {settled.account}.")
        self.account = settled.account

    def preview_new(self, settings: Settings) -> Settled:
        return self.link.call(Preview(new=True, settings=settings))

    def stored_id(self) -> str:
        """Returns the session's id, and first creates the session if it is not stored yet."""
        self.link.ensure()
        if not self.session.id:
            self.session = self.link.call(New(settings=self.settings)).session
            self._started_here = self.session.id
            self._adopt(self.link.follow(self.session.id, _BACKLOG))
        return self.session.id

    def leave(self) -> None:
        """Saves the draft. A session that was started here and never used is removed."""
        self.save_draft()
        session, self.extra_mode = self.session, None
        if session.id != self._started_here or session.name or not self.link.is_up:
            return
        self._started_here = None
        shown = self.link.call(Show(session=session.id, last=1))
        is_used = shown.notes or shown.session.queued or self.link.call(Log(session=session.id))[1:]
        has_draft = (
            self.composer.attachments or self.link.call(GetDraft(session=session.id)).strip()
        )
        if not (is_used or has_draft):
            self.link.call(Remove(session=session.id))
            session.id = ""

    # The draft

    def save_draft(self) -> None:
        text = self.composer.draft
        is_worth_a_session = text.strip() and not _COMMAND_SO_FAR.match(text)
        if self.composer.is_unsaved and (self.session.id or is_worth_a_session):
            self.link.call(SetDraft(session=self.stored_id(), text=text))
            self.composer.stored(text)

    def _autosave(self) -> None:
        try:
            self.save_draft()
        except OmniError as error:
            self.tip = f"The draft is not saved. {error.problem.message}"
        self.redraw()

    def prompts(self) -> list[str]:
        """Returns the prompts of this session and of recent ones nearby, newest first."""
        nearby = self.link.call(ListSessions(cwd=self.session.cwd, limit=200)).sessions
        recent = sorted(nearby, key=lambda session: -session.updated)[:_SESSIONS_RECALLED]
        ids = dict.fromkeys(session.id for session in (self.session, *recent) if session.id)
        lists = (self.link.call(ListPrompts(session=key, shell=True)) for key in ids)
        return list(dict.fromkeys(prompt.text for prompts in lists for prompt in prompts))

    # Requests

    def modes_for(self, item: InboxItem) -> tuple[Permissions, ...]:
        """Returns the modes that an answer can lead to. Only a plan has any."""
        is_plan = item.kind == "plan"
        return self.link.call(GetChoices(session=item.session)).permissions if is_plan else ()

    def _decide(self, item: InboxItem, answer: Answer) -> None:
        try:
            decided = self.link.call(Decide(id=item.id, answer=answer))
        except OmniError as error:
            if error.problem.kind == "not_found":  # Its resolution is on its way here.
                return
            raise
        self.asking.remove(item.id)
        self.scrollback.answered(item, answer)
        if decided.session not in (None, self.session.id):
            self.scrollback.remark(f"It goes on in {decided.session}: Ctrl-S.")
        self._show_request()

    def _show_request(self) -> None:
        """Shows only the request that an answer would go to, so that it is last on screen."""
        if self.asking.waiting:
            self.scrollback.request(self.asking.waiting[0].item)

    def _request_is_ready(self) -> None:
        self.asking.has_keyboard = not (self.composer.buffer.text or self.overlay or self.panel)
        self.redraw()

    def _resolved(self, item_id: str, how: str) -> None:
        was_shown = bool(self.asking.waiting) and self.asking.waiting[0].item.id == item_id
        field = self.asking.remove(item_id)
        if field and was_shown and how != "withdrawn":
            self.scrollback.remark(f"{how.capitalize()} elsewhere.")
        if field and " " in field.words.strip():
            self.composer.buffer.insert_text(field.words)

    def _adopt_inbox(self, items: list[InboxItem]) -> None:
        for gone in {field.item.id for field in self.asking.waiting} - {item.id for item in items}:
            self._resolved(gone, "withdrawn")
        for item in items:
            self.asking.add(item, self.modes_for(item))
        self._show_request()

    # Hearing from the daemon

    def _show_afresh(self, change: str = "") -> None:
        skipped: list[events.Event] = []
        last = _BACKLOG_AFTER_CHANGE if change else _BACKLOG
        snapshot = self.link.follow(self.session.id, last, skipped.append)
        session = snapshot.transcript.session
        if change:
            later = (e.summary for e in skipped if isinstance(e, events.HistoryChanged))
            self.scrollback.end_reply()
            for summary in filter(None, (change, *later)):
                self.scrollback.remark(f"The history changed: {summary}.", "yellow")
        title = "as it is now" if change else session.title
        name = " · ".join(filter(None, (session.id, session.name, title)))
        versions = self.link.call(ListVersions(session=session.id))
        self.scrollback.begin(snapshot.transcript, name, versions)
        prompts = (m.time for m in reversed(snapshot.transcript.messages) if m.role == "user")
        self.turn_started, self.activity = next(prompts, session.updated), ""
        self._adopt(snapshot)

    def _catch_up(self, may_have_changed: bool) -> None:
        snapshot = self.link.follow(self.session.id, _BACKLOG)
        transcript = snapshot.transcript
        first = transcript.session.message_count - len(transcript.messages)
        if first and (missed := first - self.scrollback.next_index + 2) > 0:
            earlier = self.link.call(
                Show(session=self.session.id, last=missed, before=first, brief=True)
            )
            transcript.messages[:0] = earlier.messages
            transcript.notes[:0] = [note for note in earlier.notes if note.kind != "spawned"]
        if may_have_changed and not self.scrollback.agrees_with(transcript):
            self._show_afresh("it was edited while the chat was not connected")
            return
        self.scrollback.catch_up(transcript)
        if self.is_busy and transcript.session.status not in IN_A_TURN:  # Its end went unheard.
            self.owes_bell = True
            self._show_hint(transcript.session.problem)
        self._adopt(snapshot)

    def _adopt(self, snapshot: Snapshot) -> None:
        self.session, self.queue = snapshot.transcript.session, snapshot.queue
        self.scrollback.resume_reply(snapshot.thinking, snapshot.text)
        if self.session.status not in IN_A_TURN:
            self.scrollback.end_turn()
        self.composer.resume(snapshot.draft)
        self.composer.attachments, self.work = snapshot.draft_attachments, snapshot.work
        self._adopt_inbox(snapshot.inbox)

    def _connection_changed(self) -> None:
        with self.reporting():
            if not self.link.is_up:
                self._adopt_inbox([])
            elif self.session.id:
                try:
                    self._catch_up(may_have_changed=True)
                except OmniError as error:
                    if error.problem.kind == "not_found":
                        self._removed()
                    elif error.problem.kind != "daemon":
                        raise

    def _removed(self) -> None:
        self.scrollback.remark(f"Session {self.session.id} was removed.", "yellow")
        self.composer.forget()
        self.session.id = ""
        with suppress(OmniError):
            self.open_new(self.preview_new(self.settings))

    def _hear(self, event: events.Event) -> None:
        if event.session == self.session.id:
            with self.reporting():
                self._apply(event)

    def _apply(self, event: events.Event) -> None:
        match event:
            case events.Delta(kind=kind, text=text):
                (self.scrollback.stream if kind == "text" else self.scrollback.think)(text)
                self.activity = ""
            case events.MessageAdded(message=item) | events.NoteAdded(note=item):
                self.scrollback.item(item)
                self.activity = ""
            case events.SessionChanged(state=state):
                self.session = state
                self.scrollback.moved(state)
                self._slim_advice.consider(state)
            case events.TurnStarted():
                self.turn_started, self.activity = time.time(), ""
                self.asking.last_of_turn = None
            case events.Activity(text=text):
                self.activity = text
            case events.TurnEnded(outcome=outcome):
                self.scrollback.end_turn()
                self._show_hint(outcome.problem)
                self.owes_bell |= outcome.status != "stopped"
            case events.HistoryChanged(summary=""):
                self._catch_up(may_have_changed=False)
            case events.HistoryChanged(summary=summary):
                self._show_afresh(summary)
            case events.QueueChanged(queue=queue):
                self.queue = queue
            case events.WorkChanged(work=work):
                self.work = work
            case events.DraftChanged(text=text):
                self.composer.hear(text)
            case events.DraftAttachmentsChanged(names=names):
                self.composer.attachments = names
            case events.InboxAdded(item=request):
                self.asking.add(request, self.modes_for(request))
                self._show_request()
                self.owes_bell = True
            case events.InboxResolved(id=item_id, resolution=how):
                self._resolved(item_id, how)
                self._show_request()
            case events.SessionRemoved():
                self._removed()
