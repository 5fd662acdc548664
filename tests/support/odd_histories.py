"""Random histories with all that imports, edits and other engines can leave in one."""

import random
from itertools import count

from msgspec.structs import replace
from PIL import Image

from omni_daemon.mock_model import THOUGHT, sign
from omni_protocol.messages import Attachment, Message, Text, Thinking, ToolCall, ToolResult
from tests.support.samples import PDF, PIXEL, pdf, picture

_MAKERS = {
    "claude": ("anthropic", "claude-opus-5-6"),
    "codex": ("responses", "gpt-6.3-astra"),
    "gemini": ("gemini", "gemini-3.8-flash"),
    "chat": ("chat", "rehearsal"),
    None: ("chat", None),
}
_TEXTS = [
    "",
    " \n",
    "/help",
    "?",
    "$x",
    "é😀\u2028",
    "\x00\x1b[2J",
    "<hook_context>",
    "a\n" * 99,
]
_IDS = ["", "0", "same", "same", "functions.ls:0", "call_a|fc_b", "é", "c" * 41, "c" * 200, "ls__1"]
_NAMES = ["ls", "Bash", "exec", "", "mcp__a.b/c", "two words", "1st", "n" * 65, "n" * 200]
_INPUTS = [{}, {"path": "a", "deep": {"list": [None, 1.5]}}, "", "free text", '{"cut": "of', "[1]"]
_FILES = [
    PIXEL,
    replace(PIXEL, media_type="image/jpeg"),
    picture(Image.new("P", (2, 2)), "GIF"),
    picture(Image.new("RGB", (2, 2)), "BMP"),
    picture(Image.new("1", (8001, 8))),
    Attachment("image/png", "AAAA", "damaged.png"),
    Attachment("application/zip", "AAAA", "archive.zip"),
    PDF,
    pdf("Locked.", trailer="/Encrypt<</Filter/Standard>>"),
]
_SCREENSHOTS = (picture(Image.new("1", (2001, 8))),) * 21


class OddHistories:
    def __init__(self, seed):
        self.dice, self._numbers = random.Random(seed), count()

    def word(self):
        return f"word{next(self._numbers)}x"

    def history(self):
        """It may begin or end with any role."""
        steps = self.dice.choices([self._prompt, self._reply, self._orphan], [4, 6, 1], k=6)
        return [message for step in steps for message in step()]

    def _text(self):
        return Text(self.dice.choice(_TEXTS) if self._happens(0.4) else self.word())

    def _happens(self, chance):
        return self.dice.random() < chance

    def _content(self, files=0.25):
        if self._happens(files / 20):
            return _SCREENSHOTS
        return tuple(
            self.dice.choice(_FILES) if self._happens(files) else self._text()
            for _ in range(self.dice.choice([0, 1, 1, 1, 2, 3]))
        )

    def _prompt(self):
        yield Message("user", self._content(), literal=True, synthetic=self._happens(0.1))

    def _result(self, call_id):
        return Message("tool", (ToolResult(call_id, self._content(), self._happens(0.3)),))

    def _orphan(self):
        yield self._result(self.dice.choice(_IDS))

    def _reply(self):
        choose = self.dice.choice
        engine = choose([*_MAKERS])
        api, model = _MAKERS[engine]
        calls = [
            ToolCall(choose(_IDS), choose(_NAMES), choose(_INPUTS))
            for _ in range(choose([0, 0, 1, 1, 3]))
        ]
        thought = Thinking(THOUGHT, choose([sign(api, THOUGHT), None]))
        parts = [*[thought] * choose([0, 1]), *self._content(files=0.05), *calls]
        if self._happens(0.2):
            self.dice.shuffle(parts)
        yield Message("assistant", tuple(parts), engine=engine, model=model)
        self.dice.shuffle(calls)
        for call in calls:
            if self._happens(0.1):
                yield from self._prompt()
            if self._happens(0.85):
                yield self._result(call.id)
