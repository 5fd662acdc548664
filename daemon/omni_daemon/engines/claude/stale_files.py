"""Keeps the model from overwriting a file on the strength of a read that it no longer has.

Claude Code refuses to write a file that has changed since the model read it. But a rewind makes it
forget each file that the removed turns touched, with the reads before them, and it overwrites a
file that it does not know. So for those files, omni makes the check from the remaining history.

Claude Code also takes a masked read for a real one, so omni has such a file read again.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from omni_daemon.engines.claude.permissions import present_text
from omni_daemon.engines.claude.records import held
from omni_daemon.history.masks import is_masked_input, is_masked_output, split_folds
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
    is_masked: bool = False


class StaleFiles:
    def __init__(self, cwd: str) -> None:
        self._cwd = cwd
        self._forgotten: dict[str, _Sight | None] = {}
        """None stands for a file whose only read was removed."""
        self._masked: set[str] = set()

    def loaded(self, context: Sequence[Message]) -> None:
        """Notes the files whose text the model last had where there is now a mask."""
        # An edit shows no whole text, and neither does the answer that a file has not changed.
        texts = (each for each in self._sights(context) if each.text or each.is_masked)
        last = {sight.path: sight.is_masked for sight in texts}
        self._masked = {path for path, is_masked in last.items() if is_masked}

    def rewound(self, unknown: Sequence[Message], context: Sequence[Message]) -> None:
        """`unknown` has the messages that were removed, and those that were fed in their place."""
        self.loaded(context)
        touched = list(self._sights(unknown))
        if not (touched or self._forgotten):
            return
        last = {sight.path: sight for sight in self._sights(context)}
        paths = {sight.path for sight in touched if sight.path in last or sight.was_read}
        self._forgotten = {path: last.get(path) for path in paths | self._forgotten.keys()}

    def seen(self, path: str) -> None:
        """Claude Code knows the file again, and makes the check itself."""
        self._forgotten.pop(self._real(path), None)

    def read(self, path: str) -> None:
        self._masked.discard(self._real(path))

    def is_masked(self, path: str) -> bool:
        return bool(self._masked) and self._real(path) in self._masked

    def mask_refusal(self, path: str) -> str | None:
        """Says why the model may neither edit nor write this file yet."""
        return _UNSEEN if self.is_masked(path) and os.path.isfile(self._real(path)) else None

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
                result = message.result
                is_masked_read = was_read and result is not None and is_masked_output(result)
                yield _Sight(
                    path=self._real(path),
                    time=message.time,
                    text=text,
                    was_read=was_read,
                    is_masked=is_masked_read or is_masked_input(text or ""),
                )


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
                output = text_of(split_folds(result)[0].content)
                yield path, "\n".join(_NUMBERED_LINE.findall(output)), True
            case ToolCall(name="Write", input={"file_path": str(path), "content": str(text)}):
                yield path, text, False
            case ToolCall(name="Edit", input={"file_path": str(path)}):
                yield path, None, False
