"""A place in a history that the time machine can go back to, and its row in the list."""

from msgspec import Struct

from omni_client.chat import tool_calls
from omni_client.chat.panels.drawing import Line, Piece, cell, pointer, spread
from omni_client.chat.rows import width
from omni_client.render import size_bars, words
from omni_client.terminal import Style
from omni_protocol.messages import Thinking, ToolCall, first_line
from omni_protocol.requests.show import ShownTurn
from omni_protocol.requests.versions import Versions
from omni_protocol.views import CallSummary, Session, ShownMessage

_WIDE, _FILES_CELLS, _COUNT_CELLS, _BAR_CELLS = 90, 24, 9, 10
_BEHIND = {"clear": "cleared", "compaction": "compacted"}
_ROLE_MARKS: dict[str, tuple[str, Style]] = {
    "user": ("> ", "cyan"),
    "assistant": ("● ", "green"),
    "tool": ("⎿ ", "magenta"),
}


class Point(Struct):
    turn: ShownTurn
    message: ShownMessage | None = None
    """With None, the point is the whole turn."""

    @property
    def id(self) -> str:
        return self.message.id if self.message else self.turn.message

    @property
    def is_prompt(self) -> bool:
        """Going back to a prompt leaves it out. Going back to any other message keeps it."""
        return self.message is None or self.message.role == "user"

    @property
    def name(self) -> str:
        return f"message {self.message.index}" if self.message else f"turn {self.turn.number}"

    @property
    def place(self) -> str:
        return f"{'before' if self.is_prompt else 'after'} {self.name}"

    def gist(self, cwd: str) -> str:
        return gist(self.message, cwd) if self.message else self.turn.prompt


def state_of(session: Session) -> object:
    """Returns a value that changes when the history does, and when a turn ends."""
    return session.updated, session.message_count, session.turn


def call_titles(message: ShownMessage, cwd: str) -> list[str]:
    summaries = message.call_summaries
    return [
        tool_calls.title(tool_calls.Call(p.id, p.name, summaries.get(p.id, CallSummary())), cwd)
        for p in message.parts
        if isinstance(p, ToolCall)
    ]


def gist(message: ShownMessage, cwd: str) -> str:
    opening = message.result_summary[0] if message.result_summary else first_line(message.text, 300)
    said = (opening, *call_titles(message, cwd))
    has_thought = any(isinstance(part, Thinking) for part in message.parts)
    return " · ".join(filter(None, said)) or ("(thinking)" if has_thought else "(empty)")


def full_text(message: ShownMessage, cwd: str) -> str:
    calls = (f"→ {title}" for title in call_titles(message, cwd))
    return "\n".join(filter(None, (message.text, *calls)))


def _files(turn: ShownTurn) -> Line:
    if width() < _WIDE:
        count = f" {words.counted(len(turn.files), 'file')}" if turn.files else ""
        return [(count.rjust(_COUNT_CELLS if turn.behind else 0), "yellow")]
    more = f" +{len(turn.files) - 1}" if turn.files[1:] else ""
    name = turn.files[0].rpartition("/")[2] if turn.files else ""
    shown = words.clipped(name, _FILES_CELLS - len(more)) + more
    return ["  ", *cell([(shown, "yellow")], _FILES_CELLS), " "]


def header() -> Line:
    right = f"{'files':<{_FILES_CELLS}}{'tokens':>{_BAR_CELLS + 6}}  age"
    return spread([("  turn", "dim")], [(right if width() >= _WIDE else "tokens", "dim")])


def row(point: Point, cwd: str, *, is_chosen: bool, most: int, versions: Versions | None) -> Line:
    """`most` is the size of the largest turn, which fills its bar."""
    turn, message = point.turn, point.message
    text: Piece = point.gist(cwd)
    if is_chosen or turn.behind or (message and message.role == "tool"):
        text = (point.gist(cwd), "bold" if is_chosen else "dim")
    right: list[Piece] = []
    if versions:
        right.append((f" {versions.own + 1} of {len(versions.versions)}", "magenta"))
    if message:
        left: Line = [(f"{message.index:>8} ", "dim"), _ROLE_MARKS[message.role]]
        size, age = message.tokens, ""
    else:
        left = [(f"{turn.number:>4}  ", "dim")]
        size, age = turn.tokens, words.age(turn.time) if turn.time else ""
        right += [(f" {_BEHIND[turn.behind]}", "dim")] if turn.behind else []
        right += _files(turn)
        if width() >= _WIDE:
            right += size_bars.bar(size_bars.by_kind(turn), most, _BAR_CELLS)
    right.append((f" {size_bars.short(size):>4}", "dim"))
    if width() >= _WIDE:
        right.append((f" {age:>4}", "dim"))
    return spread([pointer(is_chosen), *left, text], right)
