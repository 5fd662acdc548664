"""Summarises tool calls and their results, so that no client needs to know an engine's tools.

A history may mix engines, and an imported message may name none. So every call is read with
what all engines say of their tools.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice

from msgspec.structs import replace

from omni_daemon.engines import registry
from omni_daemon.engines.common.diffs import compact_diff
from omni_daemon.engines.common.tools import Script, Tools
from omni_protocol.messages import Message, Part, Text, ToolCall, ToolResult, first_line, text_of
from omni_protocol.requests.edits import Edit
from omni_protocol.views import CallSummary, ToolKind

_DIFF_LINES = 24
_RESULT_LINES = 3
_LINE_LENGTH = 500


class _Vocabulary:
    """What all engines say of their tools, merged."""

    def __init__(self, engines: list[Tools]) -> None:
        self.kinds: dict[str, ToolKind] = {
            name: kind for each in engines for kind, names in each.names.items() for name in names
        }
        self._paths = dict.fromkeys(key for each in engines for key in each.path_arguments)
        self._nested = dict.fromkeys(key for each in engines for key in each.nested_arguments)
        self._replacements = dict.fromkeys(
            pair for each in engines for pair in each.replacement_arguments
        )
        self._script_readers = [each.read_script for each in engines if each.read_script]
        self.wrapper = re.compile("|".join(filter(None, (e.output_wrapper for e in engines))))

    def path(self, arguments: dict[str, object]) -> str | None:
        values = map(arguments.get, self._paths)
        return next((value for value in values if isinstance(value, str)), None)

    def script(self, text: str) -> Script:
        scripts = (read(text) for read in self._script_readers)
        return next((each for each in scripts if each.diff or each.commands), Script())

    def changes(self, arguments: object) -> Iterator[Edit | Script]:
        # A model chooses the arguments, so their depth must not be able to exhaust the stack.
        pending = [(arguments, "")]
        while pending:
            value, outer_path = pending.pop()
            match value:
                case str(text):
                    yield self.script(text)
                case list(edits):
                    pending += ((edit, outer_path) for edit in reversed(edits))
                case dict(edit):
                    own_path = self.path(edit)
                    path = own_path or outer_path
                    for old, new in self._replacements:
                        if isinstance(edit.get(old), str) and isinstance(edit.get(new), str):
                            yield Edit(path=path, old=edit[old], new=edit[new])
                    if isinstance(edit.get("content"), str) and own_path is not None:
                        yield Edit(path=path, old=None, new=edit["content"])
                    pending += ((edit[key], path) for key in reversed(self._nested) if key in edit)

    def diff(self, arguments: object) -> Iterator[str]:
        for change in self.changes(arguments):
            if isinstance(change, Script):
                yield from change.diff
            else:
                yield from compact_diff(change.old or "", change.new)


@cache
def _vocabulary() -> _Vocabulary:
    return _Vocabulary(registry.all_tools())


def summarise_call(call: ToolCall, *, whole_diff: bool = False) -> CallSummary:
    vocabulary = _vocabulary()
    if isinstance(call.input, str):
        script = vocabulary.script(call.input)
        paths, diff = tuple(script.paths), script.diff
        subject = "; ".join([*(f"edit {path}" for path in paths), *script.commands]) or call.input
    else:
        path = vocabulary.path(call.input)
        paths, diff = (path,) if path else (), list(vocabulary.diff(call.input))
        candidates = (call.input.get("pattern"), path) if path else call.input.values()
        subject = next((each for each in candidates if isinstance(each, str)), "")
    shown = diff if whole_diff else [line[:_LINE_LENGTH] for line in diff[:_DIFF_LINES]]
    return CallSummary(
        kind=vocabulary.kinds.get(call.name.lower(), "other"),
        subject=first_line(subject, _LINE_LENGTH),
        paths=paths,
        diff=tuple(shown),
        more_diff_lines=len(diff) - len(shown),
        added=sum(line.startswith("+") for line in diff),
        removed=sum(line.startswith("-") for line in diff),
    )


def edits_of(call: ToolCall) -> list[Edit]:
    changes = _vocabulary().changes(call.input)
    edits = (edit for c in changes for edit in (c.edits if isinstance(c, Script) else [c]))
    return [edit for edit in edits if edit.path]


def paths_written(call: ToolCall) -> tuple[str, ...]:
    """Returns the files that an edit names. It is much quicker than a summary."""
    vocabulary = _vocabulary()
    if isinstance(call.input, str):
        return tuple(vocabulary.script(call.input).paths)
    is_edit = vocabulary.kinds.get(call.name.lower()) == "edit"
    return (path,) if is_edit and (path := vocabulary.path(call.input)) else ()


def unwrapped(message: Message) -> Message | None:
    """Returns the start of its content, if an engine has wrapped that in a script or a heading."""
    parts = tuple(map(_unwrapped, message.parts))
    return None if parts == message.parts else replace(message, parts=parts)


def _unwrapped(part: Part) -> Part:
    match part:
        case ToolCall(input=str()):
            return replace(part, input=summarise_call(part).subject)
        case ToolResult(content=(Text(text), *_)) if _vocabulary().wrapper.match(text):
            files = (each for each in part.content if not isinstance(each, Text))
            return replace(part, content=(*map(Text, summarise_result(part)[:1]), *files))
    return part


def summarise_result(result: ToolResult) -> tuple[str, ...]:
    """Returns the first lines of the tool's own output that are not blank."""
    lines = _vocabulary().wrapper.sub("", text_of(result.content)).splitlines()
    return tuple(line[:_LINE_LENGTH] for line in islice(filter(str.strip, lines), _RESULT_LINES))
