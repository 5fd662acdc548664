"""`omni usage` beside ccusage, over 200 sessions that are made from a folder of Claude Code's.

The folder's sessions are used in turn. Each copy gets fresh ids, so that its requests count, and
each round is a day earlier than the last.
"""

import json
import lzma
import re
import uuid
from collections import defaultdict
from contextlib import closing, suppress
from datetime import date, timedelta
from itertools import cycle, islice

import psutil

from omni_daemon.mock_model.network import leave_network
from tests.bench.figures import comparisons, faster, in_turns, plain, timed
from tests.bench.place import Place, installed
from tests.support.engines import TOOLS, seal
from tests.support.model import ControlledModel
from tests.support.omni import Omni

SESSIONS = 200
CCUSAGE = TOOLS / "ccusage/node_modules/ccusage/dist/index.js"
_UUID = re.compile(r'(?<=")[0-9a-f]{8}(?=(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")')
_API_ID = re.compile(r'(?<=")(msg|req)_(?=\w+")')
_DATE = re.compile(r'("timestamp": ?")(\d{4}-\d\d-\d\d)')


def claude_sessions(folder):
    for path in sorted(folder.rglob("*.jsonl*")):
        data = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        if b'"sessionId"' in data and not path.name.startswith("agent-"):
            yield data.decode(errors="replace")


def _copy(text, number, days):
    text = _UUID.sub(lambda found: f"{int(found[0], 16) ^ number:08x}", text)
    text = _API_ID.sub(rf"\1_{number:03}", text)
    return _DATE.sub(lambda at: f"{at[1]}{date.fromisoformat(at[2]) - timedelta(days)}", text)


def write_sessions(home, originals):
    """Returns the files."""
    (project := home / ".claude/projects/-bench").mkdir(parents=True)
    for number, text in enumerate(islice(cycle(originals), SESSIONS)):
        copy = _copy(text, number, days=number // len(originals))
        (project / f"{uuid.uuid4()}.jsonl").write_text(copy)
    return [*project.iterdir()]


def _explained(files):
    """Counts, with none of omni's code, the two things that ccusage leaves out.

    They are the input of requests that only a `progress` line holds, and the output that a
    reply's later lines add to its first.
    """
    own, nested = defaultdict(list), defaultdict(list)
    for file in files:
        for text in file.read_text().split("\n"):
            with suppress(ValueError, LookupError, TypeError):
                line = json.loads(text) if '"usage"' in text else {}
                kind, line = (nested, line["data"]["message"]) if "data" in line else (own, line)
                usage = line["message"]["usage"]
                kind[line["message"]["id"]].append(usage)
    only_nested = [lines for key, lines in nested.items() if key not in own]
    names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    given = sum(lines[0].get(name) or 0 for lines in only_nested for name in names)
    output = sum(max(each["output_tokens"] for each in x) for x in [*own.values(), *only_nested])
    return given, output - sum(lines[0]["output_tokens"] for lines in own.values())


def main(folder, program=None):
    leave_network()
    originals = [*islice(claude_sessions(folder), SESSIONS)]
    assert originals, f"{folder} has no session of Claude Code."
    with (
        ControlledModel() as model,
        seal(model.url) as sealed,
        closing(Omni(sealed, model, program or installed() / "omni")) as omni,
    ):
        files = write_sessions(sealed.home, originals)

        def ccusage():
            command = (sealed.bin / "node", CCUSAGE, "daily", "--offline", "--json")
            return json.loads(Place.execute(omni, *command))["totals"]

        imported = timed(omni, "import", "--all")
        assert len(omni.json("ls")) == SESSIONS
        first = timed(omni, "usage")
        ours, theirs = in_turns(5, lambda: timed(omni, "usage", "--json"), lambda: timed(ccusage))
        size = sum(file.stat().st_size for file in files) / 1e6
        comparisons(f"Usage of {SESSIONS} sessions ({size:.0f} MB), made from {len(originals)}")
        faster("`usage`", ours, "ccusage 18", theirs)
        for by in ("session", "directory"):
            plain(
                f"`usage --by {by}`", *in_turns(5, lambda by=by: timed(omni, "usage", "--by", by))
            )
        plain("The first `usage`", f"{first:,.0f} ms")
        plain("`import --all`, once", f"{imported / 1000:.1f} s")
        plain("The daemon's memory", f"{psutil.Process(omni.pid).memory_info().rss >> 20} MiB")

        rows, totals = omni.json("usage"), ccusage()
        names = ("inputTokens", "cacheReadTokens", "cacheCreationTokens")
        peers = (sum(totals[name] for name in names), totals["outputTokens"])
        for kind, peer, more in zip(("input", "output"), peers, _explained(files), strict=True):
            own = sum(row[f"{kind}_tokens"] for row in rows)
            rest = f"{peer:,}, and {more:,} that it leaves out; {own - peer - more:,} unexplained"
            plain(f"Tokens of {kind}", f"{own:,}", "ccusage 18", rest)
        cost = sum(row["known_cost"] for row in rows)
        plain("Cost", f"${cost:,.2f}", "ccusage 18", f"${totals['totalCost']:,.2f}")
