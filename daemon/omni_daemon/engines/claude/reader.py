"""Turns Claude Code's records into messages, for live turns and for import. It does no I/O."""

import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from omni_daemon.engines.claude.expansions import (
    CUSTOM_COMMAND,
    PLACE,
    RESTORED,
    Expansions,
    mention,
)
from omni_daemon.engines.claude.records import (
    KIND,
    LOCAL_MODEL,
    CompactMetadata,
    Line,
    RawLine,
    block_list,
    held,
    is_human,
    layout_of,
    portable,
    request_tokens,
)
from omni_daemon.engines.claude.state import Tracker
from omni_daemon.engines.common.timestamps import parse_time
from omni_daemon.formats.anthropic_blocks import blocks_of, parts_of, split_results
from omni_daemon.history import markup
from omni_daemon.history.conversation import stable_id
from omni_protocol.messages import (
    Attachment,
    Compaction,
    Entry,
    Message,
    Note,
    Opaque,
    Part,
    Role,
    Text,
    expansion_of,
    text_of,
)

_ENGINE_MARKS = (
    "<bash-stdout>",
    "<bash-stderr>",
    "<task-notification>",
    "[Request interrupted by user",
    "Operation stopped by hook: ",
)


class Reader:
    """Takes the lines of one branch in order. Whole entries collect until `drain`.

    A reply is one line per block, and its first results can come before its last block. So it
    stays open, as a compaction does, until a later line or `flush` shows that it is whole.
    """

    def __init__(
        self, known: dict[str, Message] | None = None, tracker: Tracker | None = None
    ) -> None:
        self.tracker = tracker or Tracker({m.id: m for m in (known or {}).values()}.values())
        self.skipped: Counter[str] = Counter()
        self.expansions = Expansions()
        self.prompt_became: str | None = None
        """Once the expected prompt's line has come: "message" or "command"."""
        self.prompt_was_overtaken = False
        """Something else came first, while the caller has the prompt first."""
        self.steers: dict[str, Message] = {}
        """Those that the caller gave to the running turn, by the uuids that it sent them under."""
        self._context = known or {}
        """By the uuid of each line, for a compaction names the lines that it keeps."""
        self._done: list[Entry] = []
        self._expected: tuple[str, Message] | None = None
        self._last_prompt: str | None = None
        self._added: list[Opaque] = []
        """Claude Code's own context, waiting for the next message to carry it."""
        self._reply: list[Line] = []
        self._reply_added: list[Opaque] = []
        self._open_calls: set[str] = set()
        self._waiting: list[Message] = []
        """What came while the reply was open, or before the last of its results."""
        self._summary: list[Message] | None = None
        self._kept: list[Message] = []
        self._added_after_kept: list[Opaque] = []
        self._follows_compaction = False
        self._restored: Message | None = None
        """The files and skills that Claude Code has given back since the compaction."""

    def expect(self, prompt: tuple[str, Message] | None) -> None:
        """Names a prompt that the caller already has, and its uuid, so that it is not reported."""
        self._expected, self.prompt_became, self.prompt_was_overtaken = prompt, None, False

    def drain(self) -> list[Entry]:
        done, self._done = self._done, []
        return done

    def forget_context(self) -> None:
        """Saves memory, where no compaction is to come."""
        self._context.clear()

    def take(self, raw: RawLine) -> None:
        try:
            line = msgspec.convert(raw, Line)
        except msgspec.ValidationError:
            self.skipped["damaged line"] += 1
            return
        if line.is_virtual:  # The model never got it.
            return
        self.tracker.take(raw)
        if self.expansions.take(raw, self._last_prompt):
            return
        if line.type == "assistant" and line.message:
            self._take_reply(line, raw)
        elif line.type == "user" and line.message:
            self._take_user(line, raw, line.message.content)
        elif line.type == "attachment" and line.attachment:
            self._take_attachment(line, raw, line.attachment)
        elif line.subtype == "compact_boundary":
            self._begin_compaction(line.compact_metadata or CompactMetadata())
        elif line.subtype == "local_command" and isinstance(line.content, str):
            # Claude Code sends it as it does a line of the user's.
            said = {"role": "user", "content": line.content}
            self._take_local(line.content, {"type": "user", "uuid": line.uuid, "message": said})

    def flush(self) -> None:
        """Closes the open reply or compaction."""
        if self._reply:
            self._close_reply()
        if self._summary:  # A compaction that was cut off before its summary replaces nothing.
            self._done.append(Compaction((self._summary[0], *self._kept, *self._summary[1:])))
        self._summary, self._kept = None, []
        if restored := self._restored:
            lines = (held(part, "line") for part in restored.parts if expansion_of(part))
            self._context.update((line["uuid"], restored) for line in lines)
            self._done.append(restored)
            self._restored = None
        self._release()

    def finish(self) -> None:
        """Ends a turn or a file: nothing more will come for what is open."""
        if self._reply and not self._waiting:
            self._close_reply(self._take_added())
        elif self._restored:
            self._restored = _with_parts(self._restored, self._take_added())
        elif self._summary:
            ending = self._kept if self._kept and len(self._summary) == 1 else self._summary
            ending[-1] = _with_parts(ending[-1], self._take_added())
        self.flush()
        self._open_calls.clear()
        self._release()

    def _take_reply(self, line: Line, raw: RawLine) -> None:
        assert line.message
        if line.is_api_error_message or line.message.model == LOCAL_MODEL:
            if line.is_api_error_message:
                self.finish()
                self._done.append(Note("error", text_of(parts_of(line.message.content))))
            return
        first = self._reply[0].message if self._reply else None
        if not (first and first.id and first.id == line.message.id):
            self.flush()
            self._open_calls.clear()
            self._release()
            self.tracker.take_reply(raw)
            self._reply_added = self._take_added()
        self._reply.append(line)
        self.prompt_was_overtaken |= bool(self._expected and not self.prompt_became)
        self._last_prompt, self._follows_compaction = None, False

    def _close_reply(self, after: list[Opaque] | None = None) -> None:
        lines, self._reply = self._reply, []
        blocks = [
            block for line in lines if line.message for block in block_list(line.message.content)
        ]
        # Claude Code sends the calls last, wherever the model put them.
        blocks.sort(key=lambda block: isinstance(block, dict) and block.get("type") == "tool_use")
        parts = (*self._reply_added, *exact_parts(blocks), *(after or ()))
        reply = new_message("assistant", parts, lines[0], synthetic=False)
        self._context.update((line.uuid, reply) for line in lines)
        self._open_calls = {call.id for call in reply.calls}
        self._done.append(reply)

    def _take_user(self, line: Line, raw: RawLine, content: str | list[Any]) -> None:
        blocks = block_list(content)
        results, parts = split_results(parts_of(blocks))
        for index, result in enumerate(results):
            exact = exact_parts(blocks) if len(blocks) == 1 else result
            self._say(self._message("tool", exact, line, index=index))
        if not parts:
            return
        text = text_of(parts)
        if self._expected and self._expected[0] == line.uuid:
            if self._take_prompt(line, raw, parts, self._expected[1]):
                return
        elif line.is_meta and text.startswith("[Image"):  # Where a pasted image was saved.
            self._added.append(Opaque({"line": portable(raw)}, self._last_prompt))
            return
        is_omnis = line.omni is not None
        if not (results or is_omnis) and text.startswith(markup.LOCAL):
            self._take_local(text, raw)
            return
        words = parts if is_omnis else tuple(map(_in_plain_words, parts))
        sent_by_engine = not is_human(line.origin)
        flagged = bool(line.is_meta or line.is_compact_summary or results)
        synthetic = sent_by_engine or flagged or text.startswith(_ENGINE_MARKS)
        message = self._message("user", words, line, synthetic, index=len(results))
        self._say(sent_as(message, raw) if sent_by_engine or words != parts else message)

    def _take_local(self, text: str, raw: RawLine) -> None:
        """People see a command that Claude Code ran itself as a note. The model gets the line."""
        if self._summary is None:
            self.flush()
        self._added.append(Opaque({"line": portable(raw)}))
        if not text.startswith(markup.CAVEAT):
            self._done.append(Note("command", markup.plain_words(text)))

    def _take_prompt(
        self, line: Line, raw: RawLine, parts: tuple[Part, ...], prompt: Message
    ) -> bool:
        """Whether the line is the prompt as it was sent, rather than a command made of it."""
        is_custom = text_of(parts).startswith(CUSTOM_COMMAND)
        if prompt.text.startswith("/") and text_of(parts).startswith(markup.LOCAL):
            self.prompt_became = "command"
            return False
        self.finish()
        self.prompt_became = "message"
        self.prompt_was_overtaken |= bool(self._done)
        self._context[line.uuid] = prompt
        self._last_prompt = prompt.id
        self.tracker.restate_place()
        self._added = [replace(part, data=part.data | {"early": True}) for part in self._added]
        # A command is sent in markup, and a large image is scaled down.
        if is_custom or _files(parts) != _files(prompt.parts):
            self._added.append(Opaque({"instead": portable(raw)}, prompt.id))
        return True

    def _take_attachment(self, line: Line, raw: RawLine, attachment: dict[str, Any]) -> None:
        match attachment:
            case {"type": "command_permissions"}:
                pass  # The permissions of the time must not come back.
            case {"type": "prompt_snapshot"} if not self.tracker.keeps_system_prompt:
                pass
            case {"type": "queued_command", "prompt": str(content) | list(content)}:
                if self._expected and attachment.get("source_uuid") == self._expected[0]:
                    self.prompt_became = "message"
                    return
                self._say(sent_as(self._queued(line, attachment, parts_of(content)), raw))
            case {"type": str(kind)} if self._follows_compaction and kind in RESTORED:
                self._take_restored(line, portable(raw))
            case {"type": str()}:
                self._added.append(Opaque({"line": portable(raw)}))

    def _queued(self, line: Line, attachment: dict[str, Any], parts: tuple[Part, ...]) -> Message:
        """Returns a message that came between two steps of a turn."""
        if steer := self.steers.get(str(attachment.get("source_uuid"))):
            message = replace(steer, parts=(*self._take_added(), *steer.parts), engine=KIND)
        else:
            typed = attachment.get("commandMode", "prompt") == "prompt"
            is_steer = typed and is_human(attachment.get("origin"))
            message = replace(self._message("user", parts, line, not is_steer), steer=is_steer)
        self._context[line.uuid] = message
        return message

    def _take_restored(self, line: Line, record: RawLine) -> None:
        """All that is restored follows the summary as one message, wherever its lines are."""
        so_far = self._restored or new_message("user", (), line, synthetic=True)
        if self._summary == []:
            added, record = [], record | {PLACE: len(self._added) + len(so_far.parts)}
        else:
            added = self._take_added()
        self._restored = _with_parts(so_far, [*added, *filter(None, [mention(record, RESTORED)])])

    def _begin_compaction(self, metadata: CompactMetadata) -> None:
        added = self._take_added()
        self.finish()
        uuids = self._preserved(metadata)
        wanted = set(uuids)

        def stays(part: Part) -> bool:
            if held(part, "state"):  # The summary comes first, and carries a newer one.
                return False
            return (line := held(part, "line")) is None or line.get("uuid") in wanted

        kept = {
            self._context[uuid].id: self._context[uuid] for uuid in uuids if uuid in self._context
        }
        whole = map(self.expansions.attached_to, kept.values())
        self._kept = [replace(m, parts=tuple(filter(stays, m.parts))) for m in whole]
        self._context = {uuid: self._context[uuid] for uuid in uuids if uuid in self._context}
        self._summary, self._last_prompt, self._follows_compaction = [], None, True
        self._added_after_kept = list(filter(stays, added))
        self.tracker.restate_all()

    def _preserved(self, metadata: CompactMetadata) -> list[str]:
        if metadata.preserved_messages:
            return metadata.preserved_messages.uuids
        uuids, segment = list(self._context), metadata.preserved_segment
        if segment and segment.head_uuid in self._context:  # Older versions name only the ends.
            return uuids[uuids.index(segment.head_uuid) :]
        return []

    def _message(
        self,
        role: Role,
        parts: tuple[Part, ...],
        line: Line,
        synthetic: bool = False,
        index: int = 0,
    ) -> Message:
        message = new_message(role, (*self._take_added(), *parts), line, synthetic, index)
        self._context[line.uuid] = message
        return message

    def _take_added(self) -> list[Opaque]:
        added, self._added = self._added, []
        return [*added, *self.tracker.changes()]

    def _say(self, message: Message) -> None:
        if self._restored and self._summary != []:
            self.flush()
        if self._summary is not None and message.synthetic:
            if not self._summary:
                self._added += self._added_after_kept
            self._summary.append(message)
            return
        self._waiting.append(message)
        if message.role == "user" and not message.synthetic:
            self.flush()
            self._last_prompt = message.id
            self.tracker.restate_place()
        elif self._summary is not None:
            self.flush()
        elif not self._reply:
            self._release()

    def _release(self) -> None:
        """Lets results out, and after the last of them the messages that came in between."""
        others = []
        for message in self._waiting:
            if (result := message.result) is None:
                others.append(message)
            elif result.call_id in self._open_calls:
                self._open_calls.remove(result.call_id)
                self._done.append(message)
            else:
                self.skipped["tool result without a call"] += 1
        self._waiting = others if self._open_calls else []
        if not self._open_calls:
            self._done += others


