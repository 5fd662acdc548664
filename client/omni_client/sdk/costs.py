"""The costs that a table of sessions shows."""

from collections.abc import Iterable

from omni_client.sdk.connection import Connection
from omni_protocol.errors import OmniError
from omni_protocol.requests.ls import GetCosts
from omni_protocol.views import Session


def known_costs(daemon: Connection, sessions: Iterable[Session]) -> dict[str, float]:
    """A table is of use without its prices, so a failure to look them up only leaves them out."""
    try:
        return daemon.call(GetCosts(sessions=[each.id for each in sessions]))
    except OmniError:
        return {}
