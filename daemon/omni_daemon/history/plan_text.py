"""Writing the plan that a user edits, or that flags stand for."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby

from msgspec import Struct

from omni_daemon.history.outline import ROLES, Row, context_tokens, messages_in
from omni_daemon.history.ranges import spans, written
from omni_daemon.history.steps import Replacement
from omni_daemon.history.tokens import NEUTRAL, Scale
from omni_daemon.history.turns import Turn, turns_in

TURN = "turn"
"""What a line for a whole turn has in the place of a role."""
_LEGEND = """
# {count} messages, about {tokens:,} tokens in the context.
#
# p, pick    keep the message; pick other:7-9 or other@3:7-9 copies those of another session
# e, edit    change its text or a tool call's input; a new [role] here changes its role
# d, drop    remove it; so does removing its line
# t, trim    keep only the two ends of a tool output, and remove attachments
# s, squash  replace a run of messages with a summary
# r, replay  send the prompt again, and take the new reply in place of the old
# i, insert  add a message: insert [user] TEXT; without TEXT the editor opens
# replace    change a text everywhere: replace "8080" "9090"
# slim       mask the old tool outputs and inputs, as --slim does
#
# Lines can be reordered, and an index can be a range: drop 4-19
# The text after the role is only for reading. A plan with no commands cancels.
# Made for history {version}
"""
# With `^` for the line break, a search of a long plan would hold up the event loop.
_MADE_FOR = re.compile(r"\n# Made for history (\w+)(?:, only (\S+))?\s*$", re.MULTILINE)
_LEGEND_LINE = re.compile(r"\n# (p, pick |Made for history )")
_MOST_FILES = 4


class Layout(Struct, kw_only=True):
    scope: range | None = None
    """The messages to list. None lists all."""
    by_turn: bool = False
    in_ranges: bool = False
    """Nobody will read the plan, so neighbours with the same verb share a line."""
    verbs: Mapping[int, str] = {}
    """The messages that are not simply picked."""
    replacements: Sequence[Replacement] = ()
    slim: bool = False
    scale: Scale = NEUTRAL
    tokens: int | None = None
    """The size of the context, if the caller knows more of it than the rows tell."""
    files_of: Callable[[Turn], Sequence[str]] = lambda turn: ()


class _Divider(Struct):
    before: int
    """The index of the message that follows it."""
    kind: str
    hidden: range


def label(preview: str, size: str) -> str:
    return f"{preview}  (~{size})".lstrip()


def made_for(text: str) -> tuple[str | None, str | None]:
    """Returns the history and the range that a saved plan is for, so that it drops no others."""
    match = _MADE_FOR.search(f"\n{text}")
    return (match[1], match[2]) if match else (None, None)


def has_legend(text: str) -> bool:
    return _LEGEND_LINE.search(f"\n{text}") is not None


def render(rows: Sequence[Row], version: str, layout: Layout) -> str:
    messages = messages_in(rows)
    scope = range(len(messages)) if layout.scope is None else layout.scope
    steps = _ranges(scope, layout) if layout.in_ranges else _lines(rows, messages, scope, layout)
    lines = [*map(_replace_line, layout.replacements), *steps]
    if layout.slim:
        lines.insert(0, "slim")
    if layout.scope is not None:
        version += f", only {written(scope)}"
        lines.insert(0, f"# This plan is for {written(scope)}. Other messages stay as they are.")
    tokens = context_tokens(rows, layout.scale) if layout.tokens is None else layout.tokens
    legend = _LEGEND.format(count=len(messages), tokens=tokens, version=version)
    return "".join(f"{line}\n" for line in lines) + legend


def _replace_line(each: Replacement) -> str:
    old, new = (json.dumps(text, ensure_ascii=False) for text in (each.old, each.new))
    return f"replace {'regex ' if each.is_regex else ''}{old} {new}"


def _ranges(scope: range, layout: Layout) -> Iterator[str]:
    for verb, run in groupby(scope, lambda index: layout.verbs.get(index, "pick")):
        yield from (f"{verb} {span}" for span in spans(list(run)))


def _lines(
    rows: Sequence[Row], messages: Sequence[Row], scope: range, layout: Layout
) -> Iterator[str]:
    dividers = _dividers(rows)
    cleared = max((each.before for each in dividers if each.kind == "clear"), default=0)
    hidden = max((each.before for each in dividers if each.kind != "slim"), default=0)
    pending = [each for each in reversed(dividers) if scope.start <= each.before <= scope.stop]

    def dividers_up_to(index: int) -> Iterator[str]:
        while pending and pending[-1].before <= index:
            yield _divider_line(pending.pop())

    for whole in turns_in(messages):
        shown = range(max(whole.indexes.start, scope.start), min(whole.indexes.stop, scope.stop))
        if not shown:
            continue
        yield from dividers_up_to(shown.start)
        turn = Turn(number=whole.number, indexes=shown, rows=messages[shown.start : shown.stop])
        place = "behind /clear" if shown.stop <= cleared else ""
        place = place or ("behind the summary" if shown.stop <= hidden else "")
        if layout.by_turn and layout.verbs.keys().isdisjoint(shown):
            facts = _facts(turn, layout.files_of(turn), place, layout.scale)
            yield f"pick {written(shown)} [{TURN}] {turn.rows[0].preview}  ({facts})"
            continue
        yield f"# Turn {turn.number}: {written(shown)} ({_facts(turn, (), place, layout.scale)})"
        for index, row in zip(shown, turn.rows, strict=True):
            yield from dividers_up_to(index)
            size = f"{layout.scale.of_estimate(row.tokens):,}"
            verb = layout.verbs.get(index, "pick")
            yield f"{verb} {index} [{row.kind}] {label(row.preview, size)}"
    yield from dividers_up_to(scope.stop)


def _facts(turn: Turn, files: Sequence[str], place: str, scale: Scale) -> str:
    calls = f"{turn.calls} tool call{'' if turn.calls == 1 else 's'}" if turn.calls else ""
    more = f" and {len(files) - _MOST_FILES} more" if len(files) > _MOST_FILES else ""
    named = ", ".join(name if name.isprintable() else repr(name) for name in files[:_MOST_FILES])
    size = f"~{scale.of_estimate(turn.tokens):,} tokens"
    return "; ".join(filter(None, (calls, named + more, size, place)))


def _dividers(rows: Sequence[Row]) -> list[_Divider]:
    dividers, index, cleared = [], 0, 0
    for row in rows:
        if row.kind in ROLES:
            index += 1
        elif row.kind == "clear":
            dividers.append(_Divider(index, row.kind, range(index)))
            cleared = index
        elif row.kind == "compaction":
            dividers.append(_Divider(index, row.kind, range(cleared, index)))
        elif row.kind == "slim":
            dividers.append(_Divider(index, row.kind, range(0)))
    # A later slim, summary or clear says all that is left to say of an earlier slim.
    return [each for each in dividers if each.kind != "slim" or each is dividers[-1]]


def _divider_line(divider: _Divider) -> str:
    if divider.kind == "slim":
        return "# ---- slimmed: the sizes above are those of the originals, not of their masks ----"
    noun = "message" if len(divider.hidden) == 1 else "messages"
    which = f"{noun} {written(divider.hidden)}" if divider.hidden else "the above"
    if divider.kind == "clear":
        return f"# ---- /clear: the model does not get {which} ----"
    return f"# ---- compacted: a summary stands in for {which}, unless you edit one ----"
