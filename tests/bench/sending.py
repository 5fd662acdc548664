"""A send to a session whose engine is running, until the model has the request."""

from functools import partial

from tests.bench import figures
from tests.bench.figures import in_turns
from tests.bench.peers import PROMPT
from tests.bench.place import take_turn
from tests.bench.seeding import conversation

# A peer's run can outdate the spare engine, and its successor's start would slow the next send.
_PAUSE_SECONDS = 0.8


def _live_session(place, peer):
    """Both as a connection and as an id."""
    daemon = place.connect()
    return daemon, take_turn(daemon, PROMPT, new=True, settings=peer.settings)


def _command_line(place, send):
    for peer, rounds in (place.claude, 9), (place.codex, 9), (place.gemini, 5):
        _, session = _live_session(place, peer)
        ours, theirs = in_turns(
            rounds,
            partial(send, place, "send", session, PROMPT),
            partial(send, peer.resume, peer.seed(conversation(2))),
            pause=_PAUSE_SECONDS,
        )
        figures.faster(f"`omni send`, {peer.name}", ours, peer.labels[1], theirs)


def _command_line_to_opencode(place, send):
    peer, acpx = place.opencode, partial(place.execute, "acpx", "--agent", "opencode acp")
    _, session = _live_session(place, peer)
    peer.turn(own := peer.open())
    acpx("sessions", "new")
    try:
        acpx("prompt", PROMPT)
        ours, attached, by_acpx = in_turns(
            7,
            partial(send, place, "send", session, PROMPT),
            partial(send, peer.attach, own),
            partial(send, acpx, "prompt", PROMPT),
            pause=_PAUSE_SECONDS,
        )
    finally:
        acpx("sessions", "close")
    figures.faster("`omni send`, opencode", ours, "`opencode run --attach`", attached)
    figures.faster("`omni send`, opencode", ours, "`acpx prompt`, its agent running", by_acpx)


def _socket(place, send):
    for peer in (place.claude, place.codex, place.gemini):
        daemon, session = _live_session(place, peer)
        peer.turn(own := peer.open())
        ours, theirs = in_turns(
            40,
            partial(send, take_turn, daemon, PROMPT, session),
            partial(send, peer.turn, own),
            pause=0.075,
        )
        figures.added(f"Over the socket, {peer.name}", ours, "its own warm turn", theirs)
        peer.close()


def measure(place):
    figures.comparisons("Sending to a live session, until the model has the request")
    send = partial(place.to_model, holding=2)
    _command_line(place, send)
    _command_line_to_opencode(place, send)
    _socket(place, send)
