"""JSON Lines of OpenAI or Anthropic messages, as programs log them and as `jq` prints them."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from omni_daemon.formats.form import JsonObject, is_message
from omni_protocol.errors import OmniError

# A record separator begins each value that `jq --seq` prints, and `cat` leaves byte order marks.
_BETWEEN = re.compile(r"[\s\x1e\ufeff]*")
_DECODER = json.JSONDecoder()


class Record(NamedTuple):
    line: int
    value: Any


def records_in(text: str) -> Iterator[Record]:
    """Yields each value with its first line. Raises `json.JSONDecodeError` at a damaged one."""
    line, start, end = 1, 0, 0
    while (between := _BETWEEN.match(text, end)) and between.end() < len(text):
        line += text.count("\n", start, between.end())
        start = between.end()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # The parser reads on into the next line when one is cut short.
            line_end = text.find("\n", start)
            if 0 <= line_end < error.pos and text.startswith(("{", "["), line_end + 1):
                error = json.JSONDecodeError("the line is cut short", text, line_end)
            raise error from None
        yield Record(line, value)


def messages_of(value: Any) -> list[Any] | None:
    """Returns the list of messages, if the value is a whole conversation."""
    listed = value.get("messages") if isinstance(value, dict) else value
    return listed if isinstance(listed, list) and any(map(is_message, listed)) else None


def message_of(value: Any) -> JsonObject | None:
    """Returns the message that a line is or holds, in the form of a chat file."""
    match value:
        case {"role": _} if is_message(value):
            return dict(value)
        case {"message": inner} | {"choices": [{"message": inner}, *_]} if is_message(inner):
            return dict(inner)
        # OpenAI's Responses API has calls and their results as items beside the messages.
        case {"type": "function_call", "call_id": call_id}:
            call = {"id": call_id, "function": value}
            return {"role": "assistant", "content": None, "tool_calls": [call]}
        case {"type": "function_call_output", "call_id": call_id, "output": output}:
            return {"role": "tool", "tool_call_id": call_id, "content": output}
    return None


def as_chat_file(name: str, records: list[Record], skipped: Counter[str]) -> str:
    """Returns one JSON document, with each message on its own line of the original file.

    So whatever is wrong with a message is reported at the right place.
    """
    return _joined(_spread(name, records), skipped)


def _spread(name: str, records: list[Record]) -> list[Record]:
    """Reads a log of requests, each of which has the conversation so far, as its messages."""
    spread: list[Record] = []
    for line, value in records:
        if messages := messages_of(value):
            earlier = [each for record in spread if (each := message_of(record.value))]
            if earlier and not _continues(messages, earlier):
                raise _several(name, line)
            spread.clear()  # A request repeats all that came before it.
            if isinstance(value, dict) and value.get("system"):
                spread.append(Record(line, {"system": value["system"]}))
            spread += (Record(line, message) for message in messages)
        else:
            spread.append(Record(line, value))
    return spread


def _continues(messages: list[Any], earlier: list[Any]) -> bool:
    """Compares only the prompts, since a reply is logged with more fields than it is sent."""

    def prompts(of: list[Any]) -> list[Any]:
        return [each.get("content") for each in of if is_message(each) and each["role"] == "user"]

    before = prompts(earlier)
    return len(messages) > len(earlier) and prompts(messages)[: len(before)] == before


def _several(name: str, line: int) -> OmniError:
    return OmniError(
        "unsupported",
        f"{name} holds several conversations, and omni imports one from a file.",
        f"Choose one by its line, as in: sed -n {line}p {shlex.quote(name)} | omni import -",
    )


def _joined(records: list[Record], skipped: Counter[str]) -> str:
    system = None
    found: list[Record] = []
    for line, value in records:
        message = message_of(value)
        if message and found and _is_call(value) and found[-1].value["role"] == "assistant":
            reply = found[-1].value
            earlier = reply.get("tool_calls")
            earlier = earlier if isinstance(earlier, list) else []
            reply["tool_calls"] = earlier + message["tool_calls"]
        elif message:
            found.append(Record(line, message))
        elif isinstance(value, dict) and value.keys() & {"role", "content"} and "type" not in value:
            found.append(Record(line, {"role": None} | value))  # The reader says what it lacks.
        elif isinstance(value, dict) and isinstance(value.get("system"), str | list):
            system = value["system"]
        else:
            skipped["line that is not a message"] += 1
    lines = [1, *(record.line for record in found)]
    spelled = (
        "\n" * (record.line - previous) + json.dumps(record.value)
        for previous, record in zip(lines, found, strict=False)
    )
    settings = f', "system": {json.dumps(system)}' if system else ""
    return f'{{"messages": [{",".join(spelled)}]{settings}}}'


def _is_call(value: JsonObject) -> bool:
    return value.get("type") == "function_call"
