"""The field in which a permission request, a plan or a question is answered.

Each choice has a short text that can be typed. The arrows only help to fill that in.
"""

from collections.abc import Callable, Collection
from itertools import zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from omni_client.chat.fields import Field
from omni_client.chat.rows import wrapped
from omni_client.interact.answering import Dialogue
from omni_client.terminal import Style, out
from omni_protocol.errors import OmniError
from omni_protocol.settings import Answer, Permissions, Question
from omni_protocol.views import InboxItem

_DECLINE = "-"
_CARRY_OUT = {
    "ask": "and ask before each change",
    "edits": "and edit files without asking",
    "auto": "in auto mode",
    "all": "and never ask",
}


class _Option(NamedTuple):
    key: str
    label: str
    description: str = ""


def _label(question: Question) -> str:
    if question.multiple:
        return "Space marks, Enter answers > "
    if question.options:
        return "Your choice > " if question.only_options else "A number, or your own words > "
    wanted = {"text": "Your answer", "number": "A number", "integer": "A whole number"}
    return f"{wanted[question.expects]} > "


class AnswerField(Field):
    def __init__(
        self,
        item: InboxItem,
        decide: Callable[[InboxItem, Answer], None],
        after_plan: Callable[[], Permissions | None],
        modes: Collection[Permissions] = (),
    ) -> None:
        """`modes` are those of the engine, in which a plan may be carried out."""
        super().__init__("", self._take)
        self.item, self._decide, self._after_plan = item, decide, after_plan
        self._has_auto = "auto" in modes
        self._dialogue = Dialogue(item)
        self.edited_plan: str | None = None
        self._at: int | None = None
        self._show_prompt()

    def _show_prompt(self) -> None:
        self.buffer.reset()
        if not (question := self._dialogue.question):
            self.label = "Carry it out? " if self.item.kind == "plan" else "Allow? "
            self.title = "" if self.item.kind == "plan" else self.item.summary
            return
        count = len(self.item.questions)
        notes = (
            f"{self._dialogue.answered + 1} of {count}" if count > 1 else "",
            "Enter skips it" if question.optional else "",
            "← goes back" if self._dialogue.answered else "",
        )
        header = question.header and f"{question.header}: "
        note = " · ".join(filter(None, notes))
        self.title, self.label = header + question.text + (note and f" ({note})"), _label(question)
        # Nothing that grants is chosen in advance, so that a stray Enter allows nothing.
        self._at = 0 if question.options and not question.optional else None

    @property
    def _other_modes(self) -> dict[str, Permissions]:
        """The further ways to approve a plan: their keys, and the modes that they lead to."""
        usual = self._after_plan() or "ask"
        modes: dict[str, Permissions] = {"a": "edits"} if usual == "ask" else {"c": "ask"}
        if self._has_auto and usual != "auto":
            modes["u"] = "auto"
        return modes

    @property
    def _options(self) -> list[_Option]:
        if question := self._dialogue.question:
            described = enumerate(zip_longest(question.options, question.descriptions), 1)
            offered = [_Option(str(n), label, about or "") for n, (label, about) in described]
            return [*offered, _Option(_DECLINE, "Decline to answer")]
        if self.item.kind == "plan":
            usual = _CARRY_OUT.get(self._after_plan() or "ask", "in the earlier mode")
            return [
                _Option("y", f"Yes, {usual}"),
                *(_Option(key, f"Yes, {_CARRY_OUT[m]}") for key, m in self._other_modes.items()),
                _Option("e", "Edit it first"),
                _Option("n", "No; type your changes after the n"),
            ]
        always = _Option("a", f"Yes, and allow for this session: {self.item.grant or 'the same'}")
        return [
            _Option("y", "Yes"),
            *([always] if self.item.can_allow_for_session else []),
            _Option("n", "No; a reason may follow the n"),
        ]

    @property
    def _line(self) -> str:
        """What Enter would answer: the typed text, or else the option at the arrow."""
        if self.buffer.text or self._at is None:
            return self._spelled(self.buffer.text)
        return self._options[self._at].key

    def _spelled(self, typed: str) -> str:
        """Turns the number of a permission's or a plan's option into its letter."""
        if self.item.questions:
            return typed
        word, space, rest = typed.partition(" ")
        letters = {str(number): option.key for number, option in enumerate(self._options, 1)}
        return letters.get(word, word) + space + rest

    @property
    def wants_editor(self) -> bool:
        return self._dialogue.wants_editor(self._line)

    @property
    def _marked(self) -> list[str] | None:
        """The numbers that are chosen, or None unless the input is a list of several choices."""
        question = self._dialogue.question
        if not (question and question.multiple):
            return None
        words = self.buffer.text.replace(",", " ").split()
        return words if all(word.isdecimal() for word in words) else None

    @property
    def words(self) -> str:
        """The typed text, unless it only marks choices."""
        return "" if self._marked else self.buffer.text

    @property
    def can_mark(self) -> bool:
        """After a typed number, Space is only a space."""
        return self._marked is not None and self.buffer.text[-1:] in ("", " ")

    def mark(self) -> None:
        if self._at is not None and (key := self._options[self._at].key) != _DECLINE:
            marked = sorted({*(self._marked or ())} ^ {key}, key=int)
            self.replace("".join(f"{number} " for number in marked))

    def step(self, by: int) -> None:
        if self.buffer.document.line_count > 1:
            super().step(by)
            return
        options = self._options
        self._at = (min(by, 0) if self._at is None else self._at + by) % len(options)
        is_only_a_key = any(
            self._spelled(self.buffer.text.strip()) == option.key for option in options
        )
        if is_only_a_key and self._marked is None:
            self.buffer.reset()

    def clear(self) -> None:
        self._at = None
        self.buffer.reset()

    def back(self) -> None:
        if self._dialogue.answered:
            self._dialogue.back()
            self._show_prompt()

    def _take(self, typed: str) -> None:
        line = self._line
        if line == "n" and not typed:
            self.replace("n ")  # A reason may follow, and Enter sends it.
            return
        try:
            answer = self._answer(line)
        except OmniError:
            self.discard()  # The next answer would be appended to it.
            raise
        if answer:
            self._dialogue = Dialogue(self.item)  # The daemon may refuse the answer.
        if self.item.questions:
            self._show_prompt()
        if answer:
            self._decide(self.item, answer)
            self.buffer.reset()

    def _answer(self, line: str) -> Answer | None:
        """Returns None if another question follows."""
        if self.item.questions:
            if line.strip() == _DECLINE:
                return Answer(allow=False)
            before = self._dialogue.answered
            answer = self._dialogue.take(line)
            if self._dialogue.answered == before:
                raise OmniError("usage", self._dialogue.complaint or "It needs an answer.")
            return answer
        if self.item.kind == "plan" and (mode := self._other_modes.get(line.strip().lower())):
            return Answer(allow=True, plan=self.edited_plan, permissions=mode)
        if (answer := self._dialogue.take(line)) is None:
            raise OmniError("usage", "Answer with a number, y, or n and a reason.")
        return replace(answer, plan=self.edited_plan)

    def below(self) -> list[str]:
        options, marked = self._options, self._marked
        keys = [option.key for option in options]
        at = self._at
        if marked is None and (typed := self._spelled(self.buffer.text).partition(" ")[0]):
            at = keys.index(typed) if typed in keys else None
        blocks = []
        for number, option in enumerate(options):
            has_box = marked is not None and option.key != _DECLINE
            box = ("[x] " if option.key in (marked or ()) else "[ ] ") if has_box else ""
            dot = "." if option.key.isdecimal() else " "
            name = option.key + dot if self.item.questions else f"{number + 1}. {option.key} "
            mark = f"{'▸' if number == at else ' '} {name} {box}"
            styles: list[Style] = ["cyan"] if number == at else []
            rows = wrapped(option.label, *styles, mark=mark)
            if option.description:
                rows += wrapped(option.description, "dim", mark=" " * len(mark))
            blocks.append(rows)
        return _around(blocks, at or 0, max(4, out.size.lines // 2))


def _around(blocks: list[list[str]], at: int, room: int) -> list[str]:
    """Returns at most `room` rows, among which the block `at` begins."""
    rows = [row for block in blocks for row in block]
    if len(rows) <= room:
        return rows
    start = sum(map(len, blocks[:at]))
    first = min(start, max(0, start + len(blocks[at]) - room + 1))
    return [*rows[first : first + room - 1], *wrapped("↑↓ for the other choices", "dim", mark="  ")]
