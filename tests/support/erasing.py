"""What the tests of search, redact and rm share."""

from omni_protocol.events import TurnEnded
from omni_protocol.requests.rerun import Rerun
from tests.support.omni import until


def fork_of(omni, source, index, text):
    daemon = omni.connect()
    daemon.call(Rerun(session=source, message=str(index), text=text, follow=True))
    return until(daemon, TurnEnded).session


def files_holding(folder, *texts):
    files = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    return [path for path, data in files.items() if any(text.encode() in data for text in texts)]
