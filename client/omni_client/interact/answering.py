"""Turns what a person types into the answer to a permission request or a question."""

import os
import select
from collections.abc import Sequence
from contextlib import suppress
from typing import TextIO

from omni_client import terminal
from omni_client.render.inbox import item_block
from omni_client.render.progress import Progress
from omni_client.sdk.connection import Connection
from omni_client.terminal import err
from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.requests.inbox import Decide
from omni_protocol.settings import Answer, Question
from omni_protocol.views import InboxItem


def answering(choices: Sequence[tuple[str, ...]]) -> Answer:
    return Answer(allow=True, replies=tuple(map(", ".join, choices)), choices=tuple(choices))


class Dialogue:
    """Takes typed lines until it has an answer."""

    def __init__(self, item: InboxItem) -> None:
        self.item = item
        self.complaint: str | None = None
        """Why the last line did not answer its question."""
        self._choices: list[tuple[str, ...]] = []

    @property
    def answered(self) -> int:
        return len(self._choices)

    @property
    def question(self) -> Question | None:
        """The question that the next line answers."""
        return next(iter(self.item.questions[self.answered :]), None)

    def back(self) -> None:
        self._choices.pop()

    @property
    def prompt(self) -> str:
        if self.question:
            return f"{self.question.text} > "
        if self.item.kind == "plan":
            return "Carry it out? [y]es, [e]dit it first, [n]o and what to change > "
        always = ", [a]lways in this session" if self.item.can_allow_for_session else ""
        return f"Allow? [y]es{always}, [n]o and a reason > "

    def wants_editor(self, line: str) -> bool:
        return self.item.kind == "plan" and line.strip().lower() in ("e", "edit")

    def take(self, line: str) -> Answer | None:
        if self.item.questions:
            return self._take_reply(line.strip())
        word, _, reason = line.strip().partition(" ")
        match word.lower().rstrip(",:"), reason:
            case "y" | "yes", "":
                return Answer(allow=True)
            case "a" | "always", "" if self.item.can_allow_for_session:
                return Answer(allow=True, for_session=True)
            case "n" | "no", _:
                return Answer(allow=False, reason=reason.strip() or None)
        return None

    def _take_reply(self, typed: str) -> Answer | None:
        question = self.item.questions[len(self._choices)]
        labels, self.complaint = question.chosen(typed), None
        try:
            question.check(labels)
        except OmniError as error:
            self.complaint = error.problem.message if typed else None
            return None
        self._choices.append(labels)
        return answering(self._choices) if len(self._choices) == len(self.item.questions) else None


def edited_plan(item: InboxItem) -> str:
    from omni_client.interact import editor

    return editor.edit_text(item.detail)


def _edited(dialogue: Dialogue) -> Answer | None:
    """Approves the plan as the user leaves it. Emptying it, or a failed editor, decides nothing."""
    try:
        plan = edited_plan(dialogue.item)
    except OmniError as error:
        terminal.report(error.problem)
        return None
    return Answer(allow=True, plan=plan) if plan.strip() else None


class Asker:
    """Asks the person at this terminal a turn's requests, one at a time."""

    def __init__(self, daemon: Connection, progress: Progress) -> None:
        self._daemon, self._progress = daemon, progress
        self._waiting: list[Dialogue] = []
        self._keys: TextIO | None = None

    @property
    def descriptors(self) -> list[int]:
        return [self._keys.fileno()] if self._keys and self._waiting else []

    def add(self, item: InboxItem) -> bool:
        """Queues the request. Returns False if there is no terminal to ask in."""
        self._keys = self._keys or terminal.keyboard()
        if self._keys:
            self._waiting.append(Dialogue(item))
            if len(self._waiting) == 1:
                self._ask()
        return self._keys is not None

    def resolved(self, event: events.InboxResolved) -> None:
        was_asking = bool(self._waiting) and self._waiting[0].item.id == event.id
        self._waiting = [dialogue for dialogue in self._waiting if dialogue.item.id != event.id]
        if was_asking:
            err.line(f"({event.resolution} elsewhere)", "dim")
            self._ask()

    def read(self) -> InboxItem | None:
        """Takes a typed line, if there is one. Returns the open item if the input has ended."""
        if not self.descriptors or not select.select(self.descriptors, [], [], 0)[0]:
            return None
        dialogue, line = self._waiting[0], os.read(self.descriptors[0], 65536)
        if not line:
            return dialogue.item
        typed = line.decode(errors="replace")
        if answer := _edited(dialogue) if dialogue.wants_editor(typed) else dialogue.take(typed):
            self._waiting.pop(0)
            with suppress(OmniError):  # Someone else was first.
                self._daemon.call(Decide(id=dialogue.item.id, answer=answer))
            self._ask()
        else:
            if dialogue.complaint:
                err.line(dialogue.complaint, "yellow")
            err.write(err.text(dialogue.prompt))
        return None

    def _ask(self) -> None:
        if self._waiting and self._keys:
            import termios

            # What was typed before the question appeared is no answer to it.
            termios.tcflush(self._keys, termios.TCIFLUSH)
            self._progress.make_room()
            dialogue = self._waiting[0]
            err.write(f"\a{item_block(err, dialogue.item)}{err.text(dialogue.prompt)}")
