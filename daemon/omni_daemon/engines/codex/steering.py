"""Messages for a running turn, from when they are sent until the model gets them.

Codex cannot be asked to forget a steer, but it runs the hooks for prompts as it takes one. So each
steer has a ticket, a file that omni's hook removes. The hook blocks a steer whose ticket says that
it was taken back.
"""

import shlex
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

from omni_daemon.engines.codex.records import Json
from omni_protocol.messages import Message, Text

_FOLDER = "steers"
_WITHDRAWN = ".withdrawn"
# A sub-agent's prompts have no tickets. Of `rm` and omni's renaming, only one can succeed.
_SCRIPT = (
    'set -- "$1"/*; [ -e "$1" ] || exit 0; grep -q \'"agent_id":\' && exit 0;'
    f' ticket=${{1%{_WITHDRAWN}}}; rm "$ticket" 2>/dev/null && exit 0;'
    f' rm "$ticket{_WITHDRAWN}" || exit 0; echo "Taken back." >&2; exit 2'
)


def hook_table(scratch: Path) -> Json:
    command = shlex.join(["/bin/sh", "-c", _SCRIPT, "omni", str(scratch / _FOLDER)])
    return {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": command}]}]}


class Steering:
    def __init__(self, scratch: Path) -> None:
        self.unsent: list[Message] = []
        """Those that wait until Codex has recorded the turn's prompt."""
        self.has_blocked = False
        """The hook has blocked one in this turn, and Codex ends the turn at that."""
        self._sent: dict[str, tuple[Message, Path]] = {}
        self._folder, self._numbers = scratch / _FOLDER, count()

    def next_to_send(self) -> Message:
        message, ticket = self.unsent.pop(0), self._folder / f"{next(self._numbers):09}"
        self._folder.mkdir(mode=0o700, exist_ok=True)
        ticket.touch()
        self._sent[message.id] = message, ticket
        return message

    def refused(self, message: Message) -> None:
        """Codex did not take it, as when the turn has just ended."""
        if sent := self._sent.pop(message.id, None):
            sent[1].unlink(missing_ok=True)

    def take_back(self, message_id: str, *, has_hook: bool) -> bool:
        if unsent := [each for each in self.unsent if each.id == message_id]:
            self.unsent.remove(unsent[0])
            return True
        if has_hook and (sent := self._sent.get(message_id)):
            with suppress(FileNotFoundError):
                sent[1].rename(sent[1].with_suffix(_WITHDRAWN))
                del self._sent[message_id]
                return True
        return False

    def recorded_as(self, item: Json) -> Message | None:
        """Returns the steer that this item of the history is, if any. It is no longer pending."""
        texts = {piece.get("text") for piece in item["content"]}
        for message, _ in self._sent.values():
            if all(part.text in texts for part in message.parts if isinstance(part, Text)):
                return self._sent.pop(message.id)[0]
        return None

    def end_turn(self) -> None:
        """Codex drops the steers that it has not taken."""
        self.unsent, self._sent, self.has_blocked = [], {}, False
        shutil.rmtree(self._folder, ignore_errors=True)
