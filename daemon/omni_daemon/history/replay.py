"""The steps of a replay: the prompts that it sends again, and what stays between them."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from omni_daemon.history.outline import Row, message_of
from omni_daemon.history.rewritten import Rewritten
from omni_daemon.history.turns import SQUASH_HEADING, is_prompt
from omni_protocol.messages import Entry, Message, split_shell


class Step(Struct, kw_only=True):
    entry: Entry
    is_sent: bool
    """It is a prompt that gets a turn. Any other entry is added to the history as it is."""


def prompts_in(steps: Sequence[Step]) -> list[Message]:
    return [step.entry for step in steps if step.is_sent and isinstance(step.entry, Message)]


def afresh(steps: Sequence[Step]) -> list[Step]:
    """Makes each prompt a new message, with the same words and attachments."""
    return [
        Step(entry=Message("user", step.entry.parts, literal=step.entry.literal), is_sent=True)
        if step.is_sent and isinstance(step.entry, Message)
        else step
        for step in steps
    ]


def all_prompts(rows: Sequence[Row], load: Callable[[Row], Entry]) -> list[Step]:
    """Returns the steps that send each prompt again.

    A /clear stays, and a slim. So does a squash's summary, since it stands for prompts that are
    gone. A shell command of the user's stays with its output, which a prompt may refer to, and is
    not run again.
    """

    def stays(row: Row) -> bool:
        is_summary = bool(row.synthetic) and row.preview.startswith(SQUASH_HEADING)
        return is_summary or row.kind in ("clear", "slim") or is_shell_run(row)

    def is_shell_run(row: Row) -> bool:
        return row.kind == "user" and bool(split_shell(message_of(row, load).text))

    return [
        Step(entry=load(row), is_sent=is_prompt(row))
        for row in rows
        if is_prompt(row) or stays(row)
    ]


def split(result: Rewritten) -> tuple[list[Row], list[Step]]:
    """Divides a plan's result into the rows before its first replayed prompt, and the steps."""
    sent = {row.key for row in result.replayed}
    first = next((at for at, row in enumerate(result.rows) if row.key in sent), len(result.rows))
    steps = [Step(entry=result.load(row), is_sent=row.key in sent) for row in result.rows[first:]]
    return result.rows[:first], steps
