import os
from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json
from omni_client.cli.parameters import Argument, Option
from omni_client.render.words import age, clipped, width_of
from omni_client.sdk.connection import connect
from omni_client.terminal import out, visible
from omni_protocol.errors import OmniError
from omni_protocol.messages import Role
from omni_protocol.requests.search import MOST_HITS, Hit, Search

GROUP = commands.READ


def run(
    words: Annotated[list[str], Argument("QUERY", "A literal string. Case does not matter.")],
    *,
    regex: Annotated[bool, Option("--regex", "QUERY is a regular expression.")] = False,
    session: Annotated[
        str | None, Option("-s --session", "Only in this session.", "SESSION", "session")
    ] = None,
    directory: Annotated[
        str | None, Option("-C", "Only in sessions in or below this directory.", "DIR")
    ] = None,
    here: Annotated[bool, Option("--here", "Short for -C with this directory.")] = False,
    engine: Annotated[
        str | None, Option("-e --engine", "Only in this engine's sessions.", "NAME", "engine")
    ] = None,
    role: Annotated[Role | None, Option("--role", "Only in messages with this role.")] = None,
    limit: Annotated[int, Option("-n --limit", "List at most this many.", "COUNT")] = 20,
    as_json: Json = False,
) -> None:
    """Find text in all sessions, newest first.

    Parts of words match, and so do tool calls and their results. A line begins with the session
    and index that `show` and `rerun` take. Put -- before a query that starts with a dash.
    """
    if not 1 <= limit <= MOST_HITS:
        raise OmniError("usage", f"-n takes 1 to {MOST_HITS:,}.")
    cwd = os.path.abspath(directory or ".") if directory or here else None
    found = connect().call(
        Search(
            query=" ".join(words),
            regex=regex,
            session=session,
            cwd=cwd,
            engine=engine,
            role=role,
            limit=limit,
        )
    )
    if as_json:
        terminal.print_json(found.hits)
    elif found.hits:
        terminal.page(_lines(found.hits))
    else:
        terminal.notice("No message matches." if regex else "No message holds that text.")
    if found.more:
        terminal.notice("There are more: raise -n, or narrow it with -s, --here, -e or --role.")


def _lines(hits: list[Hit]) -> str:
    digits = len(str(max(hit.index for hit in hits)))
    lines: list[str] = []
    previous = None
    for hit in hits:
        if out.is_terminal and hit.session != previous:
            title = clipped(visible(hit.title or "untitled"), out.size.columns)
            lines.append(("\n" if lines else "") + out.text(title, "bold"))
        previous = hit.session
        place = f"{hit.session} {hit.index:<{digits}}"
        about = f"  {hit.role:<9} {age(hit.time):>4}  "
        room = out.size.columns - len(place + about) if out.is_terminal else 10**6
        lines.append(out.text(place, "cyan") + out.text(about, "dim") + _highlighted(hit, room))
    return "\n".join(lines) + "\n"


def _highlighted(hit: Hit, room: int) -> str:
    (start, end), text = hit.match, hit.snippet
    before, match, after = map(visible, (text[:start], text[start:end], text[end:]))
    if width_of(before + match) >= room:
        before = clipped(before[::-1], max(room // 4, 1))[::-1]
    match = clipped(match, room := room - width_of(before))
    after = clipped(after, room - width_of(match)) if width_of(match) < room else ""
    return before + out.text(match, "bold", "red") + after
