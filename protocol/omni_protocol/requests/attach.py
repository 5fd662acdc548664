"""What an interactive client needs beyond a subscription."""

from omni_protocol.requests import Request
from omni_protocol.requests.new import Settled
from omni_protocol.requests.show import Count
from omni_protocol.settings import Settings
from omni_protocol.views import ShownMessage


class Preview(Request[Settled], kw_only=True):
    """Returns the session that a `Send` with these fields would go to. A new one has no id."""

    method = "session.preview"
    effect = "reads"

    session: str | None = None
    new: bool = False
    newest: bool = False
    settings: Settings = Settings()


class ListPrompts(Request[list[ShownMessage]], kw_only=True):
    """Lists the messages that the user typed, newest first. `text` leaves out attached files."""

    method = "session.prompts"
    effect = "reads"

    session: str | None = None
    limit: Count = 200
    shell: bool = False
    """Also list the shell commands that the user ran, each as `!COMMAND`. A message that
    begins with `!` then gets a space before it.
    """
