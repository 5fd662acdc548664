"""Steps between the versions of a message, each of which is in another session."""

from omni_client.chat.external import existing
from omni_client.chat.state import Chat
from omni_protocol.errors import OmniError
from omni_protocol.requests.versions import ListVersions, Versions


def step(chat: Chat, by: int) -> None:
    """Steps at the last message that has versions, or at the one where the last step was."""
    found = chat.link.call(ListVersions(session=existing(chat)))
    if not found:
        raise OmniError("not_found", "No message here has another version. Esc Esc makes one.")
    # The other session may fork again further on, and the opposite key must still lead back.
    again = (each for each in found if each.message == chat.stepped_to)
    step_at(chat, next(again, found[-1]), by)


def step_at(chat: Chat, place: Versions, by: int) -> None:
    other = place.versions[(place.own + by) % len(place.versions)]
    chat.open(other.session)
    chat.stepped_to = other.message
    chat.scrollback.remark("Only the conversation has changed. The files stay as they are.")
