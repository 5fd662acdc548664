"""What `new` and `fork` print of the session that they made."""

from omni_client import terminal
from omni_protocol.requests.new import Settled


def announce_new(settled: Settled, as_json: bool) -> None:
    terminal.notice(*settled.notices)
    if settled.untrusted:
        terminal.notice("This folder has its own hooks, servers or settings. A send needs --trust.")
    if as_json:
        terminal.print_json(settled.session)
    else:
        terminal.out.line(settled.session.id)
