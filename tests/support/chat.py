"""One session's chat in a wide and a narrow terminal, in a form that is the same on every run."""

import re

from omni_protocol.requests.new import New
from omni_protocol.settings import Settings
from tests.support.output import stable
from tests.support.panels import LINES, NARROW, WIDE
from tests.support.terminal import ENTER

_VARYING = {
    r"^[◐◓◑◒] .* · Esc interrupts$": "◐ Working · Esc interrupts",
    r"(?<= mode) · .*": " · …",
    r"^  \d+ more$": "  N more",
}


class Chats:
    """Keys go to the wide terminal, and both must show what is expected."""

    def __init__(self, omni, terminal, env=None, **settings):
        self._omni, self.daemon = omni, omni.connect()
        self.id = self.daemon.call(New(settings=Settings(name="work", **settings))).session.id
        self.both = self.wide, self.narrow = [
            terminal("attach", self.id, columns=columns, lines=LINES, env=env)
            for columns in (WIDE, NARROW)
        ]
        self.type = self.wide.type
        self.see(" mode · ")

    def see(self, *texts):
        for opened in self.both:
            for text in texts:
                opened.see(text)

    def see_no(self, text):
        for opened in self.both:
            opened.see_no(text)

    def say(self, text, *expected):
        self.type(text, ENTER)
        self.see(*expected)

    def rest(self, last):
        self.see(last)
        self.see_no("Esc interrupts")

    def screens(self, first, *texts):
        """Returns both screens from the last row that starts with `first`, once all texts show."""
        return "".join(self.screen(opened, first, *texts) for opened in self.both)

    def screen(self, opened, first, *texts):
        found = []

        def is_ready():
            rows = opened.text.split("\n")
            starts = [at for at, row in enumerate(rows) if row.startswith(first)]
            found[:] = rows[starts[-1] :] if starts else []
            return found and all(text in "\n".join(found) for text in texts)

        opened.until(is_ready, repr((first, *texts)))
        text = "".join(f"{row}\n" for row in found if row)
        for pattern, constant in _VARYING.items():
            text = re.sub(pattern, constant, text, flags=re.MULTILINE)
        return f"{f' {opened.screen.columns} columns ':=^40}\n{stable(self._omni, text)}"
