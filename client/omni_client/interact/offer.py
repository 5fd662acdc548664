"""Offering the engines' own sessions when the chat is first opened in a directory."""

import sys

from omni_client import terminal
from omni_client.render.words import age, clipped, counted
from omni_client.sdk.connection import Connection
from omni_client.terminal import err
from omni_protocol.requests.native import Offer, OfferNative, TakeNative

_TITLE_WIDTH = 50


def offer_native(daemon: Connection) -> str | None:
    """Returns the session that the user chose, which is then imported."""
    offer = daemon.call(OfferNative())
    if not offer.sessions or (number := _choose(offer)) is None:
        return None
    taken = daemon.call(TakeNative(file=offer.sessions[number - 1].file))
    terminal.notice(*taken.notices)
    return taken.session


def _choose(offer: Offer) -> int | None:
    count = len(offer.sessions)
    err.line("This directory has sessions from the engines' own interfaces:")
    for number, each in enumerate(offer.sessions, 1):
        about = err.text(f"{each.program}, {age(each.updated)} ago", "dim")
        err.write(f"  {number}  {err.text(clipped(each.title, _TITLE_WIDTH))}  {about}\n")
    older = f"There may be {counted(offer.more, 'older one')}. " if offer.more else ""
    err.line(f"{older}`omni import --all` imports them all.", "dim")
    while True:
        err.write("Type a number to go on with a copy here, or press Enter for a new session: ")
        answer = sys.stdin.readline().strip()
        if not answer or answer in map(str, range(1, count + 1)):
            return int(answer) if answer else None
