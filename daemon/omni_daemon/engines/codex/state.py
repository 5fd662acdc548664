"""What Codex holds beside its messages, and how that travels with a history. It does no I/O.

Codex tells the model about its setting once, and from then on only what changes. A new thread has
the same prefix only if it gets those items back, with Codex's records of what it has told. Each
reply carries what is new since the one before, so the state follows undo and forks, and goes with
`rm` and `redact`.
"""

import uuid
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.engines.codex.records import METADATA, Json, is_valid_id, to_items
from omni_daemon.history.changes import is_state
from omni_protocol.messages import Message, Opaque, Thinking
from omni_protocol.views import Todo

_START = ""
_TURN_IDS = ("turn_id", "root_turn_id")


class Line(Struct, omit_defaults=True):
    """A line of a rollout that is part of no message."""

    type: str
    payload: Json
    metadata: Json | None = None
    before: str | None = None
    """The id of the message that followed it."""


class Setting(Struct, kw_only=True):
    lines: list[Line]
    after: str | None
    """The reply with the lines that these build on. They mean nothing without them."""
    terms: Json
    """What must be the same for a new thread to take them, since Codex would not correct it."""


class Label(Struct, array_like=True):
    """What Codex added to an item that is part of a message."""

    outline: str
    fields: Json
    image_detail: str | None

    def put_on(self, item: Json) -> Json:
        for image in _images(item) if self.image_detail else ():
            image["detail"] = self.image_detail
        return self.fields | item


class State(Struct, omit_defaults=True, kw_only=True):
    setting: Setting | None = None
    labels: list[Label] = []
    cache_key: str | None = None
    subagents: list[str] = []
    """Their rollouts, by paths that start in omni's home."""
    goal: Json | None = None
    """It is empty once the goal is cleared."""
    todos: tuple[Todo, ...] | None = None


def state_in(message: Message) -> State | None:
    for part in message.parts:
        if isinstance(part, Opaque) and is_state(part):
            with suppress(msgspec.ValidationError):  # `redact` may have changed any of its words.
                return msgspec.convert(part.data["state"], State)
    return None


def _images(item: Json) -> list[Json]:
    pieces = item.get("content") or item.get("output")
    return [each for each in pieces if "image_url" in each] if isinstance(pieces, list) else []


def _outline(item: Json) -> str:
    """Tells an item from most others, without a trace of its words."""
    if "call_id" in item:
        return f"{item['type']} {item['call_id']}"
    pieces = item.get("content") or item.get("summary") or ()
    return f"{item.get('role') or item['type']} {[len(each.get('text', '')) for each in pieces]}"


class Carried:
    """The state that a context leads to."""

    def __init__(self, context: Sequence[Message]) -> None:
        self._context = context
        self._states = {each.id: state for each in context if (state := state_in(each))}
        states = self._states.values()
        self.cache_key = next((each.cache_key for each in reversed(states) if each.cache_key), None)
        self.goal = next((each.goal for each in reversed(states) if each.goal is not None), None)
        self.todos = next((each.todos for each in reversed(states) if each.todos is not None), None)
        self.subagents = [file for each in states for file in each.subagents]
        chains: dict[str | None, dict[str, Setting]] = {None: {}}
        self.settings: dict[str, Setting] = {}
        """The latest run of settings that has no gap, by the ids of their replies."""
        for reply, state in self._states.items():
            if (setting := state.setting) and setting.after in chains:
                self.settings = chains[reply] = chains[setting.after] | {reply: setting}

    def require(self, terms: Json) -> None:
        """Forgets the settings unless they were made on these terms."""
        if self.settings and next(reversed(self.settings.values())).terms != terms:
            self.settings = {}

    def setting_lines(self) -> Iterator[Line]:
        return (line for setting in self.settings.values() for line in setting.lines)

    @property
    def has_planned(self) -> bool:
        """Whether the model has been told of plan mode, which holds until it is told otherwise."""
        turns = (each.payload for each in self.setting_lines() if each.type == "turn_context")
        return any((turn.get("collaboration_mode") or {}).get("mode") == "plan" for turn in turns)

    def lines(self) -> Iterator[Line]:
        """Yields the whole history, as it was in the thread that had it."""
        places, labels = self._places(), self._labels()
        for number, (message, items) in enumerate(to_items(self._context)):
            while places and places[0][0] <= number:
                yield places.popleft()[1]
            for place, item in enumerate(items):
                if same := labels[_outline(item)]:
                    yield Line("response_item", same.popleft().put_on(item))
                elif item.get("role") == "user":
                    # Codex gives every prompt an id, but not one that was edited in its rollout.
                    made_up = uuid.uuid5(uuid.NAMESPACE_OID, f"{message.id} {place}")
                    yield Line("response_item", {"id": f"msg_{made_up}"} | item)
                else:
                    yield Line("response_item", item)

    def _places(self) -> deque[tuple[int, Line]]:
        numbers = {message.id: number for number, message in enumerate(self._context)}
        return deque(
            (numbers.get(line.before or _START, numbers[reply] if setting.after else 0), line)
            for reply, setting in self.settings.items()
            for line in setting.lines
        )

    def _labels(self) -> dict[str, deque[Label]]:
        """Those from before the first setting were given by an earlier thread."""
        first = [*self._states].index(next(iter(self.settings)))
        labels = defaultdict[str, deque[Label]](deque)
        for state in [*self._states.values()][first:]:
            for label in state.labels:
                labels[label.outline].append(label)
        return labels


