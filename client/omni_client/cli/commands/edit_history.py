import os
from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, Trust, Which
from omni_client.cli.parameters import Option
from omni_client.interact.plan_editor import describe, edit_history
from omni_client.sdk.connection import connect
from omni_protocol.errors import OmniError
from omni_protocol.requests.edit_history import Target

GROUP = commands.HISTORY


def run(
    which: Which,
    *,
    plan: Annotated[
        str | None, Option("--plan", "Apply this plan; - is standard input.", "FILE")
    ] = None,
    trim_over: Annotated[
        int | None, Option("--trim-over", "Trim every tool output larger than this.", "TOKENS")
    ] = None,
    fork: Annotated[bool, Option("--fork", "Put the result in a new session.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", "Show what would change.")] = False,
    file: Annotated[str | None, Option("-F --file", "Edit a chat file instead.", "FILE")] = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Drop, edit, trim, squash or reorder messages, as in git rebase -i.

    The model then gets exactly the new history. `omni undo` takes the edit back.
    A plan lists every message that stays, so `drop 4-9` needs `pick` lines for the others.

    Examples:
      omni edit-history
      omni edit-history --trim-over 2000
      omni edit-history -F conversation.json
    """
    if file is not None and which.reference is not None:
        raise OmniError("usage", "A chat file and a session were both given.", "Give one of them.")
    if plan is not None and trim_over is not None:
        raise OmniError("usage", "--plan and --trim-over exclude each other.", "Give one of them.")
    target = Target(which.reference, None if file is None else os.path.abspath(file))
    applied = edit_history(connect(trust=trust), target, plan, trim_over, fork, dry_run)
    if applied is None:
        terminal.notice("Cancelled: the plan has no commands.")
        return
    terminal.notice(*applied.notices)
    if as_json:
        terminal.print_json(applied)
    elif dry_run:
        terminal.page(
            "".join(
                terminal.out.text(line) + "\n"
                for line in [*applied.changes, describe(applied, dry_run=True)]
            )
        )
    else:
        if fork and applied.session:
            terminal.out.line(applied.session)
        (terminal.err if fork else terminal.out).line(describe(applied))
