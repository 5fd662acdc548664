"""The list of the chat's keys and commands."""

from collections.abc import Mapping

from omni_client.chat.command import Command
from omni_client.chat.rows import wrapped
from omni_client.chat.state import COMMAND_PREFIX
from omni_client.terminal import out

_KEYS = (
    ("Enter", "send; during a turn, steer it"),
    ("Tab, Ctrl-Q", "during a turn, queue for after it"),
    ("Alt-Enter, Ctrl-J", "new line (\\ then Enter too)"),
    ("Esc", "interrupt the turn"),
    ("Shift-Tab", "next mode: ask, edits, plan, auto"),
    ("↑ ↓", "earlier prompts; ↑ first takes a steer back"),
    ("Shift-← →", "step between the versions of a message"),
    ("Ctrl-V", "paste an image"),
    ("Ctrl-C", "clear the input (Ctrl-_ brings it back)"),
    ("/", "the engine's commands and skills"),
    ("@", "name a file"),
    ("!COMMAND", "run it in your shell; the model sees the output"),
)
_COLUMN = 20


def _entry(name: str, text: str) -> list[str]:
    first, *rest = wrapped(text, mark=" " * _COLUMN)
    if len(name) >= _COLUMN:
        return [out.text(name, "cyan"), first, *rest]
    return [out.text(name, "cyan") + first[len(name) :], *rest]


def help_rows(commands: Mapping[str, Command]) -> list[str]:
    """Fits one screen, since it only names the commands."""
    names = " ".join(COMMAND_PREFIX + name for name in commands)
    entries = (("Commands", names), ("/help all", "what each does, and its key"), ("", ""), *_KEYS)
    return [row for name, text in entries for row in _entry(name, text)]


def command_rows(commands: Mapping[str, Command]) -> list[str]:
    return [
        row
        for name, command in commands.items()
        for row in _entry(
            f"{COMMAND_PREFIX}{name} {command.argument}".rstrip(),
            command.help + (command.key_name and f" ({command.key_name})"),
        )
    ]
