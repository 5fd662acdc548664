"""How much heavy work in one session delays the deltas of another."""

import json
import subprocess

from tests.bench import figures
from tests.bench.place import new_place
from tests.bench.seeding import conversation, seed
from tests.bench.streaming import COLUMNS, delays, print_delays

_LARGE = 100_000


def _while_running(place, *commands):
    """Runs them one after another, and says when the last has ended."""
    waiting, running = list(commands), None

    def is_over():
        nonlocal running
        if running and running.poll() is None:
            return False
        assert not running or running.returncode == 0, running.stderr.read()
        running = place.start(*waiting.pop(0), stdout=subprocess.DEVNULL) if waiting else None
        return not running

    return is_over


def main():
    figures.print_heading("A delta's delay during heavy work", *COLUMNS)
    with new_place() as place:
        _measure(place)


def _measure(place):
    session, file = seed(place, _LARGE), place.sealed.root / "large.json"
    messages = [{"role": each.role, "content": each.text} for each in conversation(_LARGE)]
    file.write_text(json.dumps(messages))
    loads = {
        f"an import of {_LARGE:,} messages": [("import", "--again", file)],
        "searches": [("search", text, "-n", "1000") for text in ("e", "queue fails", "zz")] * 3,
        "an export of as many": [("export", session)],
        "`show --all` of as many": [("show", session, "--all")],
        "`context` of as many": [("context", session)],
        "dropping the second of as many": [("edit-history", session, "--drop", "1")],
    }
    for work, commands in loads.items():
        print_delays(f"During {work}", delays(place, 1, _while_running(place, *commands)))
