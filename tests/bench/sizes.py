"""How far the estimate of a history's size is from the provider's own counts, in real sessions.

A count includes the engine's prompt, which no file holds. So the truth for a session is how much
its requests grew, from the first reply after its last compaction to its last reply.
"""

import lzma
import statistics
import sys
import tempfile
from pathlib import Path

from omni_daemon.engines import registry
from omni_daemon.history.calibration import calibrated, uncalibrated
from omni_daemon.history.context import ChainEntry, derive
from omni_protocol.messages import Clear, Compaction, Message
from tests.bench.figures import print_heading, print_row

# A shorter stretch says little.
_LEAST_REPLIES = 10
_COLUMNS = ("Imported", "With no counts", "Second half, from the first half's counts")


def read_session(path):
    with tempfile.TemporaryDirectory() as folder:
        if path.suffix == ".xz":
            unpacked = Path(folder, path.stem)
            unpacked.write_bytes(lzma.decompress(path.read_bytes()))
            path = unpacked
        return next(filter(None, (each.read(path) for each in registry.all_adapters())), None)


def _last_stretch(entries):
    """Returns the places of the counted replies, in the last stretch that has enough of them."""
    stretches = [[]]
    for at, entry in enumerate(entries):
        if isinstance(entry, Clear | Compaction):
            stretches.append([])
        elif isinstance(entry, Message) and entry.request_tokens:
            stretches[-1].append(at)
    return next((each for each in reversed(stretches) if len(each) >= _LEAST_REPLIES), None)


def _errors(entries, replies):
    chain = [ChainEntry(entry, True, 0) for entry in entries]
    first, middle, last = replies[0], replies[len(replies) // 2], replies[-1]
    engine, model = entries[last].engine, entries[last].model

    def error(scale, start):
        before, after = (derive(chain[:at], engine, sys.maxsize).messages for at in (start, last))
        counted = entries[last].request_tokens - entries[start].request_tokens
        return (scale.total(after) - scale.total(before)) / counted - 1

    return (
        error(calibrated(chain[: last + 1], engine, model), first),
        error(uncalibrated(engine, model), first),
        error(calibrated(chain[: middle + 1], engine, model), middle),
    )


def main(folder):
    errors = {}
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        if (found := read_session(path)) and (replies := _last_stretch(found.entries)):
            errors[path.name] = _errors(list(found.entries), replies)
    if not errors:
        sys.exit(f"{folder} has no session file with the token counts of {_LEAST_REPLIES} replies.")
    columns = list(zip(*errors.values(), strict=True))
    rows = [[name, *(f"{error:+.1%}" for error in row)] for name, row in errors.items()]
    rows.append(["Median error", *(f"{statistics.median(map(abs, c)):.1%}" for c in columns)])
    rows.append(["Lowest", *(f"{min(column):+.1%}" for column in columns)])
    print_heading("The estimate against the provider's counts", "Session", *_COLUMNS)
    for row in rows:
        print_row(*row)
