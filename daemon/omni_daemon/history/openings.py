"""Finding the first words of a prompt that tell it from others, for a title or a list of turns.

Engines, their editor extensions and people all begin many prompts with the same words.
"""

import re
from collections.abc import Iterator

from omni_protocol.messages import first_line

_MOST_CHARACTERS = 50_000

# Codex's extension lists the open and the mentioned files first.
_BEFORE_THE_REQUEST = re.compile(r"\A\s*# .*?^## My request for Codex:", re.DOTALL | re.MULTILINE)
# Programs put their own text in tags whose names, unlike those of HTML, have two or more words.
_WRAPPED = re.compile(r"\A(?:\s*<([a-z]+(?:[-_][a-z]+)+)>.*?</\1>)+", re.DOTALL)
# Claude Code writes these whole prompts in the user's name.
_NOT_TYPED = ("Operation stopped by hook:", "This session is being continued from a previous")
_LEAD_IN = re.compile(
    r"""(?: (?:please\ )?implement\ (?:the\ following|this)\ plan (?::|\.?$)
          | a\ previous\ agent\ produced\ the\ plan\ below.*
          | caveat:\ the\ messages\ below\ were\ generated.*
          | \[(?:request\ interrupted|image|pasted\ text)\b[^\]]*\]
          | (?:```|~~~)[\w+-]*$
          | \#{1,6}\ +(?:(?:implementation\ )?plan\ ?[:—–-]\ )?
          | \s+ )+""",
    re.IGNORECASE | re.VERBOSE,
)
_SECTION = re.compile(
    r"\W*(?:(?:implementation )?plan|context|overview|summary|goal|task|problem|background"
    r"|objective|description|analysis)\W*",
    re.IGNORECASE,
)
_SMALL_TALK = re.compile(
    r"(?:\W*\b(?:hi|hello|hey|yo|there|claude|codex|gemini|good morning|test|ping|warmup|ok|okay"
    r"|yes|no|please|thanks|continue|resume|proceed|go on|go ahead|implement the plan)\b)*\W*",
    re.IGNORECASE,
)


def _telling_lines(text: str) -> Iterator[str]:
    text = _WRAPPED.sub("", _BEFORE_THE_REQUEST.sub("", text[:_MOST_CHARACTERS]))
    for line in () if text.lstrip().startswith(_NOT_TYPED) else text.splitlines():
        rest = line[lead.end() :] if (lead := _LEAD_IN.match(line)) else line
        short = first_line(rest)
        if any(map(str.isalnum, short)) and not _SECTION.fullmatch(short):
            yield rest


def opening_line(text: str, width: int = 100) -> str:
    """Returns the first line that says something. It is empty if there is none."""
    lines = _telling_lines(text)
    line = first_line(next(lines, ""), width)
    if is_small_talk(line):
        return first_line(next(lines, line), width)
    # Such a line, as in "Fix this error:", only introduces what follows.
    return first_line(f"{line} {next(lines, '')}", width) if line.endswith(":") else line


def is_small_talk(line: str) -> bool:
    """Whether a line, such as "hi" or "go on", says nothing of the work."""
    return _SMALL_TALK.fullmatch(line) is not None
