"""A tool call folded to a line, with the diff if it changed a file."""

import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import unified_diff

import msgspec
from msgspec.structs import replace

from omni_client.chat.rows import fitted, row, width
from omni_client.render.diff import CHANGE_STYLES
from omni_client.render.words import counted
from omni_protocol.messages import ToolCall, ToolResult, describe_call, text_of

_PATHS = ("file_path", "filePath", "path")
_REPLACEMENTS = (("old_string", "new_string"), ("oldString", "newString"))
# Codex calls its tools from a line of JavaScript.
_SCRIPTED_PATCH = re.compile(r'apply_patch\(\s*("(?:[^"\\]|\\.)*+")')
_SCRIPTED_COMMAND = re.compile(r'\bcmd"?:\s*("(?:[^"\\]|\\.)*+")')
_PATCHED_FILE = re.compile(r"^\*\*\* \w+ File: (.+)", re.MULTILINE)
# What Codex and Gemini CLI put around a tool's own output.
_WRAPPING = re.compile(
    r"\AScript completed\nWall time .*\nOutput:|\A<untrusted_context>(?:\s*Output:)?"
    r"|</untrusted_context>\Z"
)
_DIFF_ROWS, _ERROR_ROWS = 24, 3
# Comparing takes quadratic time at worst.
_MOST_COMPARED_LINES = 2000


def path_of(call: ToolCall) -> str | None:
    given = call.input if isinstance(call.input, dict) else {}
    return next((given[key] for key in _PATHS if isinstance(given.get(key), str)), None)


def _compared(old: str, new: str) -> list[str]:
    before, after = old.splitlines(), new.splitlines()
    if len(before) + len(after) > _MOST_COMPARED_LINES:
        return [f"-{line}" for line in before] + [f"+{line}" for line in after]
    lines = list(unified_diff(before, after, lineterm="", n=2))[3:]
    return ["⋮" if line.startswith("@@") else line for line in lines]


def _strings(pattern: re.Pattern[str], script: str) -> Iterator[str]:
    for literal in pattern.findall(script):
        with suppress(msgspec.DecodeError):
            yield msgspec.json.decode(literal)


def _patches(given: str) -> list[str]:
    is_bare = given.startswith("*** Begin Patch")
    return [given] if is_bare else list(_strings(_SCRIPTED_PATCH, given))


def _changes(given: object) -> Iterator[str]:
    """Diff lines, from the arguments of any engine's tools for editing."""
    if isinstance(given, str):
        for patch in _patches(given):
            yield from (line for line in patch.strip().splitlines()[1:-1] if line != "@@")
    elif isinstance(given, list):
        for each in given:
            yield from _changes(each)
    elif isinstance(given, dict):
        for old, new in _REPLACEMENTS:
            if isinstance(given.get(old), str) and isinstance(given.get(new), str):
                yield from _compared(given[old], given[new])
        if isinstance(given.get("content"), str) and any(key in given for key in _PATHS):
            yield from _compared("", given["content"])
        for key in ("edits", "input", "patchText"):
            yield from _changes(given.get(key))


def title(call: ToolCall, cwd: str) -> str:
    if (path := path_of(call)) and isinstance(call.input, dict):
        subject = call.input.get("pattern", path.removeprefix(f"{cwd}/"))
        call = replace(call, input={"subject": subject})
    elif isinstance(call.input, str):
        files = _PATCHED_FILE.findall("\n".join(_patches(call.input)))
        subjects = [f"edit {file.removeprefix(f'{cwd}/')}" for file in files]
        subjects += _strings(_SCRIPTED_COMMAND, call.input)
        call = replace(call, input="; ".join(subjects) or call.input)
    return describe_call(call)


def finished(call: ToolCall, result: ToolResult, cwd: str, with_diff: bool) -> list[str]:
    lines = [
        line for line in _WRAPPING.sub("", text_of(result.content)).splitlines() if line.strip()
    ]
    if result.is_error:
        reasons = (row((f"  {line}", "red")) for line in lines[:_ERROR_ROWS])
        return [row(("✗ ", "red"), title(call, cwd)), *reasons]
    changes = list(_changes(call.input))
    if changes:
        signs = [line[:1] for line in changes]
        outcome = f"+{signs.count('+')} -{signs.count('-')}"
    else:
        outcome = " ".join(lines[0].split()) + " …" * (len(lines) > 1) if lines else ""
    name = fitted(title(call, cwd), width() - 4 - min(len(outcome), 16))
    rows = [row(("● ", "green"), name, (f"  {outcome}".rstrip(), "dim"))]
    if with_diff:
        rows += [
            row((f"  {line.expandtabs(4)}", CHANGE_STYLES.get(line[:1], "dim")))
            for line in changes[:_DIFF_ROWS]
        ]
        if changes[_DIFF_ROWS:]:
            more = counted(len(changes) - _DIFF_ROWS, "more line")
            rows.append(row((f"  … {more} (Ctrl-O)", "dim")))
    return rows
