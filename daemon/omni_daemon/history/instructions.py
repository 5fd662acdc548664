"""Removing an engine's own instructions, such as CLAUDE.md, from a conversation.

They are private to one person and one machine, and each engine adds the current ones by itself. So
they are left out of exports, and of any import that cannot go on with the very same requests.
"""

import re
from collections.abc import Iterable
from itertools import filterfalse

from msgspec.structs import replace

from omni_protocol.messages import Compaction, Entry, Message, Note, Opaque, Part, Text, ToolResult

LEFT_OUT = "[The engine's own instructions were left out.]"

MENTIONS = frozenset(
    {"file", "directory", "pdf_reference", "already_read_file", "mcp_resource", "agent_mention"}
)
"""The kinds of attachment into which Claude Code expands an `@name` in a prompt."""

# Claude Code keeps adding kinds, so all that are not listed count as instructions.
_OF_THE_CONVERSATION = MENTIONS | {
    "compact_file_reference",
    "invoked_skills",
    "plan_file_reference",
    "selected_lines_in_ide",
    "task_status",
    "thinking_stripped",
}

# Claude Code and Gemini CLI append instructions to a tool's result between these markers.
_APPENDED = (
    ("\n<system-reminder>", "</system-reminder>"),
    ("<hook_context>", "</hook_context>"),
    ("--- Newly Discovered Project Context ---", "--- End Project Context ---"),
)
# A trim may have removed Gemini's opening marker.
_TRIMMED_CONTEXT = re.compile(r"(?s)(?<= trimmed …\]\n).*--- End Project Context ---\Z")
_REMINDERS = re.compile(r"\A(?:\s*<system-reminder>.*?</system-reminder>)+\s*", re.DOTALL)
# Claude Code and Codex begin a hook's output like this when they send it as a user message.
_FROM_A_HOOK = re.compile(r"\w+ hook feedback:|<hook_prompt")
# Claude Code ends the output of /compact with the command and the output of each hook.
_HOOK_REPORT = re.compile(r"(?s)\s*(?:\b(?:Pre|Post)Compact \[|(?<=blocked by PreCompact hook):).*")
# The note about a blocked prompt may quote that prompt, and so may the hook's reason.
_BLOCKED = re.compile(
    r"^(?:A hook blocked this message:|UserPrompt\w+ operation blocked by hook:"
    r"|Codex did not pass this on to the model\.)",
    re.MULTILINE,
)


def without_instructions(entry: Entry) -> Entry:
    if isinstance(entry, Compaction):
        return Compaction(tuple(map(_message, entry.replacement)))
    if isinstance(entry, Note) and entry.kind in ("command", "engine", "error"):
        if _BLOCKED.search(entry.text):
            return replace(entry, text="A hook blocked a message.")
        return replace(entry, text=_HOOK_REPORT.sub("", entry.text))
    return _message(entry) if isinstance(entry, Message) else entry


def _message(message: Message) -> Message:
    parts = [_part(part, message) for part in message.parts if not is_instruction(part)]
    if tuple(parts) == message.parts:
        return message
    kept = tuple(part for part in parts if part != Text(""))
    if Text("") in parts and all(isinstance(part, Opaque) for part in kept):
        kept = (Text(LEFT_OUT),)  # The reply that follows needs something to answer.
    return replace(message, parts=kept)


def is_instruction(part: Part) -> bool:
    match part:
        case Opaque(data={"line": {"attachment": {"type": str(kind)}}}):
            return kind not in _OF_THE_CONVERSATION
        case Opaque(data={"hook": _} | {"hook_context": _}):
            return True  # These hold what Codex's and Gemini's hooks added.
    return False


def is_system_prompt(part: Part) -> bool:
    """Whether it is Claude Code's record of the system prompt and the tools that a session had."""
    match part:
        case Opaque(data={"line": {"attachment": {"type": "prompt_snapshot"}}}):
            return True
    return False


def has_system_prompt(entries: Iterable[Entry]) -> bool:
    """Whether the context that these entries end with has such a record."""
    found = False
    for entry in entries:
        if isinstance(entry, Compaction):
            found = has_system_prompt(entry.replacement)
        elif isinstance(entry, Message):
            found = found or any(map(is_system_prompt, entry.parts))
    return found


def _part(part: Part, message: Message) -> Part:
    match part:
        case ToolResult(content=(first, *others)):
            # After the output, a block may hold nothing but a reminder.
            blocks = (first, *filterfalse(_is_reminder, others))
            content = (_output(each) if isinstance(each, Text) else each for each in blocks)
            return replace(part, content=tuple(content))
        # A prompt that was typed in omni has no engine, and all of it is the person's.
        case Text(text, name=None) if message.role == "user" and message.engine:
            if text.startswith("<local-command-std"):
                text = _HOOK_REPORT.sub("", text)
            from_a_hook = message.synthetic and _FROM_A_HOOK.match(text)
            return Text("" if from_a_hook else _REMINDERS.sub("", text))
    return part


def _is_reminder(part: Part) -> bool:
    return isinstance(part, Text) and not _REMINDERS.sub("", part.text)


def _output(part: Text) -> Text:
    return replace(part, text=split_output(part.text)[0])


def split_output(text: str) -> tuple[str, list[str]]:
    """Returns a tool's own output, and each instruction that its engine appended.

    Only the end is looked at, since a file that a tool printed may hold the same tags.
    """
    additions: list[str] = []
    while (shorter := _without_last_addition(text)) != text:
        additions.insert(0, text[len(shorter) :].strip())
        text = shorter
    return text, additions


def _without_last_addition(text: str) -> str:
    ending = text.rstrip()
    for opening, closing in _APPENDED:
        if ending.endswith(closing):
            output, found, _ = ending.rpartition(opening)
            return output.rstrip("\n") if found else _TRIMMED_CONTEXT.sub("", text)
    return text
