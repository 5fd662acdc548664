from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json
from omni_client.cli.parameters import Argument, Option
from omni_client.render.diff import coloured
from omni_client.render.files import change_lines
from omni_client.render.transcript import heading, message_block
from omni_client.render.words import counted
from omni_client.sdk.connection import connect
from omni_client.terminal import out
from omni_protocol.errors import OmniError
from omni_protocol.requests.diff import Compare, Comparison, Side

GROUP = commands.READ


def run(
    sessions: Annotated[
        list[str] | None,
        Argument("[A] [B]", "One session alone is compared with its source.", "session"),
    ] = None,
    *,
    stat: Annotated[
        bool, Option("--stat", "Only say where they part, and name the files.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Compare two sessions: where they part, what each said, and how their files differ.

    A session's files are those in its worktree, or else those that its last turn left.
    """
    if len(sessions or ()) > 2:
        raise OmniError("usage", "diff compares two sessions.", "Use `omni diff A B`.")
    a, b = [None, None, *(sessions or ())][-2:]
    comparison = connect().call(Compare(a=a, b=b, patch=not stat))
    if as_json:
        terminal.print_json(comparison)
        return
    said = [] if stat else [*_said(comparison.a), *_said(comparison.b)]
    blocks = [_parting(comparison), *said, *_files(comparison)]
    terminal.page("\n".join(blocks))
    terminal.notice(*comparison.notices)


def _parting(comparison: Comparison) -> str:
    if not comparison.a.messages and not comparison.b.messages:
        return "The conversations are the same.\n"
    shared = comparison.shared
    return f"They share {counted(shared, 'message')}, and part at message {shared}.\n"


def _said(side: Side) -> list[str]:
    messages = [*map(message_block, side.messages)] or [out.text("(nothing more)\n", "dim")]
    return [heading(side.session), *messages]


def _files(comparison: Comparison) -> list[str]:
    if not comparison.files:
        return [] if comparison.files is None else ["The files are the same.\n"]
    title = f"Files, from {comparison.a.session.id} to {comparison.b.session.id}:"
    listing = f"{out.text(title, 'bold')}\n{change_lines(out, comparison.files)}"
    if not comparison.patch:
        return [listing]
    return [listing, coloured(out, comparison.patch, bold_headers=True)]
