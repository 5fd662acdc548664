"""Lets the user pick a session, an earlier message or a file."""

import subprocess
from contextlib import suppress
from functools import partial

from omni_client.chat.fields import Choice, Field, Picker
from omni_client.chat.state import Chat
from omni_client.render import words
from omni_protocol.errors import OmniError
from omni_protocol.messages import first_line
from omni_protocol.requests.attach import ListPrompts
from omni_protocol.requests.ls import ListSessions
from omni_protocol.requests.queue import ChangeQueue
from omni_protocol.requests.rerun import Rerun
from omni_protocol.views import Queued, ShownMessage

_MOST_SESSIONS = 5000
_MOST_PROMPTS = 2000
_SEARCHED_CHARACTERS = 500
# A repository's fsmonitor setting names a program, which git would run.
_LIST_FILES = "git -c core.fsmonitor=false ls-files -z --cached --others --exclude-standard"


def _pick(chat: Chat, title: str, choices: list[Choice], otherwise: str) -> None:
    if not choices:
        raise OmniError("not_found", otherwise)
    chat.overlay = Picker(title, choices, chat.close_overlay)


def switch(chat: Chat, reference: str = "") -> None:
    if reference:
        chat.open(reference)
        return
    news = [session.id for session in chat.others.news(chat.session.id)]
    listed = chat.link.call(ListSessions(limit=_MOST_SESSIONS)).sessions
    listed.sort(key=lambda session: news.index(session.id) if session.id in news else len(news))
    choices = []
    for session in (session for session in listed if session.id != chat.session.id):
        label, style = words.status_label(session.status)
        title = ": ".join(filter(None, (session.name, session.title))) or "(empty)"
        folder = session.cwd.rpartition("/")[2]
        pieces = (
            f"{session.id}  ",
            (f"{label.rpartition(' ')[2]:<8}", style),
            f"{words.age(session.updated):>3}  {title}",
        )
        about = f"  {session.engine} in {folder}"
        searched = f"{title} {session.id} {label}{about}"
        choices.append(Choice((*pieces, (about, "dim")), searched, partial(chat.open, session.id)))
    chat.others.seen()
    _pick(chat, "Switch session", choices, "There is no other session.")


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


def file(chat: Chat, typed: str) -> None:
    """Replaces `typed`, which is before the cursor, with a path from anywhere in the project."""

    def take(path: str) -> None:
        chat.composer.buffer.delete_before_cursor(len(typed))
        chat.composer.buffer.insert_text(path)

    paths = []
    with suppress(OSError):
        listed = subprocess.run(_LIST_FILES.split(), cwd=chat.session.cwd, capture_output=True)
        paths = listed.stdout.decode(errors="replace").split("\0")[:-1]
    choices = [Choice((path,), path, partial(take, path)) for path in sorted(paths, key=len)]
    _pick(chat, "Name a file", choices, f"No path begins with {typed}.")
    chat.field.replace(typed)


def rerun(chat: Chat) -> None:
    source = chat.session.id

    def edit(prompt: ShownMessage) -> None:
        def fork(text: str) -> None:
            changed = None if text == prompt.text else text
            accepted = chat.link.call(Rerun(session=source, message=prompt.id, text=changed))
            chat.close_overlay()
            chat.open(accepted.session.id)

        title = f"Rerun from message {prompt.index} in a fork  Enter sends · Esc cancels"
        chat.overlay = Field("❯ ", fork, prompt.text, title)

    prompts = chat.link.call(ListPrompts(session=source, limit=_MOST_PROMPTS)) if source else []
    choices = [
        Choice(
            ((f"{prompt.index:>3}  ", "dim"), first_line(prompt.text, 300)),
            prompt.text[:_SEARCHED_CHARACTERS],
            partial(edit, prompt),
        )
        for prompt in prompts
    ]
    _pick(chat, "Edit and rerun a message", choices, "There is no message to rerun yet.")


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
