"""A transcript as one web page, with no script and no use of the network."""

import json
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from hashlib import sha256
from importlib.resources import files

from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.attachments.weight import image_size
from omni_daemon.formats import html_text
from omni_daemon.formats.html_text import as_typed, escaped, markdown, preformatted
from omni_daemon.formats.omni import About
from omni_protocol.messages import (
    Attachment,
    Part,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    first_line,
)
from omni_protocol.views import CallSummary, ShownMessage, ShownNote

_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]*")
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# A browser would run out of memory on an image with more.
_MOST_PIXELS = 128_000_000
_LAST_TIME = 253_402_300_799

Item = ShownMessage | ShownNote


class _Turn(Struct):
    """A prompt and all that follows it. What comes before the first prompt has none."""

    prompt: ShownMessage | None
    items: list[Item]

    @property
    def messages(self) -> list[ShownMessage]:
        return [item for item in self.items if isinstance(item, ShownMessage)]


def export(about: About, items: Iterable[Item]) -> Iterator[str]:
    """Yields the page in pieces. Each tool call must have its summary."""
    style = files(__package__).joinpath("html.css").read_text("utf-8")
    digest = b64encode(sha256(style.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )
    title = escaped(about.title or about.name or about.id or "")
    turns = _turns(_with_short_paths(item, about.cwd) for item in items)
    yield (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta http-equiv="x-dns-prefetch-control" content="off">\n'
        '<meta name="referrer" content="no-referrer">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<link rel="icon" href="data:,"><title>{title}</title>\n<style>{style}</style></head>\n'
        f'<body><header><h1 dir="auto">{title}</h1>{_facts(about, turns)}</header>\n'
        f"{_contents(turns)}<main>\n"
    )
    if about.system:
        yield _fold("System instructions", "", as_typed(about.system))
    for turn in turns:
        yield f"<section>{''.join(_turn(turn))}</section>\n"
    yield "</main></body></html>\n"


def _with_short_paths(item: Item, cwd: str | None) -> Item:
    """Paths in the session's directory lose that part, so that a folded call shows its file."""
    if not (cwd and isinstance(item, ShownMessage)):
        return item
    summaries = {
        call_id: replace(summary, subject=summary.subject.removeprefix(f"{cwd}/"))
        for call_id, summary in item.call_summaries.items()
    }
    return replace(item, call_summaries=summaries)


def _turns(items: Iterable[Item]) -> list[_Turn]:
    turns = [_Turn(None, [])]
    for item in items:
        if isinstance(item, ShownMessage) and item.role == "user" and not item.synthetic:
            turns.append(_Turn(item, []))
        turns[-1].items.append(item)
    return [turn for turn in turns if turn.items]


def _facts(about: About, turns: list[_Turn]) -> str:
    messages = [message for turn in turns for message in turn.messages]
    facts = (
        about.engine,
        about.answered_by or about.model,
        about.cwd,
        _date(messages[0].time) if messages else "",
        _counted(len(messages), "message"),
        f"${about.usage.cost:,.2f}" if about.usage.cost else "",
    )
    return f'<ul class="facts">{"".join(f"<li>{escaped(each)}" for each in facts if each)}</ul>'


def _contents(turns: list[_Turn]) -> str:
    prompts = [turn.prompt for turn in turns if turn.prompt]
    if len(prompts) < 2:
        return ""
    links = "".join(
        f'<li><a href="#m{each.index}" dir="auto">{escaped(_opening(each))}</a>' for each in prompts
    )
    # A narrow screen shows the folded list, and a wide one the list at the side.
    return (
        f'<nav aria-label="Prompts"><details><summary>{len(prompts):,} prompts</summary>'
        f"<ol>{links}</ol></details><ol>{links}</ol></nav>\n"
    )


def _opening(message: ShownMessage) -> str:
    typed = (part.text for part in message.parts if isinstance(part, Text) and not part.name)
    return first_line(next(typed, "")) or "(attachments)"


def _turn(turn: _Turn) -> Iterator[str]:
    results = _results(turn.messages)
    paired = {message.index for message in results.values()}
    model = None
    for item in turn.items:
        if isinstance(item, ShownNote):
            yield _note(item)
        elif item.role == "assistant":
            if (name := item.model or model or "Assistant") != model:
                yield f'<div class="speaker">{escaped(model := name)}</div>'
            yield _message(item, results)
        elif item.index not in paired:
            yield _message(item, results)
    if turn.messages:
        yield f"<footer>{_tokens(turn.messages)}</footer>"


def _results(messages: Iterable[ShownMessage]) -> dict[tuple[int | None, str], ShownMessage]:
    """Finds each call's result, by the index of the call's message and the call's id."""
    callers: dict[str, int | None] = {}
    results = {}
    for message in messages:
        for part in message.parts:
            if isinstance(part, ToolCall):
                callers[part.id] = message.index
            elif isinstance(part, ToolResult) and part.call_id in callers:
                results[callers.pop(part.call_id), part.call_id] = message
    return results


def _tokens(messages: list[ShownMessage]) -> str:
    calls = sum(len(message.call_summaries) for message in messages)
    tokens = f"about {_counted(sum(message.tokens for message in messages), 'token')}"
    return f"{_counted(calls, 'tool call')} · {tokens}" if calls else tokens


def _message(message: ShownMessage, results: dict[tuple[int | None, str], ShownMessage]) -> str:
    def part_of_reply(part: Part) -> str:
        if isinstance(part, ToolCall):
            result = results.pop((message.index, part.id), None)
            return _call(part, message.call_summaries[part.id], result)
        return _part(part, markdown)

    if message.role == "assistant":
        kind, body = "reply", "".join(map(part_of_reply, message.parts))
    elif message.role == "tool":
        kind, body = "reply", _fold("Result", first_line(message.text), _output(message))
    elif message.synthetic:
        kind, body = "reply", _fold("Not typed", _opening(message), _typed(message))
    else:
        speaker = f'<div class="speaker">User<time>{_date(message.time)}</time></div>'
        kind, body = "prompt", speaker + _typed(message)
    return f'<article class="{kind}" id="m{message.index}">{_link(message)}{body}</article>\n'


def _link(message: ShownMessage) -> str:
    index = message.index
    return f'<a class="index" href="#m{index}" title="Link to message {index}">{index}</a>'


def _typed(message: ShownMessage) -> str:
    return "".join(_part(part, html_text.prompt) for part in message.parts)


def _output(message: ShownMessage) -> str:
    body = "".join(_part(part, preformatted) for part in message.parts)
    return body or '<p class="remark">No output.</p>'


def _part(part: Part, show_text: Callable[[str], str]) -> str:
    match part:
        case Text(text, str(name)):
            return _fold("Attached", name, preformatted(text))
        case Text(text) if text.strip():
            return show_text(text)
        case Thinking(text) if text.strip():
            return _fold("Thinking", first_line(text).strip("*"), markdown(text), "thinking")
        case Attachment():
            return _attachment(part)
        case ToolResult():
            return "".join(_part(each, preformatted) for each in part.content)
    return ""


def _attachment(part: Attachment) -> str:
    name = escaped(part.name or part.media_type)
    width, height = image_size(part) or (0, 0)
    if not (0 < width * height <= _MOST_PIXELS and _BASE64.fullmatch(part.data)):
        return f'<p class="remark">Attached: {name}</p>'
    # A browser goes by the content, as long as the stated type is that of some image.
    media_type = part.media_type if part.media_type in _IMAGE_TYPES else "image/png"
    caption = f"<figcaption>{name}</figcaption>" if part.name else ""
    return (
        f'<figure><img alt="{name}" width="{width}" height="{height}" loading="lazy" '
        f'src="data:{media_type};base64,{part.data}">{caption}</figure>'
    )


def _call(call: ToolCall, summary: CallSummary, result: ShownMessage | None) -> str:
    body = _arguments(call.input)
    badges = ""
    if summary.diff:
        body = html_text.diff(summary.diff) + _fold("Arguments", "", body)
        badges = f"<ins>+{summary.added}</ins><del>−{summary.removed}</del>"
    if result is None:
        return _fold(call.name, summary.subject, body, "call", f"{badges}<em>no result</em>")
    if any(isinstance(part, ToolResult) and part.is_error for part in result.parts):
        badges = "<del>failed</del>"
    body += f'<div class="output">{_output(result)}</div>'
    fold = _fold(call.name, summary.subject, body, "call", badges)
    return f'<div class="result" id="m{result.index}">{_link(result)}{fold}</div>'


def _arguments(given: dict[str, object] | str) -> str:
    if isinstance(given, str):
        return preformatted(given)
    rows = (
        f"<dt>{escaped(name)}<dd>"
        + preformatted(value if isinstance(value, str) else _as_json(value))
        for name, value in given.items()
    )
    return f"<dl>{''.join(rows)}</dl>" if given else ""


def _as_json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _note(note: ShownNote) -> str:
    kind = "note error" if note.kind == "error" else "note"
    summaries = "".join(
        _fold("Summary", first_line(each.text), _typed(each)) for each in note.messages
    )
    return f'<aside class="{kind}">{as_typed(note.text)}{summaries}</aside>\n'


def _fold(label: str, subject: str, body: str, kind: str = "", badges: str = "") -> str:
    """`label` and `subject` are text. `body` and `badges` are HTML."""
    summary = f"<b>{escaped(label)}</b><span>{escaped(subject)}</span>{badges}"
    return f'<details class="fold {kind}"><summary>{summary}</summary>{body}</details>'


def _date(time: float) -> str:
    if not 0 < time < _LAST_TIME:
        return ""
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
