import sys
from typing import Annotated, Literal

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Trust
from omni_client.cli.parameters import Option
from omni_client.cli.references import WhichRevision
from omni_client.interact import exporting
from omni_client.render.words import command_in, parse_engine
from omni_client.sdk.connection import connect
from omni_protocol.errors import OmniError
from omni_protocol.requests.export import Export, Format
from omni_protocol.requests.native import LeaveNative

GROUP = commands.EXCHANGE


def run(
    which: WhichRevision,
    *,
    format: Annotated[
        Literal[Format, "native"] | None,
        Option("--format", "The default is omni, unless FILE ends in .md or .html."),
    ] = None,
    output: Annotated[
        str | None, Option("-o --output", "Write this file, readable only by you.", "FILE")
    ] = None,
    revisions: Annotated[
        bool, Option("--revisions", "Add what was dropped or edited, the draft and the queue.")
    ] = False,
    engine: Annotated[
        str | None,
        Option("-e --engine", "For native: the engine that gets it.", "NAME[:MODEL]", "engine"),
    ] = None,
    trust: Trust = False,
) -> None:
    """Write a session out.

    It holds what `omni show --all` shows, and never an engine's own instructions. `omni import`
    reads the omni format back. openai and anthropic hold what the model would get. markdown and
    html are the transcript, to read. html is one page, which uses no network.

    native is a session in the engine's own folder, and prints the command that resumes it. Turns
    that you take there come back.

    Examples:
      omni export --revisions -o backup.json
      omni export parser --format markdown
      omni export parser -o parser.html
      omni export parser --format native -e codex
    """
    if format == "native" and (output or revisions):
        message = "--format native writes the context into the engine's own folder."
        raise OmniError("usage", message, "Leave out -o and --revisions.")
    if engine and format != "native":
        raise OmniError("usage", "-e is only for --format native.", "Add that, or leave out -e.")
    daemon = connect(trust=trust)
    if format == "native":
        name, model = parse_engine(engine or "")
        left = daemon.call(LeaveNative(session=which.reference, engine=name, model=model))
        terminal.notice(*left.notices)
        terminal.out.line(command_in(left.cwd, left.resume))
        return
    format = format or exporting.format_of(output or "") or "omni"
    made = daemon.call(Export(session=which.reference, format=format, revisions=revisions))
    pieces = exporting.pieces_of(daemon, made)
    if output is not None and output != "-":
        exporting.save(pieces, output)
    elif terminal.out.is_terminal:
        terminal.page(terminal.out.text(b"".join(pieces).decode()))
    else:
        sys.stdout.buffer.writelines(pieces)
    terminal.notice(*made.notices)
