"""What the model answers. The last line that the user typed decides:

    SLOW n            n deltas, "w0 ", "w1 " and so on, a tenth of a second apart
    FAST n            the same at once
    HANG              three deltas, then nothing until the client hangs up or `release` is called
    RUN command       a call to the engine's shell tool
    JOB command       the same, in the background
    WRITE path text   a call to the engine's tool for writing a file
    TOOL name input   a call to any tool, with a JSON object or free text
    THINK [rest]      signed reasoning, then whatever the rest asks for
    FAIL status [message or code]     an error, every time
    USAGE n           an echo that claims n input tokens
    anything else     "echo: " and the line

`A ;; B` puts both in one reply, which makes calls parallel. Once calls have their results the
model says "result: " and quotes them, unless `A THEN B` gives it something else to do.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, Literal, Protocol

from msgspec import Struct

from omni_daemon.mock_model.items import Item
from omni_daemon.mock_model.request import Json, Refusal, Request

THOUGHT = "Let me think about that."
SUMMARY = "A short summary."
TOO_LONG = "context_length_exceeded"
"""A code for FAIL that each API puts in its own words."""
NOTIFICATION = re.compile(r"<task-notification>.*</task-notification>", re.DOTALL)
"""Claude Code tells the model so that a job has ended."""

Pause = Callable[[float | None], None]
"""Waits that many seconds, or with None until released."""
Shortfall = Literal["length", "refusal", "empty"]
"""How a reply ends early: at the limit on tokens, by a filter, or before its first word."""


class Say(Struct):
    deltas: Iterable[str]
    """Iterating over the deltas takes the time that the script asks for."""


class Think(Struct):
    text: str


class Call(Struct):
    name: str
    input: Json | str


Block = Say | Think | Call


class Reply(Struct):
    blocks: list[Block]
    input_tokens: int
    output_tokens: int = 10
    shortfall: Shortfall | None = None

    @property
    def calls_tools(self) -> bool:
        return any(isinstance(block, Call) for block in self.blocks)

    def cut_short(self, shortfall: Shortfall) -> None:
        """Leaves the first half of the text, or nothing."""
        text = "".join("".join(block.deltas) for block in self.blocks if isinstance(block, Say))
        self.blocks = [] if shortfall == "empty" else [Say([text[: len(text) // 2]])]
        self.shortfall = shortfall


class Tools(Protocol):
    """The calls that the engines behind one API understand."""

    def run(self, request: Request, command: str) -> Call: ...
    def start_job(self, request: Request, command: str) -> Call: ...
    def write(self, request: Request, path: str, text: str) -> Call: ...


def failure(status: int, detail: str = "") -> Refusal:
    code = detail if re.fullmatch(r"[a-z]+(_[a-z]+)+", detail) else None
    return Refusal(status, detail or f"Scripted failure {status}.", code)


def arguments(text: str) -> Json | str:
    """Returns a JSON object, or else free text."""
    try:
        value: Any = json.loads(text)
    except ValueError:
        return text
    return value if isinstance(value, dict) else text


def reply_to(request: Request, tools: Tools, pause: Pause) -> Reply:
    reply = Reply([], input_tokens=request.tokens)

    def blocks(step: str) -> Iterator[Block]:
        word, _, rest = step.partition(" ")
        first, _, others = rest.partition(" ")
        if word == "THINK":
            yield Think(THOUGHT)
            yield from blocks(rest) if rest else [Say([f"echo: {step}"])]
        elif word in ("SLOW", "FAST") and rest.isdecimal():
            yield Say(_words(int(rest), pause if word == "SLOW" else None))
        elif step == "HANG":
            yield Say(_hanging(pause))
        elif word == "RUN" and rest:
            yield tools.run(request, rest)
        elif word == "JOB" and rest:
            yield tools.start_job(request, rest)
        elif word == "WRITE" and rest:
            yield tools.write(request, first, others)
        elif word == "TOOL" and rest:
            yield Call(first, arguments(others or "{}"))
        elif word == "FAIL" and re.fullmatch(r"[45][0-9][0-9]", first):
            raise failure(int(first), others)
        else:
            if word == "USAGE" and rest.isdecimal():
                reply.input_tokens = int(rest)
            yield Say(["echo: ", step])

    if request.purpose == "compaction":
        reply.blocks = [Say([f"<summary>{SUMMARY}</summary>"])]
    elif request.purpose == "side":
        # Gemini CLI's router needs these fields, and the others take any text.
        verdict = {"title": "Rehearsal", "complexity_reasoning": "none", "complexity_score": 1}
        reply.blocks = [Say([json.dumps(verdict)])]
    else:
        line, rounds = _progress(request.items)
        stages = line.split(" THEN ")
        if len(rounds) < len(stages):
            steps = stages[len(rounds)].split(" ;; ")
            reply.blocks = [block for step in steps for block in blocks(step)]
        else:
            reply.blocks = [Say(["result: ", "\n".join(rounds[-1])])]
    return reply


def _progress(items: Sequence[Item]) -> tuple[str, list[list[str]]]:
    """Returns the last line typed, and the results of each round of calls since."""
    for index in reversed(range(len(items))):
        item = items[index]
        # The news of a job that comes along with a prompt or a result does not take its place.
        comes_along = index > 0 and items[index - 1].role != "assistant"
        if comes_along and NOTIFICATION.fullmatch(item.content):
            continue
        if (item.role, item.kind) == ("user", "text"):
            rounds = [
                [each.content for each in group if each.kind == "result"]
                for _, group in groupby(items[index:], lambda each: each.role == "assistant")
            ]
            return item.content.strip().rpartition("\n")[2], list(filter(None, rounds))
    return "", []


def _words(count: int, pause: Pause | None) -> Iterator[str]:
    for number in range(count):
        if number and pause:
            pause(0.1)
        yield f"w{number} "


def _hanging(pause: Pause) -> Iterator[str]:
    yield from _words(3, None)
    pause(None)
    yield "released"
