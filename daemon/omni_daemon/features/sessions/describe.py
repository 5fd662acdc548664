"""The description of a session that `new`, `set` and `attach` answer with."""

from contextlib import suppress

from omni_daemon.features.caller import Caller
from omni_daemon.features.sessions.trust import grant_if_offered
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.spec import spec_for
from omni_protocol.errors import OmniError
from omni_protocol.requests.new import Settled
from omni_protocol.views import Session


def describe(daemon: Daemon, caller: Caller, session: Session, notices: list[str]) -> Settled:
    """Adds what a person should know before the first send: who pays, and what needs trust."""
    grant_if_offered(caller, session.cwd)
    result = Settled(session, notices)
    if caller.env is not None:
        with suppress(OmniError):  # A session whose engine is gone can still be read.
            spec = spec_for(daemon.config.get(), session, None, caller.env)
            result.account, result.untrusted = (
                spec.adapter.account(spec.launch),
                spec.untrusted(),
            )
    return result
