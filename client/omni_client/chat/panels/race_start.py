"""Starting a race from the chat, or finding the session's last one."""

from msgspec.structs import replace

from omni_client.chat.panels.drawing import Line, wrap
from omni_client.chat.panels.race import RaceView
from omni_client.chat.panels.view import Keys, View
from omni_client.chat.rows import width
from omni_client.chat.state import Chat
from omni_client.render.words import counted, parse_engine
from omni_protocol.errors import OmniError
from omni_protocol.requests.ls import ListSessions
from omni_protocol.requests.race import Race
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.send import Accepted, Send
from omni_protocol.requests.set import GetChoices
from omni_protocol.requests.show import Show
from omni_protocol.settings import Settings
from omni_protocol.views import Session

_MOST_SESSIONS = 5000
_ENGINES, _CHECK = "engines: ", "check: "


def race(chat: Chat, text: str = "") -> None:
    """Races the text as the next prompt. Without one, it shows the last race again."""
    if not text:
        RaceView(chat, _last_race(chat)).show()
    elif not chat.session.message_count:
        EngineChoice(chat, None, Send(text=text, new=True)).show()
    else:
        [last] = chat.link.call(Show(session=chat.session.id, last=1, brief=True)).messages
        if last.role == "user":  # A fork there would put the text in that message's place.
            raise OmniError("conflict", "The last message has no reply. Esc Esc can race it.")
        task = Rerun(session=chat.session.id, message=last.id, text=text, current_files=True)
        EngineChoice(chat, None, task).show()


def _is_of(own: Session, attempt: Session) -> bool:
    """A race in an empty session starts new sessions, which have no source."""
    if attempt.parent is None and own.id and not own.message_count:
        return attempt.created >= own.created
    return own.id in (attempt.id, attempt.parent and attempt.parent.session)


def _last_race(chat: Chat) -> list[Session]:
    listed = chat.link.call(ListSessions(limit=_MOST_SESSIONS)).sessions
    raced = [session for session in listed if session.rivals and _is_of(chat.session, session)]
    if not raced:
        raise OmniError("not_found", "This session has had no race. `:race TEXT` starts one.")
    newest = max(raced, key=lambda session: session.created)
    attempts = (session for session in listed if session.id in (newest.id, *newest.rivals))
    return sorted(attempts, key=lambda session: session.created)


class EngineChoice(View):
    def __init__(self, chat: Chat, back: View | None, task: Rerun | Send) -> None:
        own = chat.session.engine
        self._installed = chat.link.call(GetChoices(session=chat.stored_id())).engines
        rival = next((name for name in self._installed if name != own), own)
        self._texts = {_ENGINES: f"{own} {rival}", _CHECK: ""}
        """The text of each field, by its label. The input holds one of them at a time."""
        super().__init__(chat, back, _ENGINES, self._texts[_ENGINES])
        self._task = task

    def _text(self, label: str) -> str:
        return self.buffer.text if label == self.label else self._texts[label]

    @property
    def _other(self) -> str:
        return _CHECK if self.label == _ENGINES else _ENGINES

    def _swap(self) -> None:
        self._texts[self.label], self.label = self.buffer.text, self._other
        self.replace(self._texts[self.label])

    @property
    def _names(self) -> list[str]:
        return self._text(_ENGINES).replace(",", " ").split()

    def _settings(self, name: str) -> Settings:
        engine, model = parse_engine(name)
        settings, own = Settings(engine=engine, model=model), self.chat.session
        if isinstance(self._task, Rerun):
            return settings
        # A new session has no source from which to inherit these.
        if engine in (None, own.engine):
            settings = Settings(engine=own.engine, model=model or own.model, thinking=own.thinking)
        return replace(settings, permissions=own.permissions, cwd=own.cwd)

    def _start(self) -> None:
        if len(self._names) < 2:
            raise OmniError("usage", "A race needs two attempts or more.")
        task, attempts = self._task, list(map(self._settings, self._names))
        request = Race(
            attempts=attempts,
            rerun=task if isinstance(task, Rerun) else None,
            send=task if isinstance(task, Send) else None,
            check=self._text(_CHECK).strip() or None,
        )
        self.work(f"Making {counted(len(attempts), 'worktree')}", request, self._watch)

    def _watch(self, accepted: list[Accepted]) -> None:
        self.close()
        for notice in dict.fromkeys(notice for each in accepted for notice in each.notices):
            self.chat.scrollback.remark(notice, "yellow")
        RaceView(self.chat, [each.session for each in accepted]).show()

    def press(self, key: str) -> None:
        super().press(key)
        # The prompt was typed with the command, and would be lost.
        if self.chat.panel is None and not self.chat.composer.buffer.text:
            self.chat.composer.replace(f":race {self._task.text}")

    def keys(self) -> Keys:
        return {"enter": self._start, "tab": self._swap}

    def help(self) -> list[tuple[str, str]]:
        start = ("Enter", f"start {counted(len(self._names), 'attempt')}")
        return [start, ("Tab", "add a check" if self.label == _ENGINES else "engines")]

    def heading(self) -> Line:
        return [("Race", "bold"), (" · you pay for each attempt", "dim")]

    def body(self, room: int) -> list[Line]:
        advice = "A command that judges each attempt, such as: make test"
        if self.label == _ENGINES:
            advice = f"Installed: {', '.join(self._installed)}.\n"
            advice += "ENGINE:MODEL picks a model. Name an engine twice for two attempts."
        other = self._text(self._other)
        return [
            *wrap(advice, width(), "dim", "  "),
            *(wrap(other, width(), None, self._other) if other else []),
        ]
