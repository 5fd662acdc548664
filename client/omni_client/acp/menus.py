"""Asks for engines' menus in the background, since an engine may have to start first."""

import os
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from queue import SimpleQueue

from omni_client.sdk.connection import Connection, dial, greet
from omni_protocol.acp import Json
from omni_protocol.errors import OmniError
from omni_protocol.requests.set import GetMenu
from omni_protocol.views import Menu, Session


class Menus:
    def __init__(self, client: str) -> None:
        self._client = client
        self.descriptor, self._signal = os.pipe()
        """It is readable once a menu has arrived."""
        self._arrived = SimpleQueue[tuple[Session, Menu]]()

    def request(self, session: Session) -> None:
        if daemon := dial():
            threading.Thread(target=self._fetch, args=[daemon, session], daemon=True).start()

    def _fetch(self, daemon: Connection, session: Session) -> None:
        # An engine that cannot start says why at the first prompt.
        with closing(daemon), suppress(OmniError):
            greet(daemon, self._client)
            self._arrived.put((session, daemon.call(GetMenu(session=session.id))))
            os.write(self._signal, b".")

    def receive(self) -> Iterator[tuple[Session, Menu]]:
        """Yields each menu that has arrived, with the session as it was when that was asked for."""
        for _ in os.read(self.descriptor, 4096):
            yield self._arrived.get()


def commands(own: list[Json], menu: Menu) -> list[Json]:
    """An editor puts a slash before every name, so a skill of Codex's becomes `/$name`."""
    listed = {command["name"]: command for command in own}
    for command in menu.commands:
        name, hint = command.name.removeprefix("/"), command.argument_hint
        entry = {"name": name, "description": command.description}
        listed.setdefault(name, entry | {"input": {"hint": hint} if hint else None})
    return list(listed.values())


def as_typed(text: str, menu: Menu) -> str:
    """Takes the editor's slash off a name that has a sign of its own."""
    name = next(iter(text.split()), "").removeprefix("/")
    is_listed = any(command.name == name for command in menu.commands)
    return text.removeprefix("/") if is_listed and name.startswith("$") else text
