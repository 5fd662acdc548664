"""Questions that the chat asks before it does something that runs a program or changes a file."""

from collections.abc import Callable

from omni_client.chat.fields import Field
from omni_client.chat.state import Chat
from omni_client.terminal import TRUST_QUESTION, is_yes
from omni_protocol.errors import OmniError
from omni_protocol.requests.trust import Trust


def confirm(chat: Chat, question: str, then: Callable[[], object]) -> None:
    beneath = chat.overlay

    def take(answer: str) -> None:
        chat.overlay = beneath  # It may hold text that the user has typed.
        if is_yes(answer):
            then()
        else:
            chat.tip = "Cancelled. Nothing was changed."

    chat.overlay = Field("[y/N] ", take, title=question)


def with_trust(chat: Chat, action: Callable[[], object]) -> None:
    """Runs `action`. If the folder must be trusted first, asks, and then runs it again."""
    try:
        action()
    except OmniError as error:
        ask_to_trust(chat, error, action)


def ask_to_trust(chat: Chat, error: OmniError, then: Callable[[], object]) -> None:
    """Asks whether to trust the folder. Raises `error` again if it is about something else."""
    if (folder := error.problem.folder) is None:
        raise error

    def trust() -> None:
        chat.link.call(Trust(folder=folder))
        then()

    chat.scrollback.remark(error.problem.message, "yellow")
    confirm(chat, TRUST_QUESTION, trust)
