"""Turns Codex's items into messages, for live turns and for files alike. It does no I/O."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from omni_daemon.engines.codex import hook_context, truncation
from omni_daemon.engines.codex.expansions import Expansions
from omni_daemon.engines.codex.records import KIND, METADATA, Json, compact_json, keyed
from omni_daemon.formats.data_urls import from_data_url
from omni_daemon.history.conversation import stable_id
from omni_daemon.history.expansions import as_typed
from omni_protocol.decoding import decode_json
from omni_protocol.messages import (
    Attachment,
    Compaction,
    Message,
    Opaque,
    Part,
    Role,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)

Stamp = dict[str, Any]
"""The fields of a `Message` that its items do not give: `id` at least."""

SUMMARY_OPENING = (
    "Another language model started to solve this problem and produced a summary of its thinking"
    " process. You also have access to the state of the tools that were used by that language"
    " model. Use this to build on the work that has already been done and avoid duplicating work."
    " Here is the summary produced by the other language model, use the information in this"
    " summary to assist with your own analysis:\n"
)
_KEPT_PROMPT_TOKENS = 20_000

# What Codex writes anew for every thread, so that it is no part of a history.
_SETTING = (
    "<environment_context>",
    "# AGENTS.md instructions",
    "<user_instructions>",
    "<recommended_plugins>",
    "<turn_aborted>",
)
# What else it says in the user's name. Newer releases also label each item.
_ENGINE_WRITTEN = (
    SUMMARY_OPENING,
    "<skill>",
    "<hook_prompt",
    "<subagent_notification>",
    "<user_shell_command>",
    "<user_action>",
)
# Codex puts these around an image that it read from a file.
_IMAGE_TAG = re.compile(r"<image( name=.*)?>|</image>")
_CALLS = ("function_call", "custom_tool_call", "tool_search_call", "local_shell_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output", "tool_search_output")
_HOSTED = ("web_search_call", "image_generation_call")
_ENCRYPTED_SUMMARIES = ("compaction", "compaction_summary", "context_compaction")
# A provider checks these against the reasoning before them, so they go when it does.
_SIGNED = ("id", "encrypted_content", "encrypted_function_args")


def labels(item: Json) -> list[str]:
    """Returns where each piece of a message came from, such as "user.text"."""
    return (item.get(METADATA) or {}).get("content_item_kinds") or []


def is_setting(item: Json) -> bool:
    """Whether Codex wrote it to tell the model about its setting."""
    if item["type"] in _OUTPUTS:
        return "call_id" not in item  # It states a goal so.
    if item.get("role") != "user":
        return item.get("role") in ("developer", "system") or item["type"] == "configuration_update"
    opening = next((piece.get("text", "") for piece in item["content"]), "")
    return not is_typed(item) and opening.lstrip().startswith(_SETTING)


def is_typed(item: Json) -> bool:
    return any(label.startswith("user.") for label in labels(item))


def _whole(item: Json) -> Json:
    return {"item": {name: value for name, value in item.items() if name != METADATA}}


def _joined(pieces: Iterable[Json] | None, between: str) -> str:
    return between.join(piece["text"] for piece in pieces or () if "text" in piece)


def _call_input(item: Json) -> Json | str:
    given = item.get("input", item.get("arguments", item.get("action")))
    if isinstance(given, dict):
        return given
    if not isinstance(given, str):
        raise TypeError("a call without input")
    if item["type"] == "custom_tool_call":
        return given
    try:
        return decode_json(given.encode(), Json)
    except ValueError:
        return given


def _string(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("not a string")
    return value


def _reply_part(item: Json) -> tuple[Part, Json]:
    """Returns the part, and those fields of the item that cannot be told from it."""
    kind = item["type"]
    more = {name: item[name] for name in (*_SIGNED, "phase", "namespace") if item.get(name)}
    if kind == "message":
        return Text(_joined(item["content"], "")), more
    if kind == "reasoning":
        summary, content = item.get("summary") or [], item.get("content")
        if content or len(summary) > 1:
            more |= {"summary": summary, "content": content}
        signature = more.pop("encrypted_content", None)
        text = _joined(summary, "\n\n") or _joined(content, "\n\n")
        return Thinking(text, signature and _string(signature)), more
    if kind in _HOSTED or item.get("execution") == "server":
        return Opaque(_whole(item)), {}
    given = _call_input(item)
    if kind == "tool_search_call":
        more |= {"type": kind, "execution": item["execution"]}
    elif kind == "local_shell_call":
        more = {}  # Today's models get it as a function call.
    elif kind == "function_call" and item["arguments"] != compact_json(given):
        more["arguments"] = item["arguments"]
    name = item.get("name") or kind.removesuffix("_call")
    return ToolCall(_string(item["call_id"]), _string(name), given), more


class Reader:
    """Raises `LookupError`, `TypeError` or `AttributeError` for an item of the wrong shape."""

    def __init__(self) -> None:
        self.model: str | None = None
        self.prompts: list[Message] = []
        """The user messages in the context, which a compaction may keep."""
        self.expansions = Expansions()
        self.failed_calls: set[str] = set()
        self.skipped: Counter[str] = Counter()
        self.exact = True
        """Whether the messages would give Codex back the history that it has."""
        self._reply: list[tuple[Part, Json]] = []
        self._reply_stamp: Stamp = {}
        self.of_hooks: list[Opaque] = []
        """What hooks have said since the last reply. The next one will hold it."""
        self._answered: dict[str, bool] = {}

    @property
    def replying(self) -> bool:
        return bool(self._reply)

    @property
    def ends_in_reasoning(self) -> bool:
        return self.replying and isinstance(self._reply[-1][0], Thinking)

    @property
    def has_calls(self) -> bool:
        return any(isinstance(part, ToolCall) for part, _ in self._reply)

    @property
    def has_text(self) -> bool:
        """Whether the unfinished reply has any yet."""
        return any(isinstance(part, Text) for part, _ in self._reply)

    def take(self, item: Json, stamp: Stamp, budget: int | None = None) -> list[Message]:
        """Returns the messages that this item completes.

        `budget` is the tokens kept of an output.
        """
        if self.expansions.take(item, self.prompts):
            return []
        kind, role = item["type"], item.get("role")
        hosted = kind in _HOSTED or item.get("execution") == "server"
        if hosted or kind in (*_CALLS, "reasoning") or (kind, role) == ("message", "assistant"):
            part, more = _reply_part(item)
            if stamp.get("engine", KIND) != KIND:
                more.pop("phase", None)  # omni added it for a handover.
            self._reply.append((part, more))
            self._reply_stamp = {"model": self.model} | stamp
            if isinstance(part, ToolCall):
                self._answered[part.id] = False
            return []
        message = None
        if kind in _OUTPUTS and not is_setting(item):
            message = self._result(item, stamp, budget)
        elif (kind, role) == ("message", "user"):
            message = self._user(item, stamp)
        elif kind == "agent_message" and all("text" in piece for piece in item["content"]):
            # A sub-agent's report.
            fields = {"message": {name: item[name] for name in ("type", "author", "recipient")}}
            parts = [*self._content(item["content"]), Opaque({"fields": fields}, stamp["id"])]
            message = _message("user", parts, stamp, synthetic=True, literal=True)
        elif kind in (*_ENCRYPTED_SUMMARIES, "agent_message"):
            opaque = Opaque(_whole(item), about=stamp["id"])
            message = _message("user", [opaque], stamp, synthetic=True)
        elif hook_context.LABEL in labels(item) and self.prompts:
            earlier = self.finish_reply()
            texts = [piece["text"] for piece in item["content"]]
            self.of_hooks.append(hook_context.as_part(texts, self.prompts[-1]))
            return earlier
        elif is_setting(item):
            self.skipped["instructions from Codex"] += 1
        else:
            self.skipped[f"{kind} item"] += 1
        if message and message.role == "user":
            self.prompts.append(message)
        return self.finish_reply() + ([message] if message else [])

    def count_request(self, tokens: int | None) -> None:
        """Takes the size of the request that led to the unfinished reply."""
        if self._reply and tokens:
            self._reply_stamp["request_tokens"] = tokens

    def finish_reply(self) -> list[Message]:
        reply, self._reply = self._reply, []
        if not reply:
            return []
        parts = [part for part, _ in reply]
        reasoned = any(isinstance(part, Thinking | Opaque) for part in parts)
        signed: dict[str, Json] = defaultdict(dict)
        lasting: dict[str, Json] = defaultdict(dict)
        for (key, part), (_, more) in zip(keyed(parts), reply, strict=True):
            for name, value in more.items():
                if name not in _SIGNED and not isinstance(part, Thinking):
                    lasting[key][name] = value
                elif reasoned or name != "id":
                    signed[key][name] = value
        for fields, about in ((signed, None), (lasting, self._reply_stamp["id"])):
            if fields:
                parts.append(Opaque({"fields": dict(fields)}, about))
        of_hooks, self.of_hooks = self.of_hooks, []
        return [_message("assistant", [*of_hooks, *parts], self._reply_stamp)]

    def _content(self, pieces: str | Json | list[Json]) -> Iterator[Text | Attachment]:
        for piece in pieces if isinstance(pieces, list) else [pieces]:
            if isinstance(piece, str):
                yield Text(piece)
                continue
            if image := from_data_url(piece.get("image_url") or ""):
                yield image
            elif isinstance(text := piece.get("text", piece.get("content")), str):
                yield Text(text)
            else:
                self.skipped["content that is neither text nor an inline image"] += 1
                self.exact = False

    def _user(self, item: Json, stamp: Stamp) -> Message | None:
        parts = list(self._content(item["content"]))
        if any(isinstance(part, Attachment) for part in parts):
            parts = [p for p in parts if not (isinstance(p, Text) and _IMAGE_TAG.fullmatch(p.text))]
        if not parts:
            return None
        opening = parts[0].text.lstrip() if isinstance(parts[0], Text) else ""
        origins = set(labels(item)) - {"unknown", "images.preparation_error"}
        typed = "synthetic" in stamp or is_typed(item)
        if not typed and opening.startswith(_SETTING):
            self.skipped["instructions from Codex"] += 1
            return None
        synthetic = not typed and (bool(origins) or opening.startswith(_ENGINE_WRITTEN))
        return _message("user", parts, stamp, synthetic=synthetic, literal=True)

    def _result(self, item: Json, stamp: Stamp, budget: int | None) -> Message | None:
        call_id = item.get("call_id") or ""
        if call_id not in self._answered:
            self.skipped["tool result without a call"] += 1
            self.exact = False
            return None
        fields = {}
        if item["type"] == "tool_search_output":
            content: list[Text | Attachment] = [Text(compact_json(item["tools"]))]
            fields["tools"] = {name: item[name] for name in ("status", "execution")}
        else:
            output = item["output"]
            content = list(self._content(output))
            if budget is not None and truncation.cost(content) > budget:
                content = list(truncation.shortened(content, budget))
            for piece in output if isinstance(output, list) else ():
                if piece.get("detail"):
                    fields["image"] = {"detail": piece["detail"]}
        if self._answered[call_id]:
            # A script may report again after its call has ended, and a call has but one result.
            self.exact = False
            return _message("user", content, stamp, synthetic=True, literal=True)
        self._answered[call_id] = True
        parts: list[Part] = [ToolResult(call_id, tuple(content), call_id in self.failed_calls)]
        if fields:
            parts.append(Opaque({"fields": fields}, about=stamp["id"]))
        return _message("tool", parts, stamp)

    def replaced(self, items: Iterable[Json], stamp: Stamp) -> Compaction:
        """Reads a compaction that lists the new history. Prompts that survive it keep their ids."""
        inner = Reader()
        messages = []
        for number, item in enumerate(items):
            messages += inner.take(item, stamp | {"id": stable_id(stamp["id"], number)})
        messages += inner.finish_reply()
        known = defaultdict(list)
        for prompt in map(as_typed, self.prompts):
            known[_outline(prompt)].append(prompt)
        # From the end, since of equal prompts the latest are kept.
        replacement = [
            same.pop() if (same := known[_outline(message)]) else replace(message, synthetic=True)
            for message in reversed(messages)
        ]
        return self._compaction(replacement[::-1])

    def summarised(self, summary: str, stamp: Stamp) -> Compaction:
        """Reads a compaction that gives only its summary.

        Codex puts the latest prompts before it.
        """
        kept: list[Message] = []
        room = _KEPT_PROMPT_TOKENS
        for prompt in map(as_typed, reversed(self.prompts)):
            if room <= 0:
                break
            parts = tuple(part for part in prompt.parts if isinstance(part, Text))
            text = "".join(part.text for part in parts)
            if text and not text.startswith(_ENGINE_WRITTEN):
                if truncation.tokens(text) > room:
                    parts = tuple(map(Text, truncation.ends(text, room)))
                changed = replace(
                    prompt, parts=parts, id=stable_id(stamp["id"], prompt.id), synthetic=True
                )
                kept.append(prompt if parts == prompt.parts else changed)
                room -= truncation.tokens(text)
        text = SUMMARY_OPENING + summary.removeprefix(SUMMARY_OPENING)
        last = _message("user", [Text(text)], stamp, synthetic=True, literal=True)
        return self._compaction([*reversed(kept), last])

    def _compaction(self, replacement: list[Message]) -> Compaction:
        self.prompts = [message for message in replacement if message.role == "user"]
        self.of_hooks = []
        return Compaction(tuple(replacement))


def _message(role: Role, parts: Iterable[Part], stamp: Stamp, **fields: Any) -> Message:
    fields = {"engine": KIND} | fields | stamp
    return Message(role, tuple(parts), **fields)


def _outline(message: Message) -> tuple[object, ...]:
    """Returns what a message has in common with Codex's copy of it, whose images may be scaled."""
    opaque = (compact_json(part.data) for part in message.parts if isinstance(part, Opaque))
    return (message.role, message.text, len(message.parts), *opaque)
