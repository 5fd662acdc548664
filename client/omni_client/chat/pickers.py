"""Lets the user pick an earlier prompt or a queued message."""

from functools import partial

from omni_client.chat.fields import Choice, Field, Picker
from omni_client.chat.state import Chat
from omni_protocol.errors import OmniError
from omni_protocol.messages import first_line
from omni_protocol.requests.queue import ChangeQueue
from omni_protocol.views import Queued

_SEARCHED_CHARACTERS = 500


def _pick(chat: Chat, title: str, choices: list[Choice], otherwise: str) -> None:
    if not choices:
        raise OmniError("not_found", otherwise)
    chat.overlay = Picker(title, choices, chat.close_overlay)


def recall(chat: Chat) -> None:
    choices = [
        Choice(
            (first_line(text, 300),),
            text[:_SEARCHED_CHARACTERS],
            partial(chat.composer.buffer.insert_text, text),
        )
        for text in chat.prompts()
    ]
    _pick(chat, "Use an earlier prompt", choices, "There is no earlier prompt.")


def edit_queued(chat: Chat, queued: Queued) -> None:
    session = chat.session.id

    def change(text: str) -> None:
        if all(waiting.id != queued.id for waiting in chat.queue):
            chat.composer.buffer.insert_text(text)
            chat.tip = "That message has left the queue, so your edit is now the draft."
        elif text.strip():
            chat.link.call(ChangeQueue(session=session, texts={queued.id: text}))
        else:
            chat.link.call(ChangeQueue(session=session, drop=(queued.id,)))
        chat.close_overlay()

    title = "Queued message  Enter saves · empty drops it · Esc cancels"
    chat.overlay = Field("❯ ", change, queued.text, title)


def queue(chat: Chat) -> None:
    choices = [
        Choice((first_line(queued.text, 300),), queued.text, partial(edit_queued, chat, queued))
        for queued in chat.queue
    ]
    _pick(chat, "Edit or drop a queued message", choices, "The queue is empty.")
