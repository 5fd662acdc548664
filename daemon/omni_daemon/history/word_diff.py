"""The difference between two texts, line by line, with the changed words marked."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import filterfalse, groupby, pairwise

from omni_daemon.history.message_diff import Opcode, changed_in_place, opcodes, opcodes_at
from omni_protocol.differences import Line, Span

_WORD = re.compile(r"\w+|\s+|.")
_CONTEXT_LINES = 1
_LONG_SPAN = {"same": 160, "removed": 1000, "added": 1000}
# Marks in lines that have less than this in common are harder to read than the two lines.
_LEAST_LIKENESS = 0.4
# Matching takes up to the square of the length.
_MOST_WORDS = 1000
_MOST_LINES_TRIED = 4


def marked_lines(old: list[str], new: list[str]) -> Iterator[Line]:
    for tag, start, end, new_start, new_end in opcodes(old, new):
        if tag == "equal":
            yield from ([Span("same", line)] for line in old[start:end])
        else:
            yield from _replaced(old[start:end], new[new_start:new_end])


def _replaced(old: Sequence[str], new: Sequence[str]) -> Iterator[Line]:
    """Goes through the old lines, and pairs each with one of the next new ones that is like it."""
    done = 0
    for line in old:
        for at in range(done, min(done + _MOST_LINES_TRIED, len(new))):
            if marked := _marked(line, new[at]):
                yield from ([Span("added", each)] for each in new[done:at])
                yield marked
                done = at + 1
                break
        else:
            yield [Span("removed", line)]
    yield from ([Span("added", each)] for each in new[done:])


def _marked(old: str, new: str) -> Line | None:
    """Returns None if the lines have too little in common."""
    before, after = _WORD.findall(old), _WORD.findall(new)
    words = list(filterfalse(str.isspace, before))
    least = _LEAST_LIKENESS * (len(words) + _count(after)) / 2
    if sum(map(set(after).__contains__, words)) < least:
        return None  # Most lines are ruled out here, which is far quicker than matching them.
    spans, shared = [], len(words)
    for tag, start, end, new_start, new_end in _word_opcodes(before, after):
        text = "".join(before[start:end])
        if tag == "equal":
            spans.append(Span("same", text))
        else:
            spans += (Span("removed", text), Span("added", "".join(after[new_start:new_end])))
            shared -= _count(before[start:end])
    return [span for span in spans if span.text] if shared >= least else None


def _count(words: list[str]) -> int:
    return len(words) - sum(map(str.isspace, words))


def _word_opcodes(old: list[str], new: list[str]) -> Iterator[Opcode]:
    if (places := changed_in_place(old, new, _MOST_WORDS)) is not None:
        # A space between two changed words belongs to the change.
        spaces = [a + 1 for a, b in pairwise(places) if b == a + 2 and old[a + 1].isspace()]
        yield from opcodes_at(sorted(places + spaces), len(old))
        return
    # Only what lies between the words that both start and end with is matched.
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    end, new_end = len(old) - tail, len(new) - tail
    left, right = old[head:end], new[head:new_end]
    yield "equal", 0, head, 0, head
    if max(len(left), len(right)) > _MOST_WORDS:
        yield "replace", head, end, head, new_end
    else:
        for tag, a, b, c, d in SequenceMatcher(str.isspace, left, right).get_opcodes():
            yield tag, head + a, head + b, head + c, head + d
    yield "equal", end, len(old), new_end, len(new)


def _shared(old: list[str], new: list[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def folded(lines: Sequence[Line], most: int) -> Iterator[Line]:
    """Keeps unchanged lines only beside a change, and `most` of a run of removed or added ones."""
    runs = [(kind, list(run)) for kind, run in groupby(lines, _kind_of)]
    for number, (kind, run) in enumerate(runs):
        head, tail = len(run) if kind == "changed" else most, 0
        if kind == "same":
            head = _CONTEXT_LINES if number else 0
            tail = _CONTEXT_LINES if number + 1 < len(runs) else 0
        if (skipped := len(run) - head - tail) > 1:
            run[head : head + skipped] = [[Span("skipped", f"{skipped:,} more lines")]]
        yield from ([_shortened(span) for span in line] for line in run)


def _kind_of(line: Line) -> str:
    return line[0].kind if len(line) == 1 else "changed"


def _shortened(span: Span) -> Span:
    half = _LONG_SPAN.get(span.kind, len(span.text)) // 2
    if len(span.text) <= 2 * half + 1:
        return span
    return Span(span.kind, f"{span.text[:half]}…{span.text[-half:]}")
