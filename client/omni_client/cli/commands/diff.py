from collections import Counter
from typing import Annotated, get_args

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json
from omni_client.cli.parameters import Argument, Option
from omni_client.render.diff import coloured
from omni_client.render.differences import difference_blocks
from omni_client.render.files import change_lines
from omni_client.render.transcript import heading, message_block
from omni_client.render.words import counted
from omni_client.sdk.connection import connect
from omni_client.terminal import out
from omni_protocol.differences import Difference
from omni_protocol.errors import OmniError
from omni_protocol.messages import Role
from omni_protocol.requests.diff import Compare, Comparison, Side

GROUP = commands.READ


def run(
    sessions: Annotated[
        list[str] | None,
        Argument(
            "[A] [B]",
            "Each is SESSION or SESSION@REV. A session alone is compared with its source, and a "
            "revision alone with the present.",
            "session",
        ),
    ] = None,
    *,
    stat: Annotated[
        bool, Option("--stat", "Only say where they part, and name the files.")
    ] = False,
    words: Annotated[
        bool, Option("--words", "Pair the messages and mark changed words, for any two sessions.")
    ] = False,
    in_full: Annotated[bool, Option("--full", "Show each changed message whole.")] = False,
    as_json: Json = False,
) -> None:
    """Compare two sessions or revisions: where they part, their messages, and their files.

    Revisions are compared message by message, with [-removed-] and {+added+} words marked.
    A session's files are those in its worktree, or else those that its last turn left.

    Examples:
      omni diff try-1 try-2
      omni diff parser@3 parser@5
      omni diff @3
    """
    if len(sessions or ()) > 2:
        raise OmniError("usage", "diff compares two sessions.", "Use `omni diff A B`.")
    a, b = [None, None, *(sessions or ())][-2:]
    comparison = connect().call(
        Compare(a=a, b=b, patch=not stat, words=words, only_differences=not as_json, full=in_full)
    )
    if as_json:
        terminal.print_json(comparison)
        return
    if comparison.differences is None:
        said = [] if stat else [*_said(comparison.a), *_said(comparison.b)]
    else:
        said = _aligned(comparison, comparison.differences, stat)
    blocks = [_parting(comparison), *said, *_files(comparison)]
    terminal.page("\n".join(blocks))
    terminal.notice(*comparison.notices)


def _parting(comparison: Comparison) -> str:
    shared = comparison.shared
    parts = any(side.session.message_count > shared for side in (comparison.a, comparison.b))
    if comparison.differences == [] or not (parts or comparison.differences):
        return "The conversations are the same.\n"
    if not parts:
        return f"They share all {counted(shared, 'message')}.\n"
    return f"They share {counted(shared, 'message')}, and part at message {shared}.\n"


def _name(side: Side) -> str:
    return side.session.id + ("" if side.revision is None else f"@{side.revision}")


def _aligned(comparison: Comparison, differences: list[Difference], stat: bool) -> list[str]:
    kinds = Counter(each.kind for each in differences if each.role in get_args(Role))
    totals = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items()) or "none differ"
    title = f"Messages, from {_name(comparison.a)} to {_name(comparison.b)}: {totals}"
    blocks = "" if stat else difference_blocks(differences, out.text)
    return [f"{out.text(title, 'bold')}\n{blocks}"] if differences else []


def _said(side: Side) -> list[str]:
    messages = [*map(message_block, side.messages)] or [out.text("(nothing more)\n", "dim")]
    return [heading(side.session), *messages]


def _files(comparison: Comparison) -> list[str]:
    if not comparison.files:
        return [] if comparison.files is None else ["The files are the same.\n"]
    title = f"Files, from {_name(comparison.a)} to {_name(comparison.b)}:"
    listing = f"{out.text(title, 'bold')}\n{change_lines(out, comparison.files)}"
    if not comparison.patch:
        return [listing]
    return [listing, coloured(out, comparison.patch, bold_headers=True)]
