import heapq
from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json
from omni_client.cli.parameters import Option
from omni_client.cli.references import WhichRevision
from omni_client.render.size_bars import picture
from omni_client.render.transcript import heading, transcript_blocks
from omni_client.render.words import counted
from omni_client.sdk.connection import connect
from omni_protocol.requests.context import GetContext
from omni_protocol.views import ShownContext

GROUP = commands.READ

_HEAVIEST = 5


def run(
    which: WhichRevision,
    *,
    full: Annotated[bool, Option("--full", "Do not fold tool calls and their output.")] = False,
    as_json: Json = False,
) -> None:
    """Show what the model will get, with a bar for each turn, and what is left out and why."""
    context = connect().call(GetContext(session=which.reference, brief=not (as_json or full)))
    if as_json:
        terminal.print_json(context)
    else:
        blocks = transcript_blocks(context, full, with_size=True)
        bars = picture(context.turns)
        terminal.page("\n".join([heading(context.session), *blocks, bars, _totals(context)]))


def _totals(context: ShownContext) -> str:
    messages, reported = context.messages, context.session.context_tokens
    text = f"{counted(len(messages), 'message')}, ~{context.tokens:,} tokens."
    certainty = "is" if context.is_window_known else "is assumed to be"
    text += f" The window {certainty} {context.window:,}."
    if reported:
        text += f"\nWith the engine's own prompt, the last request had {reported:,}."
    indexed = (message for message in messages if message.index is not None)
    if heaviest := heapq.nlargest(_HEAVIEST, indexed, key=lambda message: message.tokens):
        text += "\nHeaviest: " + ", ".join(f"{m.index} [{m.role}] ~{m.tokens:,}" for m in heaviest)
    return terminal.out.text(text, "bold") + "\n"