def _with_parts(message: Message, parts: Iterable[Part]) -> Message:
    return replace(message, parts=(*message.parts, *parts))


def _in_plain_words(part: Part) -> Part:
    return Text(markup.plain_words(part.text)) if isinstance(part, Text) else part


def _files(parts: tuple[Part, ...]) -> list[str]:
    return [part.data for part in parts if isinstance(part, Attachment)]


def new_message(
    role: Role, parts: tuple[Part, ...], line: Line, synthetic: bool, index: int = 0
) -> Message:
    if line.omni:
        return line.omni.message(role, parts)
    return Message(
        role,
        parts,
        id=stable_id(KIND, line.uuid, index),
        time=parse_time(line.timestamp, time.time()),
        engine=KIND,
        model=line.message.model if line.message else None,
        request_tokens=request_tokens(line.message.usage) if line.message else None,
        synthetic=synthetic,
        literal=role == "user",
    )


def sent_as(message: Message, raw: RawLine) -> Message:
    """Keeps the line too, since Claude Code wraps its text in a way that depends on the rest."""
    form = Opaque({"instead": portable(raw)}, message.id)
    return replace(message, parts=(*message.parts, form))


def exact_parts(blocks: list[Any]) -> tuple[Part, ...]:
    """Parts from which the same bytes can be sent again."""
    parts = parts_of(blocks)
    layout = layout_of(blocks, blocks_of(parts))
    return (*parts, Opaque({"layout": layout})) if layout else parts
