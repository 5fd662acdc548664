"""Search and erasing in a large store."""

import random
import statistics
import sysconfig
import time
from contextlib import ExitStack, closing
from pathlib import Path

import apsw

from omni_daemon.mock_model.network import leave_network
from omni_daemon.store import chain, search_index
from omni_daemon.store.writer import Transaction
from omni_protocol.messages import Message, Text
from omni_protocol.requests.redact import Redact
from omni_protocol.requests.rm import Remove
from omni_protocol.requests.search import Search
from omni_protocol.views import Session
from tests.support.engines import seal
from tests.support.model import ControlledModel
from tests.support.omni import Omni

MESSAGES = 1_000_000
PER_SESSION = 200
ROUNDS = 11
RARE = "zebra_crossingHandler 数据库"


def seed(db, messages):
    """Excerpts of the standard library, 320 characters on average. Returns the sessions' ids."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source, dice, ids = "".join(path.read_text("utf-8") for path in files), random.Random(1), []
    for number in range(messages // PER_SESSION):
        starts = (dice.randrange(len(source)) for _ in range(PER_SESSION))
        texts = [source[start : start + dice.randrange(40, 600)] for start in starts]
        texts[0] += RARE * (number == 3)
        # The oldest tenth is another engine's, so that its filter has the most to pass over.
        engine = "codex" if number < messages / PER_SESSION / 10 else "claude"
        session = Session(id="", engine=engine, cwd=f"/projects/{number % 50}")
        said = (Message(("user", "assistant")[n % 2], (Text(t),)) for n, t in enumerate(texts))
        with db:
            writer = (transaction := Transaction(db)).create(session, None, "bench")
            writer.extend([chain.add_entry(db, message) for message in said])
            transaction.finish()
        ids.append(writer.id)
    return ids


def queries(ids):
    """Each with the number of hits that it must have."""
    return {
        "common word": (Search(query="return"), 20),
        "rare, part of a name": (Search(query="crossinghand"), 1),
        "absent": (Search(query="xylophonist"), 0),
        "absent, but made of common words": (Search(query="return self import"), 0),
        "two CJK characters, rare": (Search(query="据库"), 1),
        "one letter, common": (Search(query="e"), 20),
        "common, in one old session": (Search(query="self", session=ids[0]), 20),
        "common, in one directory": (Search(query="return", cwd="/projects/1"), 20),
        "common, one engine and role": (Search(query="return", engine="codex", role="user"), 20),
        "absent, one engine": (Search(query="xylophonist", engine="claude"), 0),
    }


def timed(daemon, request):
    began = time.perf_counter()
    result = daemon.call(request)
    return result, (time.perf_counter() - began) * 1000


def wait_for_index(db):
    for shard in search_index.shards(db)[:-1]:
        while True:
            with ExitStack() as files:
                if shard.survey(None, files).last == shard.end:
                    break
            time.sleep(0.2)
    time.sleep(5)  # The last shard is never full.


def measure(omni, db, ids):
    daemon, began = omni.connect(), time.perf_counter()
    print("| Work | Median | Worst |\n|---|---|---|")
    print(
        f"| absent, with no index yet | {timed(daemon, Search(query='xylophonist'))[1]:,.0f} ms | |"
    )
    wait_for_index(db)
    size = sum(file.stat().st_size for file in (omni.home / "index").iterdir()) / 1e6
    print(f"| building the index ({size:,.0f} MB) | {time.perf_counter() - began:.0f} s | |")
    for name, (request, count) in queries(ids).items():
        results, times = zip(*(timed(daemon, request) for _ in range(ROUNDS)), strict=True)
        assert len(results[0].hits) == count, name
        print(f"| {name} | {statistics.median(times):.0f} ms | {max(times):.0f} ms |", flush=True)
    print(f"| `rm` of one session | {timed(daemon, Remove(session=ids[0]))[1]:,.0f} ms | |")
    done, spent = timed(daemon, Redact(secret=RARE, erase=True))
    assert len(done.sessions) == 1
    print(f"| erasing a secret | {spent:,.0f} ms | |")


def main():
    leave_network()
    with (
        ControlledModel() as model,
        seal(model.url) as sealed,
        closing(Omni(sealed, model)) as omni,
    ):
        omni("daemon", "start")
        omni("daemon", "stop")
        with closing(apsw.Connection(str(omni.home / "omni.db"))) as db:
            db.set_busy_timeout(60_000)
            db.pragma("synchronous", "off")
            ids = seed(db, MESSAGES)
            print(f"\n### Search of {MESSAGES:,} messages in {len(ids):,} sessions\n")
            measure(omni, db, ids)
