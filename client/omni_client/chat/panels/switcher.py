"""All sessions as a live tree, by whether they need the user, with a preview of the chosen one."""

import os
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from omni_client.chat.fields import Choice, matching
from omni_client.chat.link import Link
from omni_client.chat.panels.answering import Answering
from omni_client.chat.panels.drawing import Line, Piece, gap, pointer, rule, spread, wrap
from omni_client.chat.panels.feed import Feed
from omni_client.chat.panels.scrolling import Window
from omni_client.chat.panels.view import Keys, View
from omni_client.chat.rows import width
from omni_client.chat.state import Chat
from omni_client.render import words
from omni_client.render.session_tree import in_tree_order
from omni_client.terminal import Style
from omni_protocol import events, paths
from omni_protocol.errors import OmniError
from omni_protocol.requests.fork import Fork
from omni_protocol.requests.inbox import ListInbox
from omni_protocol.requests.ls import Cleared, ListCleared, ListSessions
from omni_protocol.requests.watch import Subscribe
from omni_protocol.views import NEEDS_YOU, InboxItem, Parent, Session

_MOST_SESSIONS, _WIDE, _DEEPEST = 5000, 90, 12
_OWN = os.path.join(os.path.realpath(paths.data_folder()), "")
_GROUPS: dict[str, Style] = {"Needs you": "yellow", "Working": "green", "Done": "blue"}

_Entry = tuple[str, Session]
"""The branch of the tree that leads to a session, and that session."""


def switch(chat: Chat, reference: str = "") -> None:
    if reference:
        chat.open(reference)
        return
    chat.link.ensure()
    Switcher(chat).show()


def _title(session: Session) -> str:
    return ": ".join(filter(None, (session.name, session.title))) or "(empty)"


def _folder(session: Session) -> str:
    """A worktree's own name says little, so this is the name of the user's checkout."""
    folders = (each for each in (session.cwd, *session.former_folders) if not each.startswith(_OWN))
    return os.path.basename(next(folders, session.cwd))


