"""A patch from git as lines to read: a heading for each file, and numbered changes."""

import re

from msgspec import Struct

from omni_client.chat.panels.drawing import Line
from omni_client.render.diff import CHANGE_STYLES

_MOST_LINES = 5000
_FILE = re.compile(r"^diff --git ", re.MULTILINE)
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_RENAMED = re.compile(r"^rename to (.*)", re.MULTILINE)
_REMARKS = {
    "new file": "new",
    "deleted file": "deleted",
    "rename from": "renamed",
    "old mode": "new mode",
    "Binary files": "binary",
}


class FilePatch(Struct, kw_only=True):
    path: str
    remark: str
    added: int
    removed: int
    hunks: list[str]


def parse(patch: str) -> list[FilePatch]:
    return [_file(section) for section in _FILE.split(patch)[1:]]


def _file(section: str) -> FilePatch:
    header, start, body = section.partition("\n@@ ")
    names, *facts = header.split("\n")
    hunks = f"{start}{body}".strip("\n").split("\n") if body else []
    if renamed := _RENAMED.search(header):
        path = _unquoted(renamed[1])
    else:  # The same name is there twice.
        path = _unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/")
    remarks = (word for key, word in _REMARKS.items() if any(f.startswith(key) for f in facts))
    return FilePatch(
        path=path,
        remark=", ".join(remarks),
        added=body.count("\n+"),
        removed=body.count("\n-"),
        hunks=hunks,
    )


def _unquoted(name: str) -> str:
    """git writes an unusual name as a C string, with its bytes in octal."""
    if not name.startswith('"'):
        return name
    return name[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


def counts(files: list[FilePatch]) -> Line:
    added, removed = sum(each.added for each in files), sum(each.removed for each in files)
    return [(f"+{added}", "green"), " ", (f"-{removed}", "red")]


def lines_of(files: list[FilePatch]) -> list[Line]:
    """Every file is named, even if there are too many lines to show them all."""
    lines: list[Line] = []
    for file in files:
        lines.append([(file.path, "bold"), "  ", *counts([file]), (f"  {file.remark}", "dim")])
        room = max(0, _MOST_LINES - len(lines))
        lines += _numbered(file.hunks[:room])
        if file.hunks[room:]:
            lines.append([("   … the rest is left out", "yellow")])
    return lines


def _numbered(hunks: list[str]) -> list[Line]:
    lines: list[Line] = []
    old = new = 0
    for text in hunks:
        sign, rest = text[:1], text[1:].removesuffix("\r").expandtabs(4)
        if hunk := _HUNK.match(text):
            old, new = int(hunk[1]), int(hunk[2])
            lines += [[("   ⋮", "dim")]] if lines else []
        elif sign in (" ", *CHANGE_STYLES):
            number = old if sign == "-" else new
            lines.append([(f"{number:>4} ", "dim"), (sign + rest, CHANGE_STYLES.get(sign, "dim"))])
            old, new = old if sign == "+" else old + 1, new if sign == "-" else new + 1
        elif sign != "\\":
            lines.append([(text, "dim")])
    return lines