class Tracker:
    """Follows a thread's state, and puts each change on the next reply."""

    def __init__(self, carried: Carried, cache_key: str, terms: Json) -> None:
        self.terms = terms
        self._whole = State(
            cache_key=cache_key, subagents=carried.subagents, goal=carried.goal, todos=carried.todos
        )
        self._new = State()
        self._lines: list[Line] = []
        self._after = next(reversed(carried.settings), None)
        turns = [each.payload for each in carried.setting_lines() if each.type == "turn_context"]
        self._turn_context = turns[-1] if turns else None
        self._follows_reasoning = False

    @property
    def unclaimed(self) -> list[Json]:
        """The items that no reply carries yet."""
        return [line.payload for line in self._lines if line.type == "response_item"]

    def add_line(self, line: Line) -> None:
        if line.type == "turn_context":
            payload = {name: line.payload[name] for name in line.payload if name not in _TURN_IDS}
            # Most turns repeat it. Without the repeats, most replies can go and leave no gap.
            if payload == self._turn_context:
                return
            self._turn_context = line.payload = payload
        self._lines.append(line)

    def add_item(self, item: Json) -> None:
        """Takes an item that is part of a message."""
        if item["type"] == "reasoning":
            self._follows_reasoning = True
        elif item.get("role") == "user" or item["type"].endswith("_output"):
            self._follows_reasoning = False
        fields = {METADATA: item[METADATA]} if METADATA in item else {}
        # The id of an item that was made with reasoning must go when the reasoning does.
        if is_valid_id(item.get("id")) and not self._follows_reasoning:
            fields["id"] = item["id"]
        detail = next((image.get("detail") for image in _images(item)), None)
        self._new.labels.append(Label(_outline(item), fields, detail))

    def add_subagent(self, file: str) -> None:
        if file not in self._whole.subagents:
            self._whole.subagents.append(file)
            self._new.subagents.append(file)

    def set_goal(self, goal: Json) -> None:
        if goal != (self._whole.goal or {}):
            self._whole.goal = self._new.goal = goal

    @property
    def todos(self) -> tuple[Todo, ...]:
        return self._whole.todos or ()

    def set_todos(self, todos: tuple[Todo, ...]) -> None:
        self._whole.todos = self._new.todos = todos

    def begin_turn(self) -> None:
        """What Codex wrote as it was given a history comes before that history."""
        if self._after is None:
            self.place_before(_START)

    def place_before(self, message_id: str) -> None:
        for line in self._lines:
            if line.before is None:
                line.before = message_id

    def begin_anew(self) -> None:
        """A compaction takes away the replies that carried the state."""
        self._new, self._lines, self._after, self._turn_context = State(), [], None, None

    def carried_by(self, message: Message) -> Message:
        """Returns the message with what is new, if it is one that can carry that."""
        # A reply of reasoning alone is left out of the next context.
        is_lasting = not all(isinstance(part, Thinking | Opaque) for part in message.parts)
        # The turn may end before a reply, so a call's result has the work that the call began.
        has_new_work = bool(self._new.subagents) or self._new.goal is not None
        if not ((message.role == "assistant" and is_lasting) or (message.result and has_new_work)):
            return message
        state = self._new if self._after else replace(self._whole, labels=self._new.labels)
        if self._lines:
            setting = Setting(lines=self._lines, after=self._after, terms=self.terms)
            state, self._after = replace(state, setting=setting), message.id
        self._new, self._lines = State(), []
        data = msgspec.json.decode(msgspec.json.encode(state))
        return replace(message, parts=(*message.parts, Opaque({"state": data})))


def has_state(messages: Iterable[Message]) -> bool:
    return any(is_state(part) for message in messages for part in message.parts)
