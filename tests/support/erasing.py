"""What the tests of search, redact and rm share."""

from omni_protocol.events import TurnEnded
from omni_protocol.requests.turns import Send
from tests.support.omni import until


def ended(daemon, request):
    """Waits for the turn that a request starts and follows, and returns its session."""
    accepted = daemon.call(request)
    return until(daemon, TurnEnded, lambda event: event.prompt == accepted.message).session


def say(daemon, text, session=None, **fields):
    return ended(daemon, Send(text, session, new=session is None, follow=True, **fields))


def files_holding(folder, *texts):
    files = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    return [path for path, data in files.items() if any(text.encode() in data for text in texts)]
