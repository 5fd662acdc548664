"""What can be done at a point of the time machine."""

from collections.abc import Callable
from functools import partial

from msgspec import Struct

from omni_client.chat.panels import history_edits
from omni_client.chat.panels.drawing import Line, cell, gap, pointer
from omni_client.chat.panels.files_preview import FilesPreview, cautions
from omni_client.chat.panels.points import Point
from omni_client.chat.panels.rerunning import Purpose, Rerunning
from omni_client.chat.panels.scrolling import Pages, Window
from omni_client.chat.panels.view import Keys, View
from omni_client.chat.rows import fitted, width
from omni_client.render.words import counted
from omni_protocol.messages import ToolCall
from omni_protocol.requests.rewind import Rewind, What

_WORDS_CELLS, _ROOM_FOR_REMARKS = 44, 80


class _Choice(Struct):
    key: str
    words: str
    remark: str
    take: Callable[[], object]


class Choices(View):
    is_for_text = False

    def __init__(self, back: View, point: Point, files: FilesPreview, later: int) -> None:
        """`later` is the number of prompts after the point's turn."""
        gist = fitted(point.gist(back.chat.session.cwd), width() - 4)
        super().__init__(back.chat, back, f"  {gist} ")
        self._point, self._files, self._later = point, files, later
        self._chosen = "e"
        """The choices change once the files are read, so the chosen one is known by its key."""
        self._window, self._pages = Window(), Pages()

    def _choices(self) -> list[_Choice]:
        first = "Edit and rerun" if self._point.is_prompt else "Go on from here with a new prompt"
        choices = [
            _Choice("e", first, "in a fork; this session stays", partial(self._rerun, "rerun")),
            *self._rewinds(),
        ]
        if self._later:
            replay = f"Replay {counted(self._later, 'later prompt')}"
            remark = "edit this one first" if self._point.is_prompt else "for new replies"
            choices.append(_Choice("p", replay, remark, partial(self._rerun, "replay")))
        race = f"Race {'it' if self._point.is_prompt else 'a new prompt'} on several engines"
        choices.append(_Choice("r", race, "each in a worktree", partial(self._rerun, "race")))
        return [*choices, *self._edits()]

    def _rewinds(self) -> list[_Choice]:
        talk = "Take back the conversation"
        alone = _Choice("c", talk, "the files stay", partial(self._back, "conversation"))
        if not (changed := self._files.changed(self._point)):
            return [alone]
        files = counted(changed, "file")
        return [
            _Choice("b", f"{talk} and {files}", "as shown below", partial(self._back, "both")),
            alone,
            _Choice("f", f"Take back {files}", "the turns stay", partial(self._back, "files")),
        ]

    def _edits(self) -> list[_Choice]:
        turn, message = self._point.turn, self._point.message
        part = history_edits.Part(self._point.id, is_turn=message is None)
        noun = "message" if message else "turn"
        drop = partial(history_edits.drop, self, part)
        edits = [_Choice("d", f"Drop this {noun}", "later turns and the files stay", drop)]
        if message is None:
            squash = partial(history_edits.squash, self, part)
            edits.append(_Choice("s", "Squash this turn", "a summary takes its place", squash))
        elif message.role == "assistant" and ToolCall not in map(type, message.parts):
            reword = partial(history_edits.reword, self, part)
            edits.append(_Choice("w", "Reword this reply", "later turns stay", reword))
        if message.role == "tool" if message else turn.tool_tokens:
            trim = partial(history_edits.trim, self, part)
            edits.append(_Choice("t", "Trim its tool output", "the two ends stay", trim))
        return edits

    def _rerun(self, purpose: Purpose) -> None:
        Rerunning(self, self._point, self._files, purpose, self._later).show()

    def _back(self, what: What) -> None:
        chat, changed = self.chat, self._files.changed(self._point)
        latest = self._files.latest(self._point)
        request = Rewind(
            session=chat.session.id, message=self._point.id, what=what, latest=latest, to_draft=True
        )
        chat.save_draft()
        # Esc could not call this off, so it is not made in the background.
        done = chat.link.call(request)
        self.close()
        for caution in cautions(done.files) if done.files else ():
            chat.scrollback.remark(caution, "yellow")
        if done.files:
            chat.tip = ":undo files reverses this."
        else:
            left = "" if changed == 0 else "The files stay as they are now. "
            chat.tip = f"{left}:undo reverses this."

    def _at(self, choices: list[_Choice]) -> int:
        return next((at for at, each in enumerate(choices) if each.key == self._chosen), 0)

    def _move(self, by: int) -> None:
        choices = self._choices()
        self._chosen = choices[(self._at(choices) + by) % len(choices)].key

    def keys(self) -> Keys:
        choices = self._choices()
        return {
            **{choice.key: choice.take for choice in choices},
            "enter": choices[self._at(choices)].take,
            "up": partial(self._move, -1),
            "down": partial(self._move, 1),
            "pageup": partial(self._pages.turn, -1),
            "pagedown": partial(self._pages.turn, 1),
        }

    def help(self) -> list[tuple[str, str]]:
        return [("↑↓", "move"), ("Enter", "or its letter does it")]

    def heading(self) -> Line:
        return [("Time machine", "bold"), (f" · {self._point.name}", "dim")]

    def body(self, room: int) -> list[Line]:
        choices, lines = self._choices(), list[Line]()
        for at in self._window.around(self._at(choices), len(choices), room - 1):
            choice, is_chosen = choices[at], at == self._at(choices)
            words = cell([(choice.words, "bold") if is_chosen else choice.words], _WORDS_CELLS)
            remark = choice.remark if width() >= _ROOM_FOR_REMARKS else ""
            lines.append([pointer(is_chosen), (f"{choice.key}  ", "cyan"), *words, (remark, "dim")])
        lines += gap(room)
        diff = self._pages.of(self._files.lines(self._point), room - len(lines) - 1)
        return [*lines, self._files.heading(self._point), *diff]
