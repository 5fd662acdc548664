"""A real daemon that stops for good at a chosen moment, so that a test can kill it just there.

python stalling.py FOLDER MOMENT

It creates the file `stalled` in FOLDER at that moment. A snapshot stalls only if `armed` is there.
"""

import runpy
import sys
import threading
from pathlib import Path

import trio

from omni_daemon.runtime.turn.slimming import AutomaticSlims
from omni_daemon.runtime.turn.turn import Turn
from omni_daemon.workspace import records

# For each moment in a slim's pause: a method, and whether the moment comes after it or before.
IN_A_PAUSE = {
    "decided": (AutomaticSlims, "is_due_between_steps", True),
    "stopped": (Turn, "_go_on_slimmed", False),
    "prompted": (AutomaticSlims, "after_pause", False),
    "slimmed": (Turn, "_go_on_slimmed", True),
}


def stall_publishing(folder, published):
    """Stalls a snapshot once that many of its pack, its index and its ref are in place."""
    publish = records.publish

    def stalling(drafts):
        if drafts and (folder / "armed").exists():
            assert len(drafts) == 3
            publish(drafts[:published])
            (folder / "stalled").touch()
            threading.Event().wait()
        publish(drafts)

    records.publish = stalling


def stall_pausing(folder, owner, name, is_after):
    method = getattr(owner, name)

    async def stalling(*arguments):
        if is_after and await method(*arguments) is False:
            return False  # No slim is due yet.
        (folder / "stalled").touch()
        return await trio.sleep_forever()

    setattr(owner, name, stalling)


if __name__ == "__main__":
    _, place, moment = sys.argv
    if moment in IN_A_PAUSE:
        stall_pausing(Path(place), *IN_A_PAUSE[moment])
    else:
        stall_publishing(Path(place), int(moment))
    del sys.argv[1:]
    runpy.run_module("omni_daemon", run_name="__main__")
