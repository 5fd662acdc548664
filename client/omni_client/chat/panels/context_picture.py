"""The context as a bar for each turn, from which a turn can be trimmed, squashed or dropped."""

from collections.abc import Callable
from functools import partial

from omni_client.chat.external import existing
from omni_client.chat.panels import history_edits
from omni_client.chat.panels.drawing import Line, Piece, pointer
from omni_client.chat.panels.history_edits import Part
from omni_client.chat.panels.scrolling import Window
from omni_client.chat.panels.view import Keys, View
from omni_client.chat.rows import width
from omni_client.chat.state import Chat
from omni_client.render import size_bars
from omni_client.render.size_bars import short
from omni_protocol.errors import OmniError
from omni_protocol.requests.context_sizes import ContextSizes, MeasureContext
from omni_protocol.requests.edit_history import AdviseSlim
from omni_protocol.requests.undo import Undo
from omni_protocol.views import TurnSize


def open_context(chat: Chat) -> None:
    existing(chat)
    ContextPicture(chat).show()


class ContextPicture(View):
    is_for_text = False
    undo_key = "u"

    def __init__(self, chat: Chat) -> None:
        super().__init__(chat, None)
        self._sizes: ContextSizes | None = None
        self._turns: list[TurnSize] = []
        self._at, self._is_by_size, self._window = 0, False, Window()
        self._gain: int | None = None
        """How many tokens a slim would save, if that is much."""
        self._edits = 0
        """How many edits made here can still be undone."""
        self._latest = 0
        """The newest revision after the last of them. Undo must not take back anyone else's."""

    def show(self) -> None:
        super().show()
        self._measure()

    def history_changed(self) -> None:
        self._edits += 1
        self._latest = self.chat.link.call(Undo(session=self.chat.session.id, dry_run=True)).latest
        self._measure()

    def _measure(self) -> None:
        self.work("Measuring", MeasureContext(session=self.chat.session.id), self._take)
        self._gain = None
        self.load("gain", AdviseSlim(session=self.chat.session.id), self._take_gain)

    def _take_gain(self, gain: int | OmniError | None) -> None:
        self._gain = None if isinstance(gain, OmniError) else gain

    def _take(self, sizes: ContextSizes) -> None:
        is_first, self._sizes = self._sizes is None, sizes
        self._sort()
        if is_first and self._turns:
            self._at = self._turns.index(max(self._turns, key=lambda turn: turn.tokens))
        self._move(0)
        used = sum(turn.tokens for turn in sizes.turns)
        self.label = f"  About {short(used)} of {short(sizes.window)} tokens "

    def _sort(self) -> None:
        self._turns = list(self._sizes.turns) if self._sizes else []
        if self._is_by_size:
            self._turns.sort(key=lambda turn: -turn.tokens)

    def _reorder(self) -> None:
        self._is_by_size = not self._is_by_size
        chosen = self._turns[self._at : self._at + 1]
        self._sort()
        self._at = self._turns.index(chosen[0]) if chosen and not self._is_by_size else 0

    def _move(self, by: int) -> None:
        self._at = max(0, min(self._at + by, len(self._turns) - 1))

    def _edit(self, action: Callable[[View, Part], None]) -> None:
        if not self._turns or (message := self._turns[self._at].message) is None:
            raise OmniError("usage", "This is no turn of the history, so it cannot be changed.")
        action(self, Part(message, is_turn=True))

    def _undo(self) -> None:
        if self._edits:
            undo = Undo(session=self.chat.session.id, latest=self._latest)
            self._latest = self.chat.link.call(undo).latest
            self._edits -= 1
            self._measure()

    def keys(self) -> Keys:
        return {
            "up": partial(self._move, -1),
            "down": partial(self._move, 1),
            "pageup": partial(self._move, -10),
            "pagedown": partial(self._move, 10),
            "home": partial(self._move, -len(self._turns)),
            "end": partial(self._move, len(self._turns)),
            "t": partial(self._edit, history_edits.trim),
            "d": partial(self._edit, history_edits.drop),
            "s": partial(self._edit, history_edits.squash),
            "a": partial(history_edits.slim, self),
            "o": self._reorder,
            "u": self._undo,
        }

    def help(self) -> list[tuple[str, str]]:
        order = ("o", "order by time" if self._is_by_size else "order by size")
        undo = [("u", "undo")] if self._edits else []
        edits = [("t", "trim"), ("d", "drop"), ("s", "squash"), ("a", "slim all")]
        return [("↑↓", "move"), *edits, *undo, order]

    def heading(self) -> Line:
        return [("Context", "bold"), (" · without the engine's own prompt", "dim")]

    def body(self, room: int) -> list[Line]:
        if self._sizes is None:
            return []
        gauge = size_bars.bar(size_bars.totals(self._turns), self._sizes.window, width() - 4, "·")
        advice: Line = []
        if self._gain:
            advice = [
                ("  a", "cyan"),
                f" masks old tool output, and saves about {short(self._gain)}",
            ]
        lines: list[Line] = [["  ", *gauge], ["  ", *size_bars.legend(self._turns)], advice]
        most = max((turn.tokens for turn in self._turns), default=0)
        for at in self._window.around(self._at, len(self._turns), room - len(lines)):
            turn, is_chosen = self._turns[at], at == self._at
            prompt: Piece = (turn.prompt, "bold") if is_chosen else turn.prompt
            number: Piece = (f"{turn.number or '':>4} ", "dim")
            bar = size_bars.bar(size_bars.by_kind(turn), most, width() // 3)
            lines.append([pointer(is_chosen), number, *bar, f" {short(turn.tokens):>4}  ", prompt])
        return lines
