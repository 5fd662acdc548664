from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json
from omni_client.cli.parameters import Option
from omni_client.interact.local_time import parse_since, time_zone
from omni_client.render.usage import unknown_prices, usage_table
from omni_client.sdk.connection import connect
from omni_protocol.requests.usage import GetUsage, Grouping

GROUP = commands.READ

_SINCE = "Start at a date (2026-03-01), today, yesterday, or a while ago (12h, 7d, 4w)."


def run(
    *,
    by: Annotated[Grouping, Option("--by", "What each row stands for.")] = "day",
    since: Annotated[str | None, Option("--since", _SINCE, "WHEN")] = None,
    session: Annotated[
        str | None, Option("-s --session", "Only this session's requests.", "SESSION", "session")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the tokens and the cost of all sessions.

    Each request counts once, also after a fork, an import, an undo or `rm`. The cost is at API
    prices, even if a subscription paid for it.
    """
    start = 0 if since is None else parse_since(since)
    report = connect().call(GetUsage(by=by, since=start, session=session, time_zone=time_zone()))
    if as_json:
        terminal.print_json(report.rows)
    elif report.rows:
        width = terminal.out.size.columns if terminal.out.is_terminal else None
        terminal.page(usage_table(report, by, width, terminal.out.text))
        terminal.notice(*unknown_prices(report))
    elif since or session:
        terminal.notice(f"No requests since {since}." if since else "It has made no requests.")
    else:
        terminal.notice("No requests yet. `omni import --all` counts those of your past sessions.")
