"""What stays in memory once the work is done, and whether it sleeps."""

import time
from collections import Counter

import psutil
from PIL import Image

from tests.bench import figures
from tests.bench.figures import Figure
from tests.bench.place import take_turn
from tests.bench.seeding import coding, seed

# Longer than the ten seconds for which trio keeps a worker thread.
_SETTLE_SECONDS = 15
_WATCH_SECONDS = 10
_TURNS = 250


def _resident(pid):
    process = psutil.Process(pid)
    family = [process, *process.children(recursive=True)]
    return Figure([sum(each.memory_info().rss for each in family) / 2**20], "MiB")


def _wake_ups(pid):
    threads = (psutil.Process(thread.id) for thread in psutil.Process(pid).threads())
    return Counter({thread.pid: sum(thread.num_ctx_switches()) for thread in threads})


def _ordinary_work(place):
    """Each of these loads a library, or holds a history as long as the longest real ones."""
    photo = place.sealed.root / "photo.jpg"
    Image.effect_noise((4000, 3000), 60).convert("RGB").save(photo, quality=70)
    for peer in place.peers:
        take_turn(place.connect(), "Hello.", new=True, settings=peer.settings)
    place("send", "--new", "-a", photo, "Describe it.")
    _work_on_a_history(place, _TURNS)
    place("usage")


def _work_on_a_history(place, turns):
    export = place.sealed.root / f"export-{turns}.json"
    place("export", seed(place, coding(turns)), "-o", export)
    session = place.json("import", "--again", export)[0]["session"]
    place("show", session, "--all")
    place("edit-history", session, "--replace", "value", "worth")
    place("diff", f"{session}@0")
    place("edit-history", session, "--slim")
    place("search", "-s", session, "--regex", r"compute\(7\d\)")
    place("send", session, "Go on.")


def _at_rest(place):
    place.let_index_catch_up()
    place.release_engines()
    time.sleep(_SETTLE_SECONDS)
    return _resident(place.pid)


def measure(place):
    figures.comparisons("At rest, with the engines released")
    _ordinary_work(place)
    ours = _at_rest(place)
    for peer in (place.codex, place.opencode):
        theirs = _resident(peer.server.process.pid)
        figures.plain("Resident memory", ours, f"{peer.name}'s server", theirs)
    before = _wake_ups(place.pid)
    time.sleep(_WATCH_SECONDS)
    figures.plain(f"Wake-ups in {_WATCH_SECONDS} s", (_wake_ups(place.pid) - before).total())


def measure_after_long_histories(place):
    _work_on_a_history(place, 10 * _TURNS)
    figures.plain("Resident memory at rest, after all of this", _at_rest(place))
