"""Turns that need a new engine: a rerun, and a new session's first send."""

import time
from functools import partial

from tests.bench import figures
from tests.bench.figures import in_turns
from tests.bench.peers import PROMPT
from tests.bench.place import PERSON_SECONDS
from tests.bench.seeding import conversation, seed

_MESSAGES = 1000


def _with_editor(place, session):
    """From the moment that the editor closes."""
    clock = place.sealed.root / "closed"
    editor = place.editor(
        f"import time; time.sleep({PERSON_SECONDS}); open(path, 'w').write({PROMPT!r})\n"
        f"open({str(clock)!r}, 'w').write(str(time.monotonic())); os._exit(0)"
    )

    def closed():
        return float(clock.read_text())

    words = "rerun", session, "-1"
    return place.to_model(place, *words, env=editor, since=closed, holding=_MESSAGES)


def _after_a_pause(place, *words, **options):
    time.sleep(PERSON_SECONDS)
    return place.to_model(place, *words, **options)


def _reruns(place, peer, rounds):
    session = seed(place, _MESSAGES, engine=peer.settings.engine, model=peer.settings.model)
    own = peer.seed(conversation(_MESSAGES))
    rerun = partial(place.to_model, holding=_MESSAGES)
    contenders = [
        partial(_with_editor, place, session),
        partial(_after_a_pause, place, "rerun", session, "-1", PROMPT, holding=_MESSAGES),
        partial(rerun, peer.rerun, own),
    ]
    if peer is place.codex:
        peer.load(own)
        contenders.append(partial(rerun, lambda: peer.turn(peer.fork(own))))
    edited, given, cold, *warm = in_turns(rounds, *contenders, pause=0.2)
    best = ("`thread/fork` in a running server", *warm) if warm else (peer.labels[2], cold)
    figures.faster(f"`rerun`, from the editor's closing, {peer.name}", edited, *best)
    figures.faster(f"`rerun` with TEXT, {peer.name}", given, peer.labels[2], cold)


def _first_sends(place, peer, rounds):
    engine = ":".join(filter(None, (peer.settings.engine, peer.settings.model)))
    ours, theirs = in_turns(
        rounds,
        partial(_after_a_pause, place, "send", "--new", "-e", engine, PROMPT),
        partial(place.to_model, peer.start),
        pause=0.2,
    )
    figures.faster(f"`send --new`, {peer.name}", ours, peer.labels[0], theirs)


def measure(place):
    figures.comparisons(f"Reruns at {_MESSAGES:,} messages, and first sends")
    for peer, rounds in (place.claude, 7), (place.codex, 7), (place.gemini, 3):
        _reruns(place, peer, rounds)
        _first_sends(place, peer, rounds)
