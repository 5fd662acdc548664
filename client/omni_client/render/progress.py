"""A turn as it happens: the reply on standard output, all else on standard error."""

from omni_client.terminal import Screen, Style, err, out
from omni_protocol import events
from omni_protocol.messages import (
    ToolCall,
    ToolResult,
    first_line,
    split_command,
    split_shell,
)
from omni_protocol.views import LiveWork, ShownMessage, UsageLimit, reset_time

_TODO_MARKS = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]"}
_NEAR_LIMIT = 0.8


def limit_warning(limit: UsageLimit) -> str | None:
    if not limit.used or limit.used < _NEAR_LIMIT:
        return None
    resets = f" It resets {reset_time(limit.resets_at)}." if limit.resets_at else ""
    return f"{limit.used:.0%} of the {limit.name} limit is used.{resets}"


class Progress:
    def __init__(self, show_reply: bool = True) -> None:
        self._show_reply = show_reply
        self._open_line: Screen | None = None
        """The screen whose last line is unfinished."""
        self._has_replied = False
        self._is_mid_reply = False
        self._work = LiveWork()
        self._warned: set[str] = set()

    def show(self, event: events.Event) -> None:
        match event:
            case events.Delta(kind="text") | events.AsideDelta() if self._show_reply:
                self.reply(event.text)
            case events.Delta(kind="thinking") if err.is_terminal:
                self._stream(err, event.text, "dim")
            case events.MessageAdded(message=message):
                self._message(message)
            case events.WorkChanged(work=work):
                self._show_work(work)
            case events.Activity(text=text):
                self.remark(text, "dim")
            case events.NoteAdded(note=note) if note.kind == "command" and "\n" in note.text:
                if self._show_reply:
                    self.reply(split_command(note.text)[1])
            case events.NoteAdded(note=note) if note.kind not in (
                "error",
                "aside",
                "interrupted",
                "command",
            ):
                self.remark(note.text, "yellow")

    def reply(self, text: str) -> None:
        if self._has_replied and not self._is_mid_reply:
            self.end_line()
            out.write("\n")
        self._has_replied = self._is_mid_reply = True
        self._stream(out, text)

    def remark(self, text: str, style: Style) -> None:
        self.make_room()
        err.line(text, style)

    def make_room(self) -> None:
        """Ends the open line before one goes to standard error, unless it is in a pipe."""
        if self._open_line is err or out.is_terminal:
            self.end_line()

    def end_line(self) -> None:
        if self._open_line:
            self._open_line.write("\n")
            self._open_line = None

    def _stream(self, screen: Screen, text: str, *styles: Style) -> None:
        if self._open_line is not screen:
            self.end_line()
        screen.write(screen.text(text, *styles))
        if text:
            self._open_line = None if text.endswith("\n") else screen

    def _show_work(self, work: LiveWork) -> None:
        """Prints a line for each to-do and sub-agent that has moved on, and for a limit nearby."""
        before, self._work = self._work, work
        for todo in work.todos:
            if todo not in before.todos:
                self.remark(f"  {_TODO_MARKS[todo.status]} {first_line(todo.text)}", "dim")
        known = {(agent.id, agent.status) for agent in before.agents}
        for agent in work.agents:
            if (agent.id, agent.status) not in known:
                about = first_line(agent.description)
                self.remark(f"  sub-agent {agent.id} {agent.status}: {about}", "dim")
        for limit in work.limits:
            if limit.name not in self._warned and (warning := limit_warning(limit)):
                self._warned.add(limit.name)
                self.remark(warning, "yellow")

    def _message(self, message: ShownMessage) -> None:
        run = split_shell(message.text) if message.synthetic and message.role == "user" else None
        if run and self._show_reply:
            self.reply(run.output)
        if message.role == "assistant":
            self.end_line()
            self._is_mid_reply = False
        for part in message.parts:
            if isinstance(part, ToolCall):
                self.remark(f"→ {message.title_of(part)}", "magenta")
            elif isinstance(part, ToolResult) and message.result_summary:
                line = first_line(message.result_summary[0])
                self.remark(f"  {line}", "red" if part.is_error else "dim")
