"""Reading an edit-history plan strictly."""

import json
import re
from collections.abc import Callable, Iterator, Sequence

from omni_daemon.history import plan_text
from omni_daemon.history.outline import ROLES, Row, messages_in
from omni_daemon.history.plan_rules import Fault, faults_of_order
from omni_daemon.history.plan_text import TURN
from omni_daemon.history.ranges import is_range, parse_range, written
from omni_daemon.history.replacing import Replacer
from omni_daemon.history.steps import Addition, Borrowing, Insertion, Parsed, Replacement, Step
from omni_daemon.history.turns import is_prompt, turns_in
from omni_protocol.errors import OmniError

_SHORT_VERBS = ("pick", "edit", "drop", "trim", "squash", "replay", "insert")
_VERBS = {form: verb for verb in _SHORT_VERBS for form in (verb, verb[0])}
_VERBS |= {"replace": "replace", "slim": "slim"}
_LAST = r"[0-9]{1,9}|(?=\s*$|\s*\[)"
# In `pick 0 1`, the 1 must be an error. Read as the preview, it would silently drop message 1.
_INDEXES = rf"([0-9]{{1,9}})(?:\s*[-–]\s*({_LAST}))?(?=\s*$|\s*\[|\s+[^-–,.0-9\s])"
_LINE = re.compile(rf"(\S+)\s*(?:{_INDEXES})?\s*(?:\[([^\]]*)\])?\s*(.*)")
_ELSEWHERE = re.compile(r"(\S+):([0-9]\S*)(?=\s*$|\s*\[|\s+[^-–,.0-9\s])")
_INSERTED = re.compile(r"(?:\[([^\]]*)\])?\s*(.*)")
_WORD = re.compile(r'"(?:[^"\\]|\\.)*"(?!\S)|\S+')
_JOINING_WORDS = ("with", "by", "to", "->", "=>", "→")
_SIZE = re.compile(r"\(~([\d,]*)\)?$")
# If the wrong file was given as a plan, every line is an error, so the list is cut short.
_MOST_ERRORS = 100

Sources = Callable[[str], Sequence[Row]]
"""Gives the messages of the session or revision with this name, or raises `OmniError`."""


def _no_sources(name: str) -> Sequence[Row]:
    raise OmniError("not_found", f"There is no session {name}.")


def parse(
    text: str, rows: Sequence[Row], scope: range | None = None, sources: Sources = _no_sources
) -> Parsed:
    """Reads a plan for the messages in `scope`. One error lists every mistake."""
    messages = messages_in(rows)
    reader = _Reader(messages, range(len(messages)) if scope is None else scope, sources)
    plan = reader.read(text)
    if faults := [*reader.faults, *faults_of_order(plan, rows)]:
        listing = "".join(f"\n  line {number}: {fault}" for number, fault in sorted(faults))
        raise OmniError("usage", f"The plan has errors, and nothing was changed:{listing}")
    return plan


