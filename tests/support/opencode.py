"""Settings for the real opencode."""

import json
from contextlib import closing, suppress
from http.client import HTTPConnection

import psutil


def configure(sealed, scripted=None, **settings):
    """Adds to the user's settings, and with `scripted` to those of the default model."""
    path = sealed.home / ".config/opencode/opencode.json"
    config = json.loads(path.read_text()) | settings
    config["provider"]["rehearsal"]["models"]["scripted"] |= scripted or {}
    path.write_text(json.dumps(config))


def statuses_without_a_password():
    """Asks each opencode that this test has started for its sessions."""
    statuses = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            is_opencode = process.name().startswith("opencode")
            for each in process.net_connections() if is_opencode else ():
                if each.status == psutil.CONN_LISTEN:
                    with closing(HTTPConnection(*each.laddr)) as connection:
                        connection.request("GET", "/session")
                        statuses.append(connection.getresponse().status)
    return statuses
