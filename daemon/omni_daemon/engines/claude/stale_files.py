"""Keeps the model from overwriting a file on the strength of a read that a rewind removed.

Claude Code refuses to write a file that has changed since the model read it. But a rewind makes it
forget each file that the removed turns touched, with the reads before them, and it overwrites a
file that it does not know. So for those files, omni makes the check from the remaining history.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from omni_daemon.engines.claude.permissions import present_text
from omni_daemon.engines.claude.records import held
from omni_protocol.messages import Message, ToolCall, text_of

_NUMBERED_LINE = re.compile(r"^ *\d+\t(.*)$", re.MULTILINE)
_CHANGED = "This file has been modified since read. Read it again before you write it."
_UNSEEN = "The conversation no longer holds this file's text. Read it before you write it."


class _Sight(Struct, kw_only=True):
    """A moment at which the model knew a file's text."""

    path: str
    time: float
    text: str | None = None
    was_read: bool = False


class StaleFiles:
    def __init__(self, cwd: str) -> None:
        self._cwd = cwd
        self._forgotten: dict[str, _Sight | None] = {}
        """None stands for a file whose only read was removed."""

    def rewound(self, unknown: Sequence[Message], context: Sequence[Message]) -> None:
        """`unknown` has the messages that were removed, and those that were fed in their place."""
        touched = list(self._sights(unknown))
        if not (touched or self._forgotten):
            return
        last = {sight.path: sight for sight in self._sights(context)}
        paths = {sight.path for sight in touched if sight.path in last or sight.was_read}
        self._forgotten = {path: last.get(path) for path in paths | self._forgotten.keys()}

    def seen(self, path: str) -> None:
        """Claude Code knows the file again, and makes the check itself."""
        self._forgotten.pop(self._real(path), None)

    def refusal(self, path: str) -> str | None:
        """Says why the model may not write this file yet. It reads the file."""
        path = self._real(path)
        if path not in self._forgotten or not os.path.isfile(path):
            return None
        if (sight := self._forgotten[path]) is None:
            return _UNSEEN
        is_newer = os.path.getmtime(path) > sight.time
        return _CHANGED if is_newer and present_text(path) != sight.text else None

    def _real(self, path: str) -> str:
        return os.path.realpath(os.path.join(self._cwd, path.replace("\0", "")))

    def _sights(self, messages: Iterable[Message]) -> Iterator[_Sight]:
        calls: dict[str, ToolCall] = {}
        for message in messages:
            calls |= {call.id: call for call in message.calls}
            for path, text, was_read in _files_in(message, calls):
                yield _Sight(path=self._real(path), time=message.time, text=text, was_read=was_read)


def _files_in(
    message: Message, calls: Mapping[str, ToolCall]
) -> Iterator[tuple[str, str | None, bool]]:
    """Yields each file's path, its text if that is known, and whether the model read it."""
    for part in message.parts:
        match held(part, "line"):
            case {"attachment": {"type": "file", "filename": str(path)}}:  # It was named with @.
                yield path, None, True
    if (result := message.result) and not result.is_error:
        match calls.get(result.call_id):
            case ToolCall(name="Read", input={"file_path": str(path)}):
                yield path, "\n".join(_NUMBERED_LINE.findall(text_of(result.content))), True
            case ToolCall(name="Write", input={"file_path": str(path), "content": str(text)}):
                yield path, text, False
            case ToolCall(name="Edit", input={"file_path": str(path)}):
                yield path, None, False
