"""Writing the prompt for a rerun, a replay or a race, and choosing the files that it gets."""

import re
from functools import partial
from typing import Literal

from omni_client.chat.panels.drawing import Line, gap
from omni_client.chat.panels.files_preview import FilesPreview
from omni_client.chat.panels.points import Point
from omni_client.chat.panels.race_start import EngineChoice
from omni_client.chat.panels.scrolling import Pages
from omni_client.chat.panels.view import Keys, View
from omni_client.render.words import counted
from omni_protocol.errors import OmniError
from omni_protocol.requests.rerun import PrepareRerun, Rerun
from omni_protocol.requests.send import Accepted

Purpose = Literal["rerun", "replay", "race"]
_Files = Literal["as now", "as then", "as then, in a worktree"]

# A notice may point to the command's options, for which this view has its own choice.
_OPTIONS = re.compile(r" \(see --[^)]*\)")
_TITLES: dict[Purpose, str] = {"rerun": "Rerun", "replay": "Replay", "race": "Race"}
_EFFECTS: dict[_Files, str] = {
    "as now": "Your files stay as they are.",
    "as then": "Your files go back first, as shown below.",
    "as then, in a worktree": "The fork works on a copy, and your files stay.",
}


class Rerunning(View):
    def __init__(
        self, back: View, point: Point, files: FilesPreview, purpose: Purpose, later: int
    ) -> None:
        chat = back.chat
        asked = PrepareRerun(session=chat.session.id, message=point.id, start_engine=False)
        self._anchor = chat.link.call(asked)
        super().__init__(chat, back, "❯ ", self._anchor.text)
        self._point, self._files, self._purpose, self._later = point, files, purpose, later
        self._choice: _Files | None = None
        self._pages = Pages()

    @property
    def _offered(self) -> list[_Files]:
        """The first is the default. It never changes the user's own files."""
        if self._files.is_missing(self._point):
            return ["as now"]
        if self._purpose == "race":
            return ["as then", "as now"]
        if self._files.changed(self._point):
            return ["as now", "as then", "as then, in a worktree"]
        return ["as now", "as then, in a worktree"]

    @property
    def _chosen(self) -> _Files:
        return self._choice if self._choice in self._offered else self._offered[0]

    def _next_files(self) -> None:
        self._choice = self._offered[(self._offered.index(self._chosen) + 1) % len(self._offered)]

    @property
    def _only_replays(self) -> bool:
        is_empty = not self.buffer.text.strip()
        return is_empty and self._purpose == "replay" and self._anchor.role != "user"

    def _start(self) -> None:
        text = self.buffer.text
        if not (text.strip() or self._only_replays):
            raise OmniError("usage", "The prompt is empty.")
        request = Rerun(
            session=self.chat.session.id,
            message=self._anchor.id,
            text=None if text == self._anchor.text or self._only_replays else text,
            replay=self._purpose == "replay",
        )
        if self._purpose == "race":
            request.current_files = self._chosen == "as now"
            EngineChoice(self.chat, self, request).show()
        elif self._chosen == "as then, in a worktree":
            request.worktree = True
            self.work("Making a worktree", request, self._follow)
        else:
            request.files = self._chosen == "as then"
            self._follow(self.chat.link.call(request))

    def _follow(self, accepted: Accepted) -> None:
        self.close()
        self.chat.open(accepted.session.id)
        for notice in accepted.notices:
            self.chat.scrollback.remark(_OPTIONS.sub("", notice), "yellow")

    def keys(self) -> Keys:
        return {
            "enter": self._start,
            "tab": self._next_files,
            "pageup": partial(self._pages.turn, -1),
            "pagedown": partial(self._pages.turn, 1),
        }

    def help(self) -> list[tuple[str, str]]:
        enter = "choose engines" if self._purpose == "race" else "send"
        tab = [("Tab", "files")] if self._offered[1:] else []
        return [("Enter", enter), *tab, ("Ctrl-G", "editor")]

    def heading(self) -> Line:
        title = f"{_TITLES[self._purpose]} from {self._point.place}"
        return [(title, "bold"), ("" if self._purpose == "race" else " · in a fork", "dim")]

    def body(self, room: int) -> list[Line]:
        lines = gap(room)
        if self._purpose == "replay":
            turns = counted(self._later if self._only_replays else self._later + 1, "turn")
            lines.append([(f"  You pay for {turns}, one for each prompt.", "yellow")])
        options: list[Line] = [
            [(f"◉ {each}", "bold"), "  "] if each == self._chosen else [(f"○ {each}  ", "dim")]
            for each in self._offered
        ]
        lines.append(["  Files: ", *(piece for option in options for piece in option)])
        effect = (
            "Each attempt works on a copy." if self._purpose == "race" else _EFFECTS[self._chosen]
        )
        lines.append([(f"         {effect}", "dim")])
        lines += gap(room)
        diff = self._pages.of(self._files.lines(self._point), room - len(lines) - 1)
        return [*lines, self._files.heading(self._point, '"as then"'), *diff]
