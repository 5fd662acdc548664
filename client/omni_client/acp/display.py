"""Converts a session's messages to the updates that an editor draws."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from omni_client.acp.content import code_block
from omni_client.acp.diffs import diff_content, edits_in, locations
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
    first_line,
    new_message_id,
    split_shell,
)
from omni_protocol.requests.context import GetContext
from omni_protocol.requests.edits import Edit, Edits, GetEdits
from omni_protocol.requests.show import Show
from omni_protocol.views import IN_A_TURN, CallSummary, ShownMessage, ShownNote, Transcript

_CHUNKS = {"text": "agent_message_chunk", "thinking": "agent_thought_chunk"}
_CONTEXT_LINES = 20


class Display:
    """Writes to one thread in the editor, which is append-only."""

    def __init__(self, editor: Editor, thread_id: str, cwd: str) -> None:
        self.editor, self.id, self.cwd = editor, thread_id, cwd
        self._diffs: dict[str, list[Json]] = {}
        """What each open call changes in files."""
        self.open_calls: set[str] = set()
        self._uses = Counter[str]()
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
        self._message(daemon, session_id, message, _edits(daemon, session_id, [message]))

    def _message(
        self, daemon: Connection, session_id: str, message: ShownMessage, edits: Edits
    ) -> None:
        if message.role != "user":
            self._reply_or_result(message, edits.get(message.id, {}))
        elif message.synthetic and (run := split_shell(message.text)):
            self.shell(message.id, run.command)
            self.end_call(message.id, failed=False, content=tool_content(run.output))
        elif message.synthetic:
            self.remark("Sent in your name:", message.text)
        else:
            self._prompt(daemon, session_id, message)

    def replay(self, daemon: Connection, transcript: Transcript) -> None:
        session = transcript.session
        edits = _edits(daemon, session.id, transcript.messages)
        for item in in_order(transcript):
            if isinstance(item, ShownNote):
                self.note(item)
                continue
            if item.role == "user":
                self.abandon(self.open_calls)
            self._message(daemon, session.id, item, edits)
        if session.status not in IN_A_TURN:
            self.abandon(self.open_calls)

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

    def row_of(self, call_id: str) -> str:
        """A history may use an id twice, and an editor would draw both calls in the first row."""
        return f"{call_id}#{uses}" if (uses := self._uses[call_id]) > 1 else call_id

    def call(self, call_id: str, title: str, **fields: object) -> None:
        self.open_calls.add(call_id)
        self._uses[call_id] += 1
        row = self.row_of(call_id)
        self.update("tool_call", toolCallId=row, title=title, status="in_progress", **fields)

    def update_call(self, call_id: str, **fields: object) -> None:
        self.update("tool_call_update", toolCallId=self.row_of(call_id), **fields)

    def shell(self, message_id: str, command: str) -> None:
        """Shows a command of the user's own, unless it is shown already."""
        if message_id not in self.open_calls:
            title = first_line(f"! {command}")
            self.call(message_id, title, kind="execute", rawInput={"command": command})

    def proposal(self, call_id: str, detail: str) -> list[Json]:
        """Returns the content of a request for permission.

        The engine's own diff is more exact than the call, since it was made from the file.
        """
        # A command could be written to look like a diff, so only an edit's is taken for one.
        if self._diffs.get(call_id) and (diffs := diff_content(edits_in(detail), self.cwd)):
            self._diffs[call_id] = diffs
            return diffs
        return self._diffs.get(call_id, []) + tool_content(detail)

    def progress(self, call_id: str, text: str) -> None:
        if call_id in self.open_calls:
            content = self._diffs.get(call_id, []) + tool_content(text)
            self.update_call(call_id, content=content)

    def end_call(self, call_id: str, failed: bool, **fields: object) -> None:
        if call_id in self.open_calls:
            self.open_calls.remove(call_id)
            self._diffs.pop(call_id, None)
            status = "failed" if failed else "completed"
            self.update_call(call_id, status=status, **fields)

    def abandon(self, call_ids: Iterable[str]) -> None:
        """Ends calls that will get no result, which an editor would show as running for ever."""
        for call_id in list(call_ids):
            self.end_call(call_id, failed=True)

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

    def _reply_or_result(self, message: ShownMessage, edits: dict[str, list[Edit]]) -> None:
        for part in message.parts:
            match part:
                case Text() | Thinking():
                    kind = "text" if isinstance(part, Text) else "thinking"
                    if part.text and kind not in self._streamed:
                        self._chunk(_CHUNKS[kind], text_block(part.text), message.id)
                case ToolCall():
                    self._tool_call(message, part, edits.get(part.id, []))
                case ToolResult():
                    self._tool_result(part, message.text)
        if message.role == "assistant":
            self.end_reply()

    def _tool_call(self, message: ShownMessage, call: ToolCall, edits: list[Edit]) -> None:
        summary = message.call_summaries.get(call.id, CallSummary())
        paths = (*summary.paths, *(edit.path for edit in edits))
        self._diffs[call.id] = diff_content(edits, self.cwd)
        self.call(
            call.id,
            message.title_of(call),
            kind="edit" if edits and summary.kind == "other" else summary.kind,
            rawInput=call.input,
            content=self._diffs[call.id],
            locations=locations(paths, self.cwd),
        )

    def _tool_result(self, result: ToolResult, text: str) -> None:
        diffs = self._diffs.get(result.call_id, [])
        content = ([] if result.is_error else diffs) + tool_content(text)
        self.end_call(result.call_id, result.is_error, content=content)

    def _chunk(self, kind: str, block: Json, message_id: str) -> None:
        self.update(kind, content=block, messageId=message_id)


def _edits(daemon: Connection, session_id: str, messages: Iterable[ShownMessage]) -> Edits:
    if editing := [m.id for m in messages if any(s.diff for s in m.call_summaries.values())]:
        with suppress(OmniError):  # One has been dropped since.
            return daemon.call(GetEdits(session=session_id, messages=editing))
    return {}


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
            calls = (item.title_of(part) for part in item.parts if isinstance(part, ToolCall))
            own = (part.text for part in item.parts if isinstance(part, Text) and not part.name)
            gist = first_line(next(own, item.text)) or ", ".join(calls)
            if item.synthetic and (run := split_shell(item.text)):
                gist = first_line(f"! {run.command}")
            lines.append(f"{'-' if item.index is None else item.index} [{item.role}] {gist}")
    return "\n".join(lines if transcript.messages else [*lines, "(no messages)"])
