"""Converts a session's messages to the updates that an editor draws."""

from contextlib import suppress

from omni_client.acp.content import code_block
from omni_client.acp.rpc import Editor
from omni_client.render.diff import is_diff
from omni_client.render.transcript import in_order
from omni_client.render.words import counted
from omni_client.sdk.connection import Connection
from omni_protocol.acp import Json, image_block, text_block
from omni_protocol.errors import OmniError
from omni_protocol.messages import (
    Attachment,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    describe_call,
    first_line,
    new_message_id,
)
from omni_protocol.requests.context import GetContext
from omni_protocol.requests.show import Show
from omni_protocol.views import CallSummary, ShownMessage, ShownNote, Transcript

_CHUNKS = {"text": "agent_message_chunk", "thinking": "agent_thought_chunk"}
_CONTEXT_LINES = 20


class Display:
    """Writes to one thread in the editor, which is append-only."""

    def __init__(self, editor: Editor, thread_id: str) -> None:
        self.editor, self.id = editor, thread_id
        self.open_calls: set[str] = set()
        self._streamed: set[str] = set()
        self._reply_id = new_message_id()

    def update(self, kind: str, /, **fields: object) -> None:
        self.editor.update(self.id, kind, **fields)

    def remark(self, text: str, verbatim: str = "") -> None:
        """Shows a message from omni. The blank lines are for editors that join all chunks."""
        body = f"\n\n{code_block(verbatim)}" if verbatim else ""
        self._chunk("agent_message_chunk", text_block(f"\n\n※ {text}{body}\n\n"), new_message_id())

    def delta(self, kind: str, text: str) -> None:
        if text:
            self._streamed.add(kind)
            self._chunk(_CHUNKS[kind], text_block(text), self._reply_id)

    def activity(self, text: str) -> None:
        """Shows progress as a thought, which editors collapse."""
        self._chunk("agent_thought_chunk", text_block(f"※ {text}\n\n"), self._reply_id)

    def end_reply(self) -> None:
        self._streamed.clear()
        self._reply_id = new_message_id()

    def note(self, note: ShownNote) -> None:
        label = "An aside, which the model does not get: " if note.kind == "aside" else ""
        first, _, rest = note.text.partition("\n")
        self.remark(label + first, rest.strip("\n"))

    def message(self, daemon: Connection, session_id: str, message: ShownMessage) -> None:
        if message.role != "user":
            self._reply_or_result(message)
        elif message.synthetic:
            self.remark("Sent in your name:", message.text)
        else:
            self._prompt(daemon, session_id, message)

    def replay(self, daemon: Connection, transcript: Transcript) -> None:
        for item in in_order(transcript):
            if isinstance(item, ShownNote):
                self.note(item)
            else:
                self.message(daemon, transcript.session.id, item)

    def correct(self, daemon: Connection, session_id: str, cause: str) -> None:
        """Says what the model has, since the protocol cannot take back what an editor shows."""
        context = daemon.call(GetContext(session=session_id, brief=True))
        earlier = len(context.messages) - _CONTEXT_LINES
        context.messages = context.messages[-_CONTEXT_LINES:]
        lines = [f"({counted(earlier, 'earlier message')})"] if earlier > 0 else []
        self.remark(
            "**What this thread shows above is out of date.** Open it again to redraw it.",
            "\n".join([cause, "", "The model now has:", *lines, outline(context)]),
        )

    def call(self, call_id: str, title: str, **fields: object) -> None:
        self.open_calls.add(call_id)
        self.update("tool_call", toolCallId=call_id, title=title, status="in_progress", **fields)

    def end_call(self, call_id: str, failed: bool, **fields: object) -> None:
        if call_id in self.open_calls:
            self.open_calls.remove(call_id)
            status = "failed" if failed else "completed"
            self.update("tool_call_update", toolCallId=call_id, status=status, **fields)

    def _prompt(self, daemon: Connection, session_id: str, message: ShownMessage) -> None:
        if any(isinstance(part, Attachment) for part in message.parts):
            with suppress(OmniError):  # It has been dropped since.
                message = daemon.call(Show(session=session_id, message=message.id)).messages[0]
        for part in message.parts:
            match part:
                case Attachment() if part.data and part.media_type.startswith("image/"):
                    block = image_block(part.media_type, part.data)
                case Text(name=None):
                    block = text_block(part.text)
                case Text() | Attachment():
                    block = text_block(f"(attached: {part.name or 'a file'})\n\n")
                case _:
                    continue
            self._chunk("user_message_chunk", block, message.id)

    def _reply_or_result(self, message: ShownMessage) -> None:
        for part in message.parts:
            match part:
                case Text() | Thinking():
                    kind = "text" if isinstance(part, Text) else "thinking"
                    if part.text and kind not in self._streamed:
                        self._chunk(_CHUNKS[kind], text_block(part.text), message.id)
                case ToolCall():
                    kind = message.call_summaries.get(part.id, CallSummary()).kind
                    self.call(part.id, describe_call(part), kind=kind, rawInput=part.input)
                case ToolResult():
                    self.end_call(part.call_id, part.is_error, content=tool_content(message.text))
        if message.role == "assistant":
            self.end_reply()

    def _chunk(self, kind: str, block: Json, message_id: str) -> None:
        self.update(kind, content=block, messageId=message_id)


def tool_content(text: str) -> list[Json]:
    language = "diff" if is_diff(text) else ""
    return [{"type": "content", "content": text_block(code_block(text, language))}] if text else []


def outline(transcript: Transcript) -> str:
    """Returns one line for each message, with the index that commands take."""
    lines = []
    for item in in_order(transcript):
        if isinstance(item, ShownNote):
            lines.append(f"※ {first_line(item.text, 200)}")
        else:
            calls = (describe_call(part) for part in item.parts if isinstance(part, ToolCall))
            own = (part.text for part in item.parts if isinstance(part, Text) and not part.name)
            gist = first_line(next(own, item.text)) or ", ".join(calls)
            lines.append(f"{'-' if item.index is None else item.index} [{item.role}] {gist}")
    return "\n".join(lines if transcript.messages else [*lines, "(no messages)"])
