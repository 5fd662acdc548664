"""Telling the model that its project has moved. The history's own paths are never rewritten."""

from collections.abc import Sequence
from pathlib import PurePath

from omni_protocol.messages import Message, Text
from omni_protocol.views import Session


def describe_move(session: Session) -> str | None:
    cwd = PurePath(session.cwd)
    former = [folder for folder in session.former_folders if not cwd.is_relative_to(folder)]
    if not former:
        return None
    return (
        f"The project has moved, and your working directory is now {cwd}. Earlier messages may "
        f"name paths under {' or '.join(former)}. Do not read, change or enter those: use the "
        "same files in the checkout that holds your working directory."
    )


def as_message(session: Session) -> Message | None:
    """Returns the notice for a session that was forked into a worktree with a history.

    In the system prompt it would change the start of every request. The provider's cache would
    then miss, and the history's signed reasoning would no longer be valid.
    """
    if session.moved_at is None or (text := describe_move(session)) is None:
        return None
    parts = (Text(f"[Notice from omni]\n{text}"),)
    return Message("user", parts, id="m-moved", time=session.moved_at, synthetic=True)


def with_notice(messages: Sequence[Message], notice: Message) -> list[Message]:
    """Puts it before the first prompt since the move, where it stays as the history grows."""
    later = (
        at
        for at, message in enumerate(messages)
        if message.role == "user" and message.time >= notice.time
    )
    at = next(later, len(messages))
    # After /clear, no message is left that names the old paths.
    return [*messages[:at], notice, *messages[at:]] if at else list(messages)
