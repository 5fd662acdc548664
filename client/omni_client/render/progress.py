"""A turn as it happens: the reply on standard output, all else on standard error."""

from omni_client.terminal import Screen, Style, err, out
from omni_protocol import events
from omni_protocol.messages import ToolCall, ToolResult, describe_call, first_line, split_command
from omni_protocol.views import ShownMessage


class Progress:
    def __init__(self, show_reply: bool = True) -> None:
        self._show_reply = show_reply
        self._open_line: Screen | None = None
        """The screen whose last line is unfinished."""
        self._has_replied = False
        self._is_mid_reply = False

    def show(self, event: events.Event) -> None:
        match event:
            case events.Delta(kind="text") | events.AsideDelta() if self._show_reply:
                self.reply(event.text)
            case events.Delta(kind="thinking") if err.is_terminal:
                self._stream(err, event.text, "dim")
            case events.MessageAdded(message=message):
                self._message(message)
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

    def _message(self, message: ShownMessage) -> None:
        if message.role == "assistant":
            self.end_line()
            self._is_mid_reply = False
        for part in message.parts:
            if isinstance(part, ToolCall):
                self.remark(f"→ {describe_call(part)}", "magenta")
            elif isinstance(part, ToolResult) and (line := first_line(message.text)):
                self.remark(f"  {line}", "red" if part.is_error else "dim")
