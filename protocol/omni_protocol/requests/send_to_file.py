from omni_protocol.messages import Attachment, Text
from omni_protocol.requests import Request
from omni_protocol.requests.send import Accepted, Seconds
from omni_protocol.settings import Settings


class SendToFile(Request[Accepted], kw_only=True):
    """Continues a chat file in a session of its own, read-only unless told otherwise.

    Once the reply is in the file the session is removed. It is kept if anything fails, or if
    the turn changed files.
    """

    method = "file.send"

    file: str
    text: str
    attachments: tuple[Attachment | Text, ...] = ()
    settings: Settings = Settings()
    follow: bool = False
    timeout: Seconds | None = None


class AwaitFile(Request[str | None], kw_only=True):
    """Waits until this connection's `SendToFile` has written its reply to the file.

    Returns the path of the backup of the old version, if there was one.
    """

    method = "file.await"
    effect = "reads"
    slow = True

    session: str
