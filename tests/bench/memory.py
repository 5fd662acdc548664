"""What stays in memory once the other sections are done, and whether it sleeps."""

import time
from collections import Counter

import psutil
from PIL import Image

from tests.bench import figures
from tests.bench.figures import Figure
from tests.bench.seeding import coding, seed

# Longer than the ten seconds for which trio keeps a worker thread.
_SETTLE_SECONDS = 15
_WATCH_SECONDS = 10
_TURNS = 2500


def _resident(pid):
    process = psutil.Process(pid)
    family = [process, *process.children(recursive=True)]
    return Figure([sum(each.memory_info().rss for each in family) / 2**20], "MiB")


def _wake_ups(pid):
    threads = (psutil.Process(thread.id) for thread in psutil.Process(pid).threads())
    return Counter({thread.pid: sum(thread.num_ctx_switches()) for thread in threads})


def _heavy_work(place):
    """Each of these loads a library, or holds a long history for a moment."""
    export, photo = place.sealed.root / "export.json", place.sealed.root / "photo.jpg"
    Image.effect_noise((4000, 3000), 60).convert("RGB").save(photo, quality=70)
    place("export", seed(place, coding(_TURNS)), "-o", export)
    session = place.json("import", "--again", export)[0]["session"]
    place("show", session, "--all")
    place("edit-history", session, "--slim")
    place("search", "-s", session, "--regex", r"compute\(7\d\)")
    place("send", "--new", "-a", photo, "Describe it.")
    place("usage")


def measure(place):
    _heavy_work(place)
    place.let_index_catch_up()
    place.release_engines()
    servers = {peer.name: peer.server.process.pid for peer in (place.codex, place.opencode)}
    time.sleep(_SETTLE_SECONDS)
    before = _wake_ups(place.pid)
    time.sleep(_WATCH_SECONDS)
    wake_ups = (_wake_ups(place.pid) - before).total()

    figures.comparisons("At rest, after the sections above and other heavy work")
    for name, pid in servers.items():
        work = "Resident memory, engines released"
        figures.plain(work, _resident(place.pid), f"{name}'s server", _resident(pid))
    figures.plain(f"Wake-ups in {_WATCH_SECONDS} s", wake_ups)
