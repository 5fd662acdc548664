from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, Which
from omni_client.cli.parameters import Option
from omni_client.render.differences import revision_block
from omni_client.render.table import Cell, table
from omni_client.render.words import age
from omni_client.sdk.connection import connect
from omni_protocol.errors import OmniError
from omni_protocol.requests.log import Log

GROUP = commands.HISTORY


def run(
    which: Which,
    *,
    patch: Annotated[bool, Option("-p --patch", "Show what each revision changed.")] = False,
    in_full: Annotated[bool, Option("--full", "As -p, with each changed message whole.")] = False,
    limit: Annotated[int | None, Option("-n --limit", "List at most this many.", "COUNT")] = None,
    as_json: Json = False,
) -> None:
    """List a session's revisions, newest first. A * marks the current history.

    show, context, diff, export, rerun and fork take a revision as SESSION@REV.

    Examples:
      omni log
      omni log -p -n 1
    """
    if limit is not None and not 1 <= limit < 2**63:
        raise OmniError("usage", "-n takes a number of revisions, from 1 up.")
    request = Log(session=which.reference, limit=limit, patch=patch or in_full, full=in_full)
    revisions = connect().call(request)
    if as_json:
        terminal.print_json(revisions)
        return
    if request.patch:
        blocks = (
            revision_block(each, f"{age(each.time)} ago, by {each.actor}", terminal.out.text)
            for each in revisions
        )
        terminal.page("\n".join(blocks))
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