class _Reader:
    def __init__(self, messages: Sequence[Row], scope: range, sources: Sources) -> None:
        self.faults: list[Fault] = []
        self._messages, self._scope, self._sources = messages, scope, sources
        self._plan = Parsed(scope=scope)
        self._listed_on: dict[int, int] = {}
        self._typed_over: list[int] = []
        self._number = 0
        """The number of the line that is being read."""

    def read(self, text: str) -> Parsed:
        plan, scope = self._plan, self._scope
        plan.has_legend = plan_text.has_legend(text)
        self._keep(range(scope.start))
        lines = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")
        last_command = 0
        for self._number, line in enumerate(lines, 1):
            if len(self.faults) >= _MOST_ERRORS:
                break
            if (line := line.strip()).startswith("#"):
                self._read_comment(line)
            elif line:
                plan.has_commands, last_command = True, self._number
                self._read_command(line, is_last=self._number == len(lines))
        self._number = last_command
        if (plan.replacements or plan.slim_line) and not (self._listed_on or plan.additions):
            self._keep(scope)
        self._keep(range(scope.stop, len(self._messages)))
        self._give_up_replayed_replies()
        if plan.slim_line and any(step.verb == "replay" for step in plan.steps):
            self.faults.append((plan.slim_line, "slim cannot go with replay; slim afterwards"))
        if self._typed_over:
            where = ", ".join(map(str, self._typed_over[:10]))
            plan.notices.append(
                f"Text typed in the plan is ignored (line {where}). Use `edit` to change a message."
            )
        return plan

    def _fault(self, fault: str) -> None:
        self.faults.append((self._number, fault))

    def _step(self, verb: str, index: int, role: str | None = None) -> None:
        added: tuple[Addition, ...] = ()
        if self._plan.appended and verb != "drop":
            added, self._plan.appended = tuple(self._plan.appended), []
        role = role or self._messages[index].kind
        self._plan.steps.append(Step(verb, index, role, self._number, added))

    def _keep(self, indexes: range) -> None:
        for index in indexes:
            self._step("pick", index)

    def _indexes(self, first: str, last: str | None) -> range:
        """`last` is None for one index, and empty for a range that runs to the end."""
        if last == "":
            return range(int(first), max(self._scope.stop, int(first) + 1))
        return range(int(first), int(last or first) + 1)

    def _read_comment(self, line: str) -> None:
        match = _LINE.match(line.lstrip("#").strip())
        if match and match[2] and (verb := _VERBS.get(match[1].lower())):
            named = self._indexes(match[2], match[3])
            indexes = range(named.start, min(named.stop, self._scope.stop))
            (self._plan.commented if verb == "pick" else self._plan.commented_changes).update(
                indexes
            )

    def _read_command(self, line: str, is_last: bool) -> None:
        word, *rest = line.split(maxsplit=1)
        verb, arguments = _VERBS.get(word.lower()), "".join(rest)
        try:
            if verb == "insert":
                self._read_insert(arguments)
            elif verb == "replace":
                self._read_replace(arguments)
            elif verb == "slim":
                self._read_slim(arguments)
            elif verb and (elsewhere := _ELSEWHERE.match(arguments)):
                self._read_borrowing(verb, elsewhere[1], elsewhere[2])
            else:
                self._read_steps(verb, line, is_last)
        except OmniError as error:
            self._fault(" ".join(filter(None, (error.problem.message, error.problem.hint))))

    def _read_insert(self, arguments: str) -> None:
        match = _INSERTED.match(arguments)
        assert match
        role = "user" if match[1] is None else match[1].strip().lower()
        if role not in ROLES:
            self._fault(_unknown_role(role))
        elif match[1] is None and re.fullmatch(rf"{_INDEXES}(\s*\[.*)?", arguments):
            self._fault("insert takes no index; write `insert [user] TEXT` where it belongs")
        elif match[1] is None and (word := "".join(arguments.lower().split()[:1])) in ROLES:
            self._fault(f"put the role in brackets: `insert [{word}] TEXT`")
        else:
            self._plan.appended.append(Insertion(line=self._number, role=role, text=match[2]))

    def _read_slim(self, arguments: str) -> None:
        if arguments:
            self._fault("slim stands alone on its line; --range limits it to some messages")
        self._plan.slim_line = self._number

    def _read_borrowing(self, verb: str, name: str, indexes: str) -> None:
        if verb != "pick":
            self._fault(f"only pick takes messages from elsewhere; {verb} them once they are here")
            return
        source = self._sources(name)
        span = parse_range(indexes, len(source))
        rows = list(source[span.start : span.stop])
        named = f"{name}:{written(span)}"
        self._plan.appended.append(Borrowing(line=self._number, name=named, rows=rows))

    def _read_replace(self, arguments: str) -> None:
        words = _WORD.findall(arguments)
        try:
            old, new = (json.loads(word) if word[0] == '"' else word for word in words[-2:])
            (old + new).encode()  # JSON can spell half of a character.
        except ValueError:
            self._fault('replace needs two texts, each one word or a JSON string: replace "a" "b"')
            return
        options = [word for word in words[:-2] if word != "regex"]
        if len(options) > 1:
            self._fault('put double quotes around a text with spaces: replace "port 80" "port 90"')
            return
        # `replace 80 with 90` would otherwise replace the word "with" in message 80.
        is_index = bool(options) and options[0].isdecimal()
        if options and (words[-2] in _JOINING_WORDS if is_index else not is_range(options[0])):
            self._fault('replace takes two texts, with nothing between them: replace "a b" "c"')
            return
        is_regex = "regex" in words[:-2]
        indexes = parse_range(options[0], len(self._messages)) if options else self._scope
        if indexes and not (indexes[0] in self._scope and indexes[-1] in self._scope):
            self._fault(f"{written(indexes)} is out of range ({self._held()})")
        else:
            only = None if len(indexes) == len(self._messages) else indexes
            replacement = Replacement(old=old, new=new, is_regex=is_regex, indexes=only)
            self._plan.replacements.append(Replacer(replacement).replacement)

    def _read_steps(self, verb: str | None, line: str, is_last: bool) -> None:
        match = _LINE.match(line)
        assert match
        word, first, last, role, label = match.groups()
        role = role and role.strip().lower()
        indexes = self._indexes(first, last) if first else None
        faults = list(self._line_faults(word, verb, indexes, role))
        if indexes and indexes[0] in self._scope and indexes[-1] in self._scope:
            if (again := next((i for i in indexes if i in self._listed_on), None)) is not None:
                faults.append(f"message {again} is already on line {self._listed_on[again]}")
            else:
                self._listed_on.update(dict.fromkeys(indexes, self._number))
        self.faults += [(self._number, fault) for fault in faults]
        if not verb or not indexes or faults:
            return
        for index in indexes:
            # To edit a turn is to edit its prompt.
            is_kept = role == TURN and verb == "edit" and index > indexes[0]
            self._step("pick" if is_kept else verb, index, None if role == TURN else role)
        if label and role == TURN:
            self._judge_turn_label(verb, self._messages[indexes[0]], label)
        elif label and last is None:
            self._judge_label(verb, self._messages[indexes[0]], label, is_last)

    def _judge_turn_label(self, verb: str, row: Row, label: str) -> None:
        if label.startswith(row.preview):
            self._plan.is_copied = True
        elif verb == "pick" and not row.preview.startswith(label):
            self._typed_over.append(self._number)

    def _judge_label(self, verb: str, row: Row, label: str, is_last: bool) -> None:
        # Sizes are not compared, since the estimate follows the model and its counts.
        size = _SIZE.search(label)
        rendered = plan_text.label(row.preview, size[1] if size else "")
        if rendered == label:
            self._plan.is_copied = True
        elif verb == "pick" and not rendered.startswith(label):
            self._typed_over.append(self._number)
        elif is_last and self._plan.is_copied:
            self._plan.ends_mid_line = rendered.startswith(label)

    def _held(self) -> str:
        return f"{self._scope[0]} to {self._scope[-1]}" if self._scope else "there are no messages"

    def _line_faults(
        self, word: str, verb: str | None, indexes: range | None, role: str | None
    ) -> Iterator[str]:
        if verb is None:
            known = "pick, edit, drop, trim, squash, replay, insert, replace or slim"
            yield f"unknown command {word[:40]!r}; use {known}"
        if role is not None and role not in (*ROLES, TURN):
            yield _unknown_role(role)
        if indexes is None:
            if verb:
                yield f"{verb} needs an index, such as 3, or a range, such as 4-19"
        elif not indexes:
            yield "the range runs backwards"
        elif outside := [end for end in (indexes[-1], indexes[0]) if end not in self._scope]:
            yield f"index {outside[0]} is out of range ({self._held()})"
        elif role in ROLES and verb in ("pick", "trim", "replay"):
            was = self._messages[indexes[0]].kind
            if role != was:
                yield f"the role of message {indexes[0]} is {was}; use edit to change it"

    def _give_up_replayed_replies(self) -> None:
        """Gives the verb `replay` to the replies of each replayed prompt, listed or not."""
        steps = self._plan.steps
        replayed = {step.index for step in steps if step.verb == "replay"}
        if not replayed:
            return
        replies = {
            turn.indexes[0]: turn.indexes[1:]
            for turn in turns_in(self._messages)
            if turn.indexes[0] in replayed and is_prompt(turn.rows[0])
        }
        given_up = {index for indexes in replies.values() for index in indexes}
        tail, self._plan.steps, self._plan.appended = self._plan.appended, [], []
        faults: dict[int, str] = {}
        for step in steps:
            self._number = step.line
            self._plan.appended += step.added
            if step.index in given_up:
                if step.verb not in ("pick", "replay", "drop"):
                    fault = f"message {step.index} goes, since its prompt is replayed; pick it"
                    faults.setdefault(step.line, fault)
                continue
            if step.verb == "replay" and step.index not in replies:
                fault = f"message {step.index} is not a prompt, so it cannot be replayed"
                faults.setdefault(step.line, fault)
            self._step(step.verb, step.index, step.role)
            for index in replies.get(step.index, ()):
                self._step("replay", index)
        self._plan.appended += tail
        self.faults += faults.items()


def _unknown_role(role: str) -> str:
    return f"unknown role {role[:40]!r}; use user, assistant or tool"
