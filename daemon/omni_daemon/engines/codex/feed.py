"""Reads a thread's rollout as it grows, and fits its lines in among the server's notifications.

A resumed thread has no raw events, so only its file tells what the model got. Codex writes a line
before it sends any later notification. So the file runs ahead, and a line must wait for the
notifications that came before it.
"""

from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from omni_daemon.engines.codex.records import Json
from omni_protocol.decoding import decode_json

Notification = tuple[str, Json]
_Cue = tuple[object, ...]
"""Names a moment that shows both as a line and as a notification."""

LINE = "rollout/line"
"""The method for a line that no notification of Codex's stands for."""
_EDGES = ("start", "end")
_STREAMED = ("agentMessage", "reasoning")
_NEVER: _Cue = ("never",)


class _Cues:
    """Numbers the moments that have no id. Lines and notifications each have their own count."""

    def __init__(self) -> None:
        self.turn: str | None = None
        self._counts: Counter[str] = Counter()

    def start(self, turn: str) -> _Cue:
        self.turn, self._counts = turn, Counter()
        return ("start", turn)

    def end(self) -> _Cue:
        turn, self.turn = self.turn, None
        return ("end", turn)

    def next(self, kind: str) -> _Cue:
        self._counts[kind] += 1
        return (kind, self.turn, self._counts[kind])


class Feed:
    def __init__(self, thread: str, path: Path, offset: int = 0) -> None:
        self.path = path
        self._thread, self._offset = thread, offset
        self._waiting: deque[tuple[_Cue | None, Json]] = deque()
        self._heard: set[_Cue] = set()
        self._of_lines, self._of_notifications = _Cues(), _Cues()

    def before(self, method: str, params: Json) -> Iterator[Notification]:
        """Yields what came before this notification of the thread."""
        yield from self.ready()
        cues = [each for each, _ in self._waiting]
        if cue := self._cue_of_notification(method, params):
            yield from self._take(cues.index(cue) if cue in cues else 0)
            self._heard.add(cue)
        elif method == "item/started" and params["item"]["type"] in _STREAMED:
            # The results that it answers are final, even if no count of tokens has said so.
            own = ("item", params["item"]["id"])
            earlier = takewhile(
                lambda each: not each or (each != own and each[0] not in _EDGES), cues
            )
            yield from self._take(len(list(earlier)))

    def ready(self, *, is_quiet: bool = False) -> Iterator[Notification]:
        """Yields what need not wait. Once the server `is_quiet`, no notification is on its way."""
        self._read()
        while self._waiting:
            cue = self._waiting[0][0]
            if cue and cue not in self._heard and (cue[0] in _EDGES or not is_quiet):
                return
            yield from self._take(1)

    def _take(self, count: int) -> Iterator[Notification]:
        for _ in range(count):
            cue, line = self._waiting.popleft()
            self._heard -= {cue}
            thread, payload = {"threadId": self._thread}, line["payload"]
            if line["type"] == "response_item":
                kept = {"item": payload, "metadata": line.get("metadata")}
                yield "rawResponseItem/completed", thread | kept
            elif line["type"] == "token_usage_record":
                usage = {"inputTokens": (payload.get("usage") or {}).get("input_tokens")}
                yield "rawResponse/completed", thread | {"usage": usage}
            elif line["type"] != "event_msg":
                yield LINE, thread | {"type": line["type"], "payload": payload}

    def _read(self) -> None:
        # Codex makes a new thread's file only when it has something to write.
        with suppress(FileNotFoundError):
            if self.path.stat().st_size <= self._offset:
                return
            with self.path.open("rb") as file:
                file.seek(self._offset)
                for text in file:
                    if not text.endswith(b"\n"):
                        break
                    self._offset += len(text)
                    line = decode_json(text, Json)
                    self._waiting.append((self._cue_of_line(line), line))

    def _cue_of_line(self, line: Json) -> _Cue | None:
        cues = self._of_lines
        match line["type"], line["payload"]:
            case "event_msg", {"type": "task_started", "turn_id": turn}:
                return cues.start(turn)
            case _ if not cues.turn:
                return None
            case "event_msg", {"type": "task_complete" | "turn_aborted"}:
                return cues.end()
            case "event_msg", {"type": "user_message"}:
                return cues.next("prompt")
            case "event_msg", {"type": "token_count", "info": dict()}:
                return cues.next("usage")
            case "response_item", {"role": "assistant"} | {"type": "reasoning"} as item:
                return ("item", item.get("id"))
            case "response_item", {"type": str(kind)} if kind.endswith("_output"):
                return _NEVER  # Nothing tells whether its call's notifications have all come.
            case "compacted", _:
                return _NEVER
        return None

    def _cue_of_notification(self, method: str, params: Json) -> _Cue | None:
        cues = self._of_notifications
        match method, params:
            case "turn/started", {"turn": {"id": turn}}:
                return cues.start(turn)
            case "turn/completed", _:
                return cues.end()
            case "thread/tokenUsage/updated", _:
                return cues.next("usage")
            case "item/completed", {"item": {"type": "userMessage"}}:
                return cues.next("prompt")
            case "item/completed", {"item": {"type": kind, "id": item}} if kind in _STREAMED:
                return ("item", item)
        return None
