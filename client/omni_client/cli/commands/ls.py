import os
from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json
from omni_client.cli.parameters import Option
from omni_client.render.sessions import session_table
from omni_client.sdk.connection import connect
from omni_client.sdk.costs import known_costs
from omni_protocol.requests.ls import ListSessions

GROUP = commands.READ

_USUAL_LIMIT = 50


def run(
    *,
    tree: Annotated[bool, Option("--tree", "Draw forks under their sources.")] = False,
    everything: Annotated[
        bool, Option("-a --all", "List every session, archived ones too.")
    ] = False,
    here: Annotated[bool, Option("--here", "Only sessions in this directory.")] = False,
    limit: Annotated[int | None, Option("-n --limit", "List at most this many.", "COUNT")] = None,
    as_json: Json = False,
) -> None:
    """List sessions, those that need you first.

    The table stops at 50 unless --all or -n is given; JSON has them all.
    """
    if limit is None and not (everything or as_json):
        limit = _USUAL_LIMIT
    daemon = connect()
    listing = daemon.call(
        ListSessions(archived=everything, cwd=os.getcwd() if here else None, limit=limit)
    )
    if as_json:
        terminal.print_json(listing.sessions)
    elif listing.sessions:
        costs = known_costs(daemon, listing.sessions)
        terminal.page(session_table(listing.sessions, tree, costs))
    elif not listing.more:
        terminal.notice('No sessions. Start one with `omni send "..."`, or `omni import --all`.')
    if listing.more:
        terminal.notice(f"{listing.more:,} more: `omni ls --all`.")