class Switcher(View):
    def __init__(self, chat: Chat) -> None:
        super().__init__(chat, None, "find: ")
        self._news = [session.id for session in chat.others.news(chat.session.id)]
        self._sessions: dict[str, Session] = {}
        self._requests: dict[str, InboxItem] = {}
        self._cleared: dict[str, Cleared] = {}
        """Each cleared conversation is listed as if it were a session, with this key as its id."""
        self._rows: list[str | _Entry] | None = None
        """The groups' names and their sessions. It is None when they must be sorted again."""
        self._chosen = self._news[0] if self._news else ""
        self._has_moved = False
        self._window = Window()
        self._feed: Feed | None = None
        self._link = Link(self._hear, self._read_afresh)
        self._link.ensure()
        chat.others.seen(self._news)
        self.buffer.on_text_changed += self._narrow

    def release(self) -> None:
        super().release()
        self._link.close()
        if self._feed:
            self._feed.close()

    # Keeping up with the daemon

    def _read_afresh(self) -> None:
        if self._link.is_up:
            with suppress(OmniError):  # The link notices, and comes back.
                self._link.call(Subscribe(all=True))
                listed = self._link.call(ListSessions(limit=_MOST_SESSIONS)).sessions
                self._sessions = {session.id: session for session in listed}
                self._requests = {item.id: item for item in self._link.call(ListInbox())}
                self.load("cleared", ListCleared(), self._take_cleared)
        self._rows = None
        self.chat.redraw()

    def _take_cleared(self, found: list[Cleared] | OmniError) -> None:
        """One that was taken up again is left out, since its fork stands for it."""
        if isinstance(found, OmniError):
            raise found
        resumed = {(s.parent.message, s.title) for s in self._sessions.values() if s.parent}
        left = (each for each in found if (each.message, each.title) not in resumed)
        self._cleared, self._rows = {f"{each.session}:{each.message}": each for each in left}, None
        own = [each for each in self._cleared.items() if each[1].session == self.chat.session.id]
        if own and not (self._news or self._has_moved or self.buffer.text):
            self._chosen = max(own, key=lambda each: each[1].updated)[0]
        elif len(self._sessions) == 1:  # The choice was this session only for want of another row.
            self._chosen = ""

    def _hear(self, event: events.Event) -> None:
        match event:
            case events.SessionChanged(state=state) if state.status != "archived":
                before, self._sessions[state.id] = self._sessions.get(state.id), state
                # A session keeps its row while it works, however many messages it gets.
                if before and (before.status, _title(before)) == (state.status, _title(state)):
                    self.chat.redraw()
                    return
            case events.SessionChanged() | events.SessionRemoved():
                self._sessions.pop(event.session, None)
            case events.InboxAdded(item=item):
                self._requests[item.id] = item
            case events.InboxResolved(id=resolved):
                self._requests.pop(resolved, None)
            case _:
                return
        self._rows = None
        self.chat.redraw()

    # The list

    def _at(self, key: str) -> Session:
        if not (cleared := self._cleared.get(key)):
            return self._sessions[key]
        return replace(
            self._sessions[cleared.session],
            id=key,
            name=None,
            title=cleared.title,
            status="idle",
            parent=Parent(cleared.session, cleared.message),
            created=cleared.updated,
            updated=cleared.updated,
        )

    def _request_of(self, session: Session) -> InboxItem | None:
        return next((item for item in self._requests.values() if item.session == session.id), None)

    def _group(self, session: Session) -> str:
        if session.status in NEEDS_YOU or self._request_of(session):
            return "Needs you"
        return "Working" if session.status == "running" else "Done"

    def _urgency(self, session: Session) -> tuple[bool, bool, bool, float]:
        is_elsewhere = self.chat.session.cwd not in (session.cwd, *session.former_folders)
        is_old = session.id not in self._news
        return not self._request_of(session), is_old, is_elsewhere, -session.updated

    def _listed(self) -> list[str | _Entry]:
        if self._rows is None:
            cleared = (key for key, c in self._cleared.items() if c.session in self._sessions)
            sessions = [*self._sessions.values(), *map(self._at, cleared)]
            sessions.sort(key=self._urgency)
            self._rows = self._found(sessions) if self.buffer.text.strip() else self._tree(sessions)
        return self._rows

    def _tree(self, sessions: list[Session]) -> list[str | _Entry]:
        rows: list[str | _Entry] = []
        for group in _GROUPS:
            if members := [session for session in sessions if self._group(session) == group]:
                rows += [group, *in_tree_order(members)]
        return rows

    def _found(self, sessions: list[Session]) -> list[str | _Entry]:
        by_text = {
            f"{_title(s)} {s.id} {words.status_label(s.status)[0]} {s.engine} {_folder(s)}": s
            for s in sessions
        }
        choices = [Choice((), text, lambda: None) for text in by_text]
        return [("", by_text[each.searched]) for each in matching(choices, self.buffer.text)]

    def _narrow(self, sender: object) -> None:
        self._rows, self._chosen = None, ""

    def _ids(self) -> list[str]:
        return [row[1].id for row in self._listed() if not isinstance(row, str)]

    def _session(self) -> Session | None:
        """The choice follows its session as that moves between groups."""
        ids = self._ids()
        if self._chosen not in ids:
            others = (each for each in ids if each != self.chat.session.id)
            self._chosen = next(others, ids[0] if ids else "")
        return self._at(self._chosen) if self._chosen else None

    def _move(self, by: int) -> None:
        if self._session():
            ids, self._has_moved = self._ids(), True
            self._chosen = ids[max(0, min(ids.index(self._chosen) + by, len(ids) - 1))]

    def _open(self) -> None:
        if session := self._session():
            if cleared := self._cleared.get(session.id):
                fork = self.chat.link.call(Fork(session=cleared.session, message=cleared.message))
                self.chat.open(fork.session.id)
                self.chat.announce(fork)
            elif session.id != self.chat.session.id:
                self.chat.open(session.id)
            self.close()

    def _answer(self) -> None:
        if (session := self._session()) and (item := self._request_of(session)):
            Answering(self, item, session, session.name or session.id).show()

    # The view

    def keys(self) -> Keys:
        return {
            "up": partial(self._move, -1),
            "down": partial(self._move, 1),
            "pageup": partial(self._move, -10),
            "pagedown": partial(self._move, 10),
            "enter": self._open,
            "tab": self._answer,
        }

    def help(self) -> list[tuple[str, str]]:
        session = self._session()
        answer = [("Tab", "answer here")] if session and self._request_of(session) else []
        return [("↑↓", "move"), ("Enter", "open"), *answer]

    def heading(self) -> Line:
        return [("Sessions", "bold"), (f" · {len(self._sessions):,}", "dim")]

    def body(self, room: int) -> list[Line]:
        if (session := self._session()) is None:
            return [[("  Nothing matches." if self._sessions else "  There is none yet.", "dim")]]
        rows = self._listed()
        ids = ["" if isinstance(row, str) else row[1].id for row in rows]
        shown = self._window.around(ids.index(session.id), len(rows), room * 3 // 5)
        lines = [self._line(rows[at]) for at in shown]
        lines += gap(room)
        about = f" · {words.engine_and_model(session)} · {_folder(session)}"
        lines.append(rule((self._shown_id(session), "cyan"), (about, "dim")))
        return [*lines, *self._preview(session, room - len(lines))]

    def _shown_id(self, session: Session) -> str:
        return cleared.session if (cleared := self._cleared.get(session.id)) else session.id

    def _line(self, row: str | _Entry) -> Line:
        if isinstance(row, str):
            return [(row, _GROUPS[row])]
        branch, session = row[0][-_DEEPEST:], self._at(row[1].id)
        is_chosen = session.id == self._chosen
        if session.parent and not branch:
            branch = "↳ "  # Its source is in another group.
        status = "waiting" if self._request_of(session) else session.status
        right: list[Piece] = [(" here", "cyan")] if session.id == self.chat.session.id else []
        if status != "idle":
            right.append((f" {status}", words.status_label(status)[1]))
        elif session.id in self._cleared:
            right.append((" cleared", "dim"))
        elif session.id in self._news:
            right.append((" finished", "green"))
        if width() >= _WIDE:
            folder = words.clipped(_folder(session), 16)
            right.append((f"  {self._shown_id(session)}  {folder:<16} {session.engine:<8}", "dim"))
        right.append((f" {words.age(session.updated):>4}", "dim"))
        title: Piece = (_title(session), "bold") if is_chosen else _title(session)
        return spread([pointer(is_chosen), (branch, "dim"), title], right)

    def _preview(self, session: Session, room: int) -> list[Line]:
        if cleared := self._cleared.get(session.id):
            how = wrap("It was cleared. Enter goes on with it in a fork.", width(), "dim")
            return [*wrap(cleared.last_line, width()), *how][: max(room, 0)]
        self._feed = self._feed or Feed(session, lambda event: self.chat.redraw())
        self._feed.follow(session)
        return self._feed.lines(width(), room)
