"""The files and agents that a prompt names with `@`. opencode's interface makes a part of each."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from omni_daemon.engines.base import Launch
from omni_daemon.engines.opencode.records import KIND, Json, Record
from omni_daemon.engines.opencode.rules import Agent
from omni_daemon.formats.data_urls import from_data_url
from omni_protocol.messages import Attachment, Expansion, Message, Text

# This is opencode's own rule, with a range of lines as its interface takes it.
_MENTION = re.compile(r"(?<![\w`])@(\.?[^\s`,.]*(?:\.[^\s`,.]+)*)")
_LINES = re.compile(r"(.+)#(\d+)(?:-(\d+))?")
_READ = re.compile(r'Called the Read tool with the following input: \{"filePath":"(.*?)"')
_MARK = Expansion(engine=KIND)


def mentioned(prompt: Message, launch: Launch, agents: Sequence[Agent]) -> list[Json]:
    """Returns the parts to send after the prompt's own. It blocks."""
    subagents = [agent.name for agent in agents if agent.mode != "primary"]
    parts: list[Json] = []
    for name in dict.fromkeys(() if prompt.literal else _MENTION.findall(prompt.own_text)):
        if file := _file(name, launch) or _file(name.rstrip("?!:;)"), launch):
            parts.append(file)
        elif name in subagents:
            parts.append({"type": "agent", "name": name})
    return parts


def _file(mention: str, launch: Launch) -> Json | None:
    name, query = mention, ""
    if lines := _LINES.fullmatch(mention):
        name, query = lines[1], f"?start={lines[2]}" + (f"&end={lines[3]}" if lines[3] else "")
    given = launch.env.get("HOME", "") + name[1:] if name.startswith("~/") else name
    path = os.path.normpath(os.path.join(launch.cwd, given))
    if not (name and (os.path.isfile(path) or os.path.isdir(path))):
        return None
    url = Path(path).as_uri() + query
    return {"type": "file", "mime": "text/plain", "filename": name, "url": url}


def added_to(record: Record) -> Iterator[Text | Attachment]:
    name = "added by opencode"
    for part in record.parts:
        if part.synthetic and part.type == "text":
            name = found[1] if (found := _READ.match(part.text)) else name
            yield Text(part.text, name, _MARK)
        elif part.synthetic and isinstance(file := from_data_url(part.url, name), Attachment):
            yield replace(file, expansion=_MARK)
