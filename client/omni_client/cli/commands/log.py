from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, Which
from omni_client.render.table import Cell, table
from omni_client.render.words import age
from omni_client.sdk.connection import connect
from omni_protocol.requests.log import Log

GROUP = commands.HISTORY


def run(which: Which, *, as_json: Json = False) -> None:
    """List a session's revisions, newest first. A * marks the current history."""
    revisions = connect().call(Log(session=which.reference))
    if as_json:
        terminal.print_json(revisions)
        return
    rows: list[list[Cell]] = [
        [
            (f"{'*' if revision.current else ' '} {revision.number}", "cyan"),
            revision.kind,
            (age(revision.time), "dim"),
            (revision.actor, "dim"),
            str(revision.message_count),
            revision.summary,
        ]
        for revision in revisions
    ]
    terminal.page(table(("  REV", "KIND", "AGE", "BY", "MESSAGES", "WHAT"), rows))
